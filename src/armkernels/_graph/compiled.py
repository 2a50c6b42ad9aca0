"""What is kept of a function: templates, which hold for ranges of sizes, and programs for shapes."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._checks.arrays import Array, Shape
from .._checks.collector import without_collection
from .._checks.quiet import quiet
from .._program import Label, Program, Recent
from .._runtime import get_num_threads
from .._sizes import Real, Size, SizeArray, Tape, Values, filler
from . import passes
from .graph import Graph, Node
from .placement import lower

_KEPT_PROGRAMS = 32  # sets of shapes; they share packed weights and arenas
_KEPT_TEMPLATES = 8  # for inputs that differ only in their free sizes
_MOST_FREE_VALUES = 64  # of an array that is taken by value

Axes: TypeAlias = Sequence[Sequence[bool]]  # for each input, whether each of its axes may be free


class Call(NamedTuple):
    """The arguments of one run."""

    arrays: Sequence[Array]
    known: Sequence[Array] = ()  # small arrays whose values, and not just shapes, the trace may use
    form: Hashable = None  # all else that it may use


class Traced(NamedTuple):
    graph: Graph
    outcome: Any  # what the caller needs beside the arrays, at any size
    sized: Any = ()  # the same, with free sizes in it


class Sizing(NamedTuple):
    """All of a program's surroundings that changes with the sizes."""

    outputs: list[tuple[Shape, np.dtype[Any]]]
    sized: Any


class Template(NamedTuple):
    """The steps for all sizes that meet the tape's conditions."""

    tape: Tape
    program: Program
    labels: Callable[[Values], list[Label]]
    sizing: Callable[[Values], Sizing]
    outcome: Any


class Prepared(NamedTuple):
    """A template at one call's sizes."""

    template: Template
    values: Values
    program: Program
    sizing: Sizing


def _is_free(number: Any) -> bool:
    """Broadcasting and reshaping treat the smallest integers apart."""
    return type(number) is float or (type(number) is int and abs(number) > 1)


def _numbers(call: Call, axes: Axes | None) -> list[list[tuple[Any, bool]]]:
    """The sizes of each input and then the values of each known array, each with whether it is free."""
    shapes = [
        [(size, may and size > 1) for size, may in zip(array.shape, its_axes, strict=False)]
        for array, its_axes in zip(
            call.arrays, axes or itertools.repeat(itertools.repeat(False)), strict=False
        )
    ]
    return shapes + [
        [
            (x, axes is not None and array.size <= _MOST_FREE_VALUES and _is_free(x))
            for x in array.ravel().tolist()
        ]
        for array in call.known
    ]


def _stand_ins(tape: Tape, numbers: list[list[tuple[Any, bool]]]) -> list[list[Any]]:
    """Inputs often share a length. Taking equal ones for the same makes the tape much shorter."""
    slots, earlier, stand_ins = itertools.count(), dict[int, Any](), []
    for group in numbers:
        own = [(Real if type(x) is float else Size.at)(tape, next(slots)) if free else x for x, free in group]
        unclaimed = dict(earlier)  # an image that happens to be square need not stay so
        for i, size in enumerate(own):
            if type(size) is Size:
                twin = unclaimed.pop(size.value, None)
                own[i] = twin if twin is not None and twin == size else size
                earlier.setdefault(size.value, size)
        stand_ins.append(own)
    return stand_ins


class Compiled:
    """A subclass says how to trace. Threads that race prepare twice, and agree."""

    def __init__(self, precision: str) -> None:
        self._precision = precision
        self._programs: Recent[Prepared] = Recent(_KEPT_PROGRAMS)
        self._templates: Recent[tuple[Template, ...]] = Recent(_KEPT_PROGRAMS)

    def trace(self, inputs: list[Node], known: list[Any], form: Any, has_free_sizes: bool) -> Traced:
        raise NotImplementedError

    def free_axes(self, call: Call) -> Axes | None:
        raise NotImplementedError

    def prepared(self, call: Call) -> Prepared:
        """Its program may not be packed yet."""
        key = get_num_threads(), call.form, *[(array.shape, array.dtype) for array in call.arrays]
        if call.known:
            key += tuple([(array.shape, array.dtype, array.tobytes()) for array in call.known])
        return self._programs.get(key) or self._programs.put(key, self.prepare(call, self.free_axes(call)))

    @quiet  # the passes check what they fold
    def prepare(self, call: Call, axes: Axes | None) -> Prepared:
        numbers = _numbers(call, axes)
        free = [x for group in numbers for x, is_free in group if is_free]
        fixed = [tuple([None if is_free else repr(x) for x, is_free in group]) for group in numbers]
        types = [(array.ndim, array.dtype) for array in call.arrays], [(x.shape, x.dtype) for x in call.known]
        family = get_num_threads(), call.form, *fixed, *types[0], *types[1]
        templates = self._templates.get(family) or ()
        for template in templates:
            if (values := template.tape.replay(free)) is not None:
                return Prepared(template, values, template.program.resized(values), template.sizing(values))
        template = self._build(call, numbers, free)
        self._templates.put(family, (template, *templates[: _KEPT_TEMPLATES - 1]))
        return Prepared(
            template, template.tape.values, template.program, template.sizing(template.tape.values)
        )

    @without_collection
    def _build(self, call: Call, numbers: list[list[tuple[Any, bool]]], free: list[Any]) -> Template:
        tape, settings = Tape(free), passes.Settings(self._precision, get_num_threads())
        try:
            stand_ins = iter(_stand_ins(tape, numbers))
            inputs = [Node(None, (), tuple(next(stand_ins)), array.dtype) for array in call.arrays]
            known = [SizeArray.of(next(stand_ins), array.shape, array.dtype) for array in call.known]
            graph, outcome, sized = self.trace(inputs, known, call.form, bool(free))
            sizing = filler(Sizing([(node.shape, node.dtype) for node in graph.outputs], sized))
            arrays = 1 + len(inputs) + len(graph.outputs)
            for rewrite in passes.PASSES.values():
                graph = rewrite(graph, settings)
            steps, labels = lower(graph, settings.threads)
            program = Program(steps, arrays, settings.threads, pack=False, values=tape.values)
            return Template(tape, program, filler(labels), sizing, outcome)
        finally:
            tape.close()
