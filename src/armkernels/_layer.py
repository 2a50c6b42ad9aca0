"""What Conv2d, ConvTranspose2d and Linear share: running a cached plan, and pickling."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import show
from ._arrays import Floats, Shape, deliver, dense, destination, floats, reals, refuse_overlap, residual_for
from ._filters import Step
from ._geometry import Images
from ._planner import Machine, this_machine
from ._runtime import get_num_threads

_FORMAT_VERSION = 1
_KEPT_PLANS = 32  # of about 2 KB each; making one again takes a millisecond


class Layer:
    """A subclass keeps these three as its constructor would take them, and supplies `_steps`."""

    _weight: Floats
    _bias: Floats | None
    _arguments: dict[str, Any]

    def __init__(self, weight: ArrayLike, bias: ArrayLike | None, axes: tuple[str, ...]) -> None:
        self._weight = np.array(reals(weight, "weight"), np.float32, order="C")
        if self._weight.ndim != len(axes) or self._weight.size == 0:
            raise ValueError(
                f"weight must be an array ({', '.join(axes)}) with no empty axis, got {self._weight.shape}"
            )
        if isinstance(bias, bool):
            raise TypeError(f"bias must be an array, or None for no bias, got {bias}")
        self._bias = None if bias is None else np.array(reals(bias, "bias"), np.float32)
        self._plans: dict[tuple[Shape, int], tuple[Shape, list[Step]]] = {}

    def _steps(self, shape: Shape, machine: Machine) -> tuple[Shape, list[Step]]:
        """Checks the shape of `x`, and gives the result's with the steps that fill it."""
        raise NotImplementedError

    def _plan(self, shape: Shape) -> tuple[Shape, list[Step]]:
        key = shape, get_num_threads()
        plan = self._plans.get(key)
        if plan is None:
            if len(self._plans) >= _KEPT_PLANS:
                self._plans = {}
            plan = self._plans[key] = self._steps(shape, this_machine(key[1]))
        return plan

    def _run(self, x: ArrayLike, residual: ArrayLike | None, out: Floats | None) -> Floats:
        x = floats(x, "x")
        shape, steps = self._plan(x.shape)
        addend = residual_for(residual, shape)
        result = destination(out, shape)
        if out is not None:
            refuse_overlap(out, "x", x)
            refuse_overlap(out, "residual", addend, may_be_out=True)
        x, addend = dense(x), None if addend is None else dense(addend)
        for plan, filters, _, form, pack in steps:
            plan.run(x, filters.packed(form, pack), filters.bias, filters.activation, addend, result)
        return deliver(result, out)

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
        name = type(self).__name__
        version = state.get("version") if isinstance(state, dict) else None
        if type(version) is int and version > _FORMAT_VERSION:
            raise ValueError(
                f"this pickled {name} has format version {version}, and this release reads up to "
                f"{_FORMAT_VERSION}; upgrade armkernels"
            )
        try:
            if version != _FORMAT_VERSION:
                raise ValueError(f"its format version is {show(version)}")
            if state["checksum"] != _checksum(state):
                raise ValueError("its checksum does not match")
            weight = np.frombuffer(state["weight"], "<f4").reshape(state["shape"])
            bias = None if state["bias"] is None else np.frombuffer(state["bias"], "<f4")
            ours: Any = next(
                cls for cls in type(self).__mro__ if Layer in cls.__bases__
            )  # not a user's subclass
            ours.__init__(self, weight, bias, **state["arguments"])
            vars(self).update(state.get("attributes", {}))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"this pickled {name} is damaged: {error!r}") from None


def _checksum(state: dict[str, Any]) -> int:
    checksum = zlib.crc32(ascii((state["shape"], state["arguments"])).encode())
    return zlib.crc32(state["weight"], zlib.crc32(state["bias"] or b"", checksum))


def input_images(shape: Shape, channels: int, channels_last: bool) -> Images:
    images = Images.of(shape, channels_last)
    if images.channels != channels:
        layout = "NHWC" if channels_last else "NCHW"
        raise ValueError(
            f"x must have the {channels} channels that weight and groups imply, "
            f"got {images.channels}: shape {shape} in layout {layout}"
        )
    return images
