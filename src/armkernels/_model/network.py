"""The Network that `load` returns."""

import copyreg
from typing import Any

import numpy as np

from .._graph import Network, is_traced
from .._graph.reports import Profile, TimedStep
from .inputs import in_order
from .model import Model, TensorInfo, printable, shape_text
from .parts import Parts
from .pickling import from_state, to_state


class _LoadedNetwork(Network):
    """A Network whose function runs the nodes of an ONNX model."""

    __module__ = "armkernels"  # the name that pickles keep

    def __init__(self, model: Model, precision: str) -> None:
        self._model, self._parts = model, Parts(model)
        super().__init__(self._parts.run_body, precision)

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._model.inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._model.outputs

    def _arguments(
        self, arrays: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return in_order(self._model.inputs, arrays, named), {}

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        results = super().__call__(*arrays, **named)
        if self._parts.tail:
            if any(map(is_traced, results)):
                raise TypeError("this model's shapes depend on values, so a compiled function can't call it")
            results = self._parts.run_tail(results)
        return results[0] if len(results) == 1 else results

    def profile(self, /, *arrays: Any, **named: Any) -> Profile:
        steps = list(super().profile(*arrays, **named))
        if self._parts.tail:
            for call, result, seconds in self._parts.time_tail(super().__call__(*arrays, **named)):
                operation = call.node.operator
                steps.append(
                    TimedStep(call.step_name, operation, "numpy", result.dtype, result.shape, seconds)
                )
        return Profile(steps)

    def _prepare_if_fixed(self) -> None:
        """Do now what the first call would, so that layers that don't fit together are an error of `load`."""
        shapes: list[Any] = [info.shape for info in self.inputs]
        if all(shape is not None and None not in shape for shape in shapes):
            self.plan(*map(np.empty, shapes, [info.dtype for info in self.inputs]))

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{printable(info.name)} {shape_text(info.shape)}" for info in infos)
            for infos in (self.inputs, self.outputs)
        )
        return f"<Network from {inputs or 'nothing'} to {outputs}>"

    def __reduce__(self) -> Any:
        return copyreg.__newobj__, (_LoadedNetwork,), to_state(self._model, self._precision)  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        _LoadedNetwork.__init__(self, *from_state(state))
