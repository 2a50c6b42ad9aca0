"""Splits a model into the body, which is compiled, and the tail, whose shapes depend on values."""

import functools
import timeit
from collections.abc import Iterator, Sequence

import numpy as np

from .._checks.arrays import cast
from .._checks.quiet import quiet
from .interpreter import Call, run
from .model import Array, Model, quoted, working_dtype
from .operators import Tensor
from .operators.weights import as_array


class Parts:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._body: list[Call] = []
        self.tail: list[Call] = []
        traced = {info.name for info in model.inputs}  # their values are unknown while tracing
        late: set[str] = set()  # and so are the shapes of these
        for node in model.nodes:
            call = Call.of(node, model.opset)
            needs_values = (node.inputs[i] for i in call.operator.known if i < len(node.inputs))
            if not late.isdisjoint(node.inputs) or not traced.isdisjoint(needs_values):
                self.tail.append(call)
                late.update(filter(None, node.outputs))
            else:
                self._body.append(call)
                if call.operator.reads_values and not traced.isdisjoint(node.inputs):
                    traced.update(filter(None, node.outputs))

        wanted = [name for call in self.tail for name in call.node.inputs] + [o.name for o in model.outputs]
        self._handed_over = [
            name
            for name in dict.fromkeys(wanted)
            if name and name not in late and name not in model.constants
        ]

    def run_body(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """The model's outputs, or if there is a tail, what `run_tail` takes."""
        values: dict[str, Tensor] = dict(self._model.constants)
        for info, x in zip(self._model.inputs, inputs, strict=True):
            values[info.name] = x.astype(working_dtype(x.dtype)) if x.dtype == np.float16 else x
        run(self._body, values)
        return (
            tuple(as_array(values[name]) for name in self._handed_over)
            if self.tail
            else self._outputs(values)
        )

    def _tail_values(self, from_body: Sequence[Array]) -> dict[str, Tensor]:
        return self._model.constants | dict(zip(self._handed_over, from_body, strict=True))

    @quiet
    def run_tail(self, from_body: Sequence[Array]) -> tuple[Array, ...]:
        values = self._tail_values(from_body)
        run(self.tail, values)
        return tuple(np.array(output, order="C") for output in self._outputs(values))

    def time_tail(self, from_body: Sequence[Array]) -> Iterator[tuple[Call, Array, float]]:
        """Each node of the tail, with its first result and the seconds that it took."""
        values = self._tail_values(from_body)
        for call in self.tail:
            seconds = min(timeit.repeat(functools.partial(run, [call], values), number=1, repeat=3))
            yield call, values[call.node.outputs[0]], seconds

    def _outputs(self, values: dict[str, Tensor]) -> tuple[Tensor, ...]:
        outputs = []
        for info in self._model.outputs:
            x = as_array(values[info.name])
            if info.dtype is not None and x.dtype != info.dtype:
                if x.dtype != working_dtype(info.dtype):
                    raise ValueError(f"output {quoted(info.name)} is declared {info.dtype}, but is {x.dtype}")
                x = cast(x, info.dtype)
            outputs.append(x)
        return tuple(outputs)
