"""A set of filters, and the packed forms that programs share."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._checks.arrays import Array, Floats
from .._checks.quiet import quiet
from .._program import Packed
from .quantised import QuantisedWeight
from .weight import Weight

T = TypeVar("T")


class Filters(NamedTuple):
    """A weight of shape (K, C / groups, kh, kw), and a bias of shape (K,).

    What is folded into them stays apart until they are packed, so folding copies nothing, and leaves
    other users of the weights alone.
    """

    weight: Weight
    bias: Array
    groups: int = 1
    output_factors: Floats | None = None  # (K,)
    input_factors: Floats | None = None  # (groups, C / groups)
    dtype: np.dtype[Any] | None = None  # of the arithmetic, if the result's is no guide
    zero: int = 0  # int8: the input's zero point, which the int32 bias allows for

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.weight.shape[0]

    @quiet
    def values(self) -> Floats:
        weight: Floats = self.weight.values()
        if self.output_factors is not None:
            weight = weight * self.output_factors[:, None, None, None]
        if self.input_factors is not None:
            weight = weight * self.input_factors.repeat(self.count // self.groups, 0)[:, :, None, None]
        return weight

    @property
    def is_quantised(self) -> bool:
        """Whether each filter is whole steps of one size."""
        weight = self.weight
        return isinstance(weight, QuantisedWeight) and weight.is_by_filter and self.input_factors is None

    def as_integers(self) -> tuple["Filters", Array]:
        """Quantised filters in steps, with their bias as it was; and each one's step, in float64."""
        assert isinstance(self.weight, QuantisedWeight)
        weight, scales = self.weight.as_integers()
        factors = 1 if self.output_factors is None else self.output_factors
        return self._replace(weight=weight, output_factors=None), scales.astype(float) * factors

    def then_affine(self, scales: Floats, shifts: Floats) -> "Filters":
        """Filters whose result is this one's times `scales`, plus `shifts`."""
        factors = self.output_factors
        if (scales != 1).any():
            factors = scales if factors is None else factors * scales
        return self._replace(bias=self.bias * scales + shifts, output_factors=factors)

    def after_scaling(self, scales: Floats) -> "Filters":
        """Filters that first scale each input channel."""
        factors = scales.reshape(self.groups, -1)
        return self._replace(
            input_factors=factors if self.input_factors is None else factors * self.input_factors
        )

    def of_channels(self, channels: slice) -> "Filters":
        """These must be the same share of each group."""
        factors = None if self.output_factors is None else self.output_factors[channels]
        return self._replace(
            weight=self.weight[(channels,)], bias=self.bias[channels], output_factors=factors
        )

    @quiet
    def padded_bias(self, spare: int, dtype: np.dtype[Any]) -> Array:
        """A copy that kernels can read in whole vectors."""
        padded = np.zeros(self.count + spare, np.int32 if dtype == np.int8 else dtype)
        padded[: self.count] = self.bias
        return padded

    def packed(self, nbytes: int, pack: Callable[..., Array], *arguments: Hashable) -> Packed:
        """The form that `pack(values, *arguments)` gives."""
        return self.weight.form(
            (pack, arguments, *self._factors()),
            lambda: Packed(nbytes, lambda: pack(self.values(), *arguments)),
        )

    def measured(self, measure: Callable[[Array], T]) -> T:
        """`measure(values)`, which later traces don't work out again."""
        return self.weight.fact((measure, *self._factors()), lambda: measure(self.values()))

    def _factors(self) -> list[Hashable]:
        return [
            None if f is None else (f.shape, f.tobytes()) for f in (self.output_factors, self.input_factors)
        ]


def filter_sums(integers: Weight) -> Array:
    # Steps have nine bits at most, and sums in int32 take half the time.
    enough = np.int32 if integers.size // integers.shape[0] < 2**23 else np.int64
    sums: Array = integers.fact("sums", lambda: integers.values().sum((1, 2, 3), enough).astype(np.int64))
    return sums
