"""The `activation` argument, and the rest of what happens to a result on its way to memory."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._checks.arguments import show
from .._checks.arrays import Array, parameters, per_channel, real
from .._checks.quiet import quiet
from .._core import CURVES
from .._program import EpilogueFields

ActivationSpec: TypeAlias = str | Sequence[Any] | None
Clamp: TypeAlias = tuple[float, float]

OPEN: Clamp = -math.inf, math.inf
_SPARE_SCALES = np.zeros(16, np.float32)


class Epilogue(NamedTuple):
    """`struct epilogue` in C, with its parameters, which have a value for each channel.

    y = last_clamp(curve(clamp(sum + bias + residual)) * scales + shifts + late residual)

    In int8 it is table(clamp(round((sum + bias) * scales) + zero)).
    """

    clamp: Clamp = OPEN
    curve: str = "none"
    slopes: Array | None = None  # of "prelu"
    scales: Array | None = None
    shifts: Array | None = None  # there are both or neither
    residual_is_late: bool = False
    last_clamp: Clamp = OPEN
    zero: int | None = None  # int8: the result's zero point
    has_lowest: bool = False  # int8: some weight is -128
    table: Array | None = None  # int8: of "lookup"

    @property
    def fields(self) -> EpilogueFields:
        return EpilogueFields(
            clamp=self.clamp,
            last_clamp=self.last_clamp,
            curve=CURVES[self.curve],
            residual_is_late=self.residual_is_late,
            rescales=self.zero is not None,
            has_lowest=self.has_lowest,
            zero=self.zero or 0,
        )

    @property
    def has_late_terms(self) -> bool:
        return self.scales is not None or self.residual_is_late or self.last_clamp != OPEN

    @property
    def is_empty(self) -> bool:
        return self.clamp == OPEN and self.curve == "none" and not self.has_late_terms

    @quiet
    def operands(self, dtype: np.dtype[Any]) -> dict[str, Array | None]:
        if dtype == np.int8:  # the kernels read scales in whole vectors
            scales = None if self.scales is None else np.append(self.scales, _SPARE_SCALES)
            return {"table": self.table, "scales": scales}
        given = {"slopes": self.slopes, "scales": self.scales, "shifts": self.shifts}
        return {name: np.ascontiguousarray(x, dtype) for name, x in given.items() if x is not None}

    def looking_up(self, table: bytes) -> "Epilogue":
        """For int8: the same, and then a table."""
        first = table if self.table is None else self.table.tobytes().translate(table)
        return self._replace(curve="lookup", table=np.frombuffer(first, np.uint8))

    def of_channels(self, channels: slice) -> "Epilogue":
        slopes, scales, shifts = (None if values is None else values[channels] for values in self[2:5])
        return self._replace(slopes=slopes, scales=scales, shifts=shifts)


NOTHING = Epilogue()

_NAMED = {"relu": Epilogue((0, math.inf)), "relu6": Epilogue((0, 6))} | {
    name: Epilogue(curve=name)
    for name in ("sigmoid", "tanh", "log", "silu", "hardswish", "hardsigmoid", "gelu")
}


def parse_activation(spec: Any, channels: int) -> Epilogue:
    match spec:
        case None:
            return NOTHING
        case str() if spec in _NAMED:
            return _NAMED[spec]
        case [str("leaky_relu"), slope]:
            name = "the leaky_relu activation's slope"
            slopes = parameters(real(slope, name), name).repeat(channels)
            return Epilogue(curve="prelu", slopes=slopes)
        case [str("prelu"), slopes]:
            name = "the prelu activation's slopes"
            slopes = parameters(slopes, name)
            if slopes.size == 1:  # PyTorch's default: one slope for all channels
                slopes = slopes.repeat(channels)
            return Epilogue(curve="prelu", slopes=per_channel(slopes, name, channels).copy())
        case [str("clip"), low, high]:
            low, high = real(low, "the clip activation's low"), real(high, "the clip activation's high")
            if low > high:
                raise ValueError(f"the clip activation needs low <= high, got {low} and {high}")
            return Epilogue((low, high))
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
