"""`load`, and the Network that it returns."""

import copyreg
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._graph import Network, is_traced
from .._graph.reports import Profile, TimedStep
from .folding import fold_constants
from .inputs import in_order
from .model import Model, TensorInfo, printable, shape_text
from .parts import Parts
from .pickling import from_state, to_state
from .protobuf import Message, parse, with_inferred_types
from .reader import describe, read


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


def load(
    model: str | os.PathLike[str] | bytes | Message,
    *,
    precision: str = "float32",
    outputs: Sequence[str] | None = None,
) -> _LoadedNetwork:
    """Read an ONNX model, and return it as a `Network`. It needs the `onnx` package.

    Tensors keep the file's layouts, names and dtypes. The network's `inputs` and `outputs` are frozen
    records of `name`, `shape` (None where a size is free) and `dtype`. It pickles, and the pickle loads
    on any architecture with NumPy alone. A model that can't run raises `ValueError`, which names every
    unsupported operator and attribute.

    Parameters
    ----------
    model : a path, bytes or an `onnx.ModelProto`
        Weights in other files are found only from a path, and only in its folder.
    precision : "float32" or "float16"
        As for `compile`. It alone decides, also for a model that is stored in float16.
    outputs : names of tensors, optional
        Any tensors of the graph, in the order wanted. What they don't need never runs.
    """
    network = _LoadedNetwork(_read(model, _names(outputs)), precision)
    network._prepare_if_fixed()
    return network


def _names(outputs: Sequence[str] | None) -> list[str] | None:
    if outputs is None:
        return None
    names = [outputs] if isinstance(outputs, str) else outputs
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"outputs must be a list of tensors' names, got {outputs!r}")
    if not names:
        raise ValueError("outputs must name at least one tensor")
    return [str(name) for name in names]


def _read(source: object, outputs: list[str] | None) -> Model:
    proto = parse(source)
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    model = fold_constants(read(proto, path, outputs))
    if outputs and any(info.dtype is None for info in model.outputs):
        model = model._replace(outputs=describe(with_inferred_types(proto), outputs))
    return model
