"""Resize by its definition: along each axis in turn, an output is a weighted sum of a few inputs."""

import math
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..model import Array, check_size

Transform: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]

_CENTRED = "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"  # alike, where the scale is the ratio
_MOST_COMPARED = 2**16  # positions, so that choosing a kernel costs little whatever a file asks for
_MOST_EXACT = 2**21  # positions that float32 keeps well apart


class Taps(NamedTuple):
    indices: Array  # (taps, outputs)
    weights: Array | None  # likewise; None for a single tap
    outside: Array  # the outputs that take the extrapolation value


class Axis(NamedTuple):
    """How one axis changes."""

    length: int
    new_length: int
    given_scale: float | None  # None for the ratio of the lengths
    transform: str
    start: float = 0  # of the region, as fractions of the axis
    end: float = 1

    @property
    def scale(self) -> float:
        if self.given_scale is None:
            return self.new_length / self.length if self.new_length != self.length else 1.0
        return self.given_scale

    def positions(self, dtype: type = np.float64) -> Any:
        """Where each output lies in the input."""
        i: Any = np.arange(self.new_length, dtype=dtype)
        last, new_last = self.length - 1, max(self.new_length - 1, 1)
        match self.transform:
            case "asymmetric":
                return i / self.scale
            case "align_corners":
                return i * last / new_last
            case "tf_half_pixel_for_nn":
                return (i + 0.5) / self.scale
            case "tf_crop_and_resize" if self.new_length == 1:
                return i + (self.start + self.end) / 2 * last
            case "tf_crop_and_resize":
                return self.start * last + i * (self.end - self.start) * last / new_last
            case "pytorch_half_pixel" if self.new_length == 1:
                return i
            case "half_pixel_symmetric":
                return (self.length - self.new_length / self.scale) / 2 + (i + 0.5) / self.scale - 0.5
        return (i + 0.5) / self.scale - 0.5

    def samples_like(self, transform: str) -> bool:
        """Whether linear interpolation gives what `transform` does when only the lengths are given."""
        plain = Axis(self.length, self.new_length, None, transform)
        is_centred = self.transform in _CENTRED and self.new_length > 1
        if self.scale == plain.scale and transform == ("half_pixel" if is_centred else self.transform):
            return True
        if self.new_length > _MOST_COMPARED:
            return False
        ours, theirs = (axis.positions().clip(0, self.length - 1) for axis in (self, plain))
        return bool(np.abs(ours - theirs).max() < 1e-5)

    def picks_like_kernel(self, rounding: Rounding) -> bool:
        """Whether the nearest pixels are those of drivers/resize.c, which multiplies by a float32 ratio."""
        ratio = np.float32(self.length) / np.float32(self.new_length)
        factor, rest = divmod(self.new_length, self.length)
        floors = ("asymmetric", "tf_half_pixel_for_nn")
        repeats = self.transform in (
            _CENTRED if "round" in rounding else floors if rounding == "floor" else ()
        )
        # Both then give i // factor, if the ratio is not so far below 1 / factor that a product rounds down.
        is_whole = not rest and self.scale == factor and self.new_length <= _MOST_EXACT
        if repeats and is_whole and factor * float(ratio) >= 1 - 2**-25:
            return True
        if self.new_length > _MOST_COMPARED:
            return False
        picks = (np.arange(self.new_length, dtype=np.float32) * ratio).astype(np.intp)
        return np.array_equal(self.nearest(rounding).indices[0], np.minimum(picks, self.length - 1))

    def nearest(self, rounding: Rounding) -> Taps:
        at = self.positions(np.float32)  # so that ties fall as they do in ONNX Runtime
        if rounding.startswith("round"):
            picked = np.ceil(at - 0.5) if rounding == "round_prefer_floor" else np.floor(at + 0.5)
        else:
            picked = np.floor(at) if rounding == "floor" else np.ceil(at)
        return Taps(picked.astype(np.intp).clip(0, self.length - 1)[None], None, self._outside(at))

    def weighted(self, cubic_a: float | None, antialias: int, exclude_outside: int) -> Taps:
        """Cubic taps with that coefficient, or linear ones for None."""
        at = self.positions()
        squeeze = min(self.scale, 1) if antialias else 1  # a wider filter, when shrinking
        reach = math.ceil((1 if cubic_a is None else 2) / squeeze)
        check_size((2 * reach, self.new_length))
        indices = np.floor(at) + np.arange(1 - reach, reach + 1)[:, None]
        distances = np.abs(indices - at) * squeeze
        weights = np.maximum(1 - distances, 0) if cubic_a is None else cubic_weights(distances, cubic_a)
        if exclude_outside:
            weights *= (indices >= 0) & (indices < self.length)
        weights /= weights.sum(axis=0)
        return Taps(indices.astype(np.intp).clip(0, self.length - 1), weights, self._outside(at))

    def _outside(self, at: Array) -> Array:
        crops = self.transform == "tf_crop_and_resize"
        return np.flatnonzero(crops & ((at < 0) | (at > self.length - 1)))


def cubic_weights(d: Array, a: float) -> Array:
    """Keys's kernel at distances `d`."""
    near, far = (d - 1) * ((a + 2) * d * d - d - 1), a * (d - 1) * (d - 2) ** 2
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


def interpolate(taps: dict[int, Taps], extrapolation_value: float, x: Array) -> Array:
    y = x
    # The axes that shrink go first, so that nothing in between is larger than both ends.
    for axis in sorted(taps, key=lambda axis: taps[axis].indices.shape[1] / x.shape[axis]):
        indices, weights, _ = taps[axis]
        if weights is None:
            y = y.take(indices[0], axis)
        else:
            weights = weights.astype(np.result_type(x.dtype, np.float32))
            weights = weights.reshape(weights.shape + (1,) * (x.ndim - 1 - axis))
            y = np.asarray(sum(y.take(i, axis) * w for i, w in zip(indices, weights, strict=True)))
    for axis, (_, _, outside) in taps.items():
        if outside.size:
            np.moveaxis(y, axis, 0)[outside] = extrapolation_value
    if y.dtype != x.dtype:
        y = np.rint(y).clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max).astype(x.dtype)
    return y
