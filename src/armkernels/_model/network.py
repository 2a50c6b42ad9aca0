"""The Network that `load` returns."""

import copyreg
import functools
from typing import Any

import numpy as np

from .._graph import Network, is_traced
from .._graph.reports import NetworkPlan, Profile, TimedStep
from .folding import with_inputs
from .inputs import in_order
from .model import Model, TensorInfo, printable, shape_text
from .parts import Parts
from .pickling import from_state, to_state

_KEPT_VARIANTS = 8


class _LoadedNetwork(Network):
    """A Network whose function runs the nodes of an ONNX model."""

    __module__ = "armkernels"  # the name that pickles keep

    def __init__(self, model: Model, precision: str, threads: int | None = None) -> None:
        self._threads = threads
        self._variants = functools.lru_cache(_KEPT_VARIANTS)(
            lambda names: _LoadedNetwork(with_inputs(model, names), precision, threads)
        )
        self._model, self._parts = model, Parts(model)
        super().__init__(self._parts.run_body, precision)

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._model.inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._model.outputs

    @property
    def metadata(self) -> dict[str, str]:
        """The file's own keys and values, such as class names."""
        return dict(self._model.metadata)

    def _variant(self, named: dict[str, Any]) -> "_LoadedNetwork | None":
        """The network that has as inputs the defaults that a call replaces, if it replaces any."""
        names = named and tuple(sorted(name for name in named if name in self._model.defaults))
        return self._variants(names) if names else None

    def _arguments(
        self, arrays: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return in_order(self._model.inputs, arrays, named), {}

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        if variant := self._variant(named):
            return variant(*arrays, **named)
        results = super().__call__(*arrays, **named)
        if self._parts.tail:
            if any(map(is_traced, results)):
                raise TypeError("this model's shapes depend on values, so a compiled function can't call it")
            results = self._parts.run_tail(results)
        return results[0] if len(results) == 1 else results

    def plan(self, /, *arrays: Any, **named: Any) -> NetworkPlan:
        if variant := self._variant(named):
            return variant.plan(*arrays, **named)
        return super().plan(*arrays, **named)

    def profile(self, /, *arrays: Any, **named: Any) -> Profile:
        if variant := self._variant(named):
            return variant.profile(*arrays, **named)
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
        state = to_state(self._model, self._precision, self._threads)
        return copyreg.__newobj__, (_LoadedNetwork,), state  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        _LoadedNetwork.__init__(self, *from_state(state))
