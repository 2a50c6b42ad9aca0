"""The ways to go through a network's programs: to run them, and to list, time or watch their steps."""

import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .._checks.arrays import Array, allocate
from .._program import AnyStep, Label, NumpyStep, Program, Step, View, weight_bytes
from .._runtime import get_num_threads
from .compiled import Call, Compiled, Prepared
from .reports import NetworkPlan, PlannedStep, describe


class Runner:
    def __init__(self, arenas: list[Array]) -> None:
        self.arenas = arenas  # those not in use: there is one for each thread that calls at once

    def prepared(self, compiled: Compiled, call: Call) -> Prepared:
        return compiled.prepared(call)

    def run(self, prepared: Prepared, call: Call, *, is_last: bool) -> list[Array]:
        program = prepared.program
        results = [allocate(shape, dtype) for shape, dtype in prepared.sizing.outputs]
        try:
            arena = self.arenas.pop()
        except IndexError:
            arena = program.new_arena()
        if arena.size < program.arena_bytes:
            arena = program.new_arena()
        try:
            if not program.is_packed:  # after the arena, which is the likelier to fail
                program.pack()
            self._execute(prepared, arena, *call.arrays, *results)
        finally:
            self.arenas.append(arena)
        return results

    def _execute(self, prepared: Prepared, *arrays: Array) -> None:
        prepared.program.run(*arrays)

    def run_plainly(self, key: Hashable, name: str, operation: str, function: Callable[[], Any]) -> Any:
        """For what lies between programs. It gives a tuple of results, and may run programs itself."""
        return function()


class Timer(Runner):
    """Notes each step once, however often a loop runs it, with the sum of its times."""

    def __init__(self, arenas: list[Array]) -> None:
        super().__init__(arenas)
        self.steps: dict[Hashable, PlannedStep] = {}
        self.seconds: dict[Hashable, float] = {}
        self.programs: dict[int, Program] = {}

    def _note(self, key: Hashable, step: PlannedStep, seconds: float) -> None:
        self.steps.setdefault(key, step)
        self.seconds[key] = self.seconds.get(key, 0) + seconds

    def _note_program(self, prepared: Prepared, seconds: list[float]) -> None:
        program, template = prepared.program, prepared.template
        self.programs[id(template.program)] = program
        steps = map(describe, program.steps, template.labels(prepared.values))
        for i, (step, its_seconds) in enumerate(zip(steps, seconds, strict=True)):
            self._note((template.program, i), step, its_seconds)

    def _execute(self, prepared: Prepared, *arrays: Array) -> None:
        self._note_program(prepared, prepared.program.time(*arrays))

    def run_plainly(self, key: Hashable, name: str, operation: str, function: Callable[[], Any]) -> Any:
        inside, start = sum(self.seconds.values()), time.perf_counter()
        results = function()
        seconds = time.perf_counter() - start - (sum(self.seconds.values()) - inside)
        first = next((x for x in results if isinstance(x, np.ndarray)), np.empty(0))
        self._note(key, PlannedStep(name, operation, "numpy", first.dtype, first.shape), seconds)
        return results


class Planner(Timer):
    """Runs only what the later programs' shapes may depend on."""

    def run(self, prepared: Prepared, call: Call, *, is_last: bool) -> list[Array]:
        if not is_last:
            return super().run(prepared, call, is_last=False)
        self._note_program(prepared, [0] * len(prepared.program.steps))
        return [np.empty(0)] * len(prepared.sizing.outputs)

    def plan(self) -> NetworkPlan:
        programs = self.programs.values()
        steps: list[AnyStep] = [step for program in programs for step in program.steps]
        arena = max((program.arena_bytes for program in programs), default=0)
        return NetworkPlan(tuple(self.steps.values()), weight_bytes(steps), arena)


def _watched(steps: Sequence[AnyStep], labels: Sequence[Label], spoilt: list[Label]) -> list[AnyStep]:
    """The steps, each followed by one that adds its label to `spoilt` if its results are not all finite."""
    result: list[AnyStep] = []
    for step, label in zip(steps, labels, strict=True):
        result.append(step)
        last = (step, *step.links)[-1] if isinstance(step, Step) else None
        if last and last.element == "float16" and isinstance(written := last.operands.output, View):

            def look(values: Array, label: Label = label) -> bool:
                if not np.isfinite(values).all():
                    spoilt.append(label)
                return False

            result.append(NumpyStep(look, (written,), View.new((), np.dtype(bool))))
    return result


class OverflowWatcher(Runner):
    """Notes the steps in float16 whose results are not all finite."""

    def __init__(self, arenas: list[Array]) -> None:
        super().__init__(arenas)
        self.spoilt: list[Label] = []

    def prepared(self, compiled: Compiled, call: Call) -> Prepared:
        prepared = compiled.prepare(call, None)
        steps = _watched(prepared.program.steps, prepared.template.labels(prepared.values), self.spoilt)
        arrays = 1 + len(call.arrays) + len(prepared.sizing.outputs)
        return prepared._replace(program=Program(steps, arrays, get_num_threads()))
