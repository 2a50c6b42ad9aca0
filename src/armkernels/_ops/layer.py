"""What the convolutions and Linear share: their arguments, their programs, and pickling."""

import sys
import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import integers, show
from .._checks.arrays import FLOAT32, Floats, Shape, cast, floats, per_channel, reals
from .._checks.pickles import restoring
from .._checks.quiet import quiet
from .._checks.records import Record
from .._program import Recent, Step, View, weight_bytes
from .._weights.frozen import frozen
from .filtering import Filtering
from .operation import Prepared, apply, program_for

_FORMAT_VERSION = 1
_KEPT_PROGRAMS = 32  # of a few KB each, beside the packed weights that they share


class Plan(Record):
    algorithm: str
    output_shape: Shape
    weight_bytes: int
    scratch_bytes: int


class Layer:
    """A subclass keeps the first three as its constructor would take them, and makes its operation."""

    _weight: Floats
    _bias: Floats | None
    _arguments: dict[str, Any]
    _operation: Filtering

    def __init__(self, weight: ArrayLike, bias: ArrayLike | None, axes: tuple[str, ...]) -> None:
        weight = reals(weight, "weight")
        if weight.ndim != len(axes) or weight.size == 0:
            raise ValueError(
                f"weight must be an array ({', '.join(axes)}) with no empty axis, got {weight.shape}"
            )
        if isinstance(bias, bool):
            raise TypeError(f"bias must be an array, or None for no bias, got {bias}")
        self._weight = frozen(weight, FLOAT32)
        self._bias = None if bias is None else cast(reals(bias, "bias"), FLOAT32)
        self._programs: Recent[Prepared] = Recent(_KEPT_PROGRAMS)

    def _bias_for(self, channels: int) -> Floats:
        return (
            np.zeros(channels, np.float32)
            if self._bias is None
            else per_channel(self._bias, "bias", channels)
        )

    def _run(self, x: ArrayLike, residual: ArrayLike | None, out: Floats | None) -> Floats:
        inputs = {"x": floats(x, "x")}
        if residual is not None:
            inputs["residual"] = floats(residual, "residual")
        result: Floats = apply(self._operation, inputs, out, self._programs)
        return result

    @quiet
    def _plan(self, x_shape: Shape, algorithm: str) -> Plan:
        """`algorithm` is the answer where nothing runs."""
        shape = integers(x_shape, "x_shape", 0, sys.maxsize)
        result = self._operation.shape(shape)
        program = program_for(self._operation, [View.new(shape, FLOAT32, array=1)], result, FLOAT32)
        used = [
            s.algorithm for s in program.steps if isinstance(s, Step) and s.algorithm.startswith("winograd")
        ]
        algorithm = used[0] if used else "direct" if program.steps else algorithm
        return Plan(algorithm, result, weight_bytes(program.steps), program.scratch_bytes)

    def __setattr__(self, name: str, value: object) -> None:
        # A subclass may well keep its own arguments under these names.
        if Layer in type(self).__bases__ and name in ("weight", "bias", *vars(self).get("_arguments", ())):
            raise AttributeError(f"a layer's {name} can't be changed; make a new {type(self).__name__}")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={show(value)}" for name, value in self._arguments.items())
        return f"<{type(self).__name__} with weight of shape {self._weight.shape}, {arguments}>"

    def __getstate__(self) -> dict[str, Any]:
        # Little-endian bytes, because NumPy 1 can't load the arrays that NumPy 2 pickles.
        state = {
            "version": _FORMAT_VERSION,
            "shape": self._weight.shape,
            "weight": self._weight.astype("<f4", copy=False).tobytes(),
            "bias": None if self._bias is None else self._bias.astype("<f4", copy=False).tobytes(),
            "arguments": dict(self._arguments),
        }
        attributes = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return state | {"checksum": _checksum(state)} | ({"attributes": attributes} if attributes else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        with restoring(type(self).__name__, state, _FORMAT_VERSION, _checksum):
            weight = np.frombuffer(state["weight"], "<f4").reshape(state["shape"])
            bias = None if state["bias"] is None else np.frombuffer(state["bias"], "<f4")
            # Not a user's subclass, whose constructor may take other arguments.
            ours: Any = next(cls for cls in type(self).__mro__ if Layer in cls.__bases__)
            ours.__init__(self, weight, bias, **state["arguments"])
            vars(self).update(state.get("attributes", {}))


def _checksum(state: dict[str, Any]) -> int:
    checksum = zlib.crc32(ascii((state["shape"], state["arguments"])).encode())
    return zlib.crc32(state["weight"], zlib.crc32(state["bias"] or b"", checksum))
