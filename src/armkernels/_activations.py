"""The `activation` argument, and the form in which the kernels take it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arguments import show
from ._arrays import Floats, parameters, per_channel, real

ActivationSpec: TypeAlias = str | Sequence[Any] | None


class Activation(NamedTuple):
    """A clamp, or a curve with the slopes that it may need."""

    curve: int = _core.CURVES["none"]
    low: float = -math.inf
    high: float = math.inf
    slopes: Floats | None = None


IDENTITY = Activation()

_NAMED = {"relu": Activation(low=0), "relu6": Activation(low=0, high=6)} | {
    name: Activation(curve) for name, curve in _core.CURVES.items() if name not in ("none", "prelu")
}


def parse_activation(spec: Any, channels: int) -> Activation:
    match spec:
        case None:
            return IDENTITY
        case str() if spec in _NAMED:
            return _NAMED[spec]
        case [str("leaky_relu"), slope]:
            slopes = np.full(channels, real(slope, "the leaky_relu activation's slope"), np.float32)
            return Activation(_core.CURVES["prelu"], slopes=slopes)
        case [str("prelu"), slopes]:
            name = "the prelu activation's slopes"
            slopes = parameters(slopes, name)
            if slopes.size == 1:  # PyTorch's default: one slope for all channels
                slopes = slopes.repeat(channels)
            return Activation(_core.CURVES["prelu"], slopes=per_channel(slopes, name, channels).copy())
        case [str("clip"), low, high]:
            low, high = real(low, "the clip activation's low"), real(high, "the clip activation's high")
            if low > high:
                raise ValueError(f"the clip activation needs low <= high, got {low} and {high}")
            return Activation(low=low, high=high)
    error = ValueError if isinstance(spec, str | tuple | list) else TypeError
    raise error(
        f"activation must be None, {', '.join(map(repr, _NAMED))}, ('leaky_relu', slope), "
        f"('prelu', slopes) or ('clip', low, high), got {show(spec)}"
    )


def plain_activation(spec: Any) -> ActivationSpec:
    """A valid spec in Python's own types, for a pickle."""
    if spec is None or isinstance(spec, str):
        return spec and str.__str__(spec)  # `str` would give an enum member's name
    return (str.__str__(spec[0]), *(np.asarray(value, float).tolist() for value in spec[1:]))


def padded_bias(bias: ArrayLike | None, channels: int) -> Floats:
    """A copy that kernels can read in whole vectors."""
    padded = np.zeros(channels + _core.LANES, np.float32)
    if bias is not None:
        padded[:channels] = per_channel(bias, "bias", channels)
    return padded
