"""The geometry that convolutions and pools share, in any number of dimensions."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._sizes import larger
from ..model import Array, check_size
from .table import Ints, Tensor

AutoPad: TypeAlias = Literal["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"]
Sides: TypeAlias = tuple[tuple[int, int], ...]  # (before, after) for each axis


class Window(NamedTuple):
    kernel: Ints
    strides: Ints
    dilations: Ints
    padding: Sides

    @classmethod
    def of(cls, x: Tensor, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints) -> "Window":
        """From a node's attributes, of which an empty one has its default."""
        rank = x.ndim - 2
        if rank < 1:
            raise ValueError("its input needs a batch, channels and at least one more axis")
        strides, dilations, pads = strides or (1,) * rank, dilations or (1,) * rank, pads or (0, 0) * rank
        if not (len(kernel) == len(strides) == len(dilations) == rank and len(pads) == 2 * rank):
            raise ValueError(f"its kernel {kernel}, strides, dilations and pads must all be for {rank} axes")
        if any(n < 1 for n in (*kernel, *strides, *dilations)) or min(pads) < 0:
            raise ValueError(
                f"its kernel {kernel}, strides {strides} and dilations {dilations} must be positive, "
                f"and its pads {pads} not negative"
            )
        return cls(kernel, strides, dilations, tuple(zip(pads[:rank], pads[rank:], strict=True)))

    @property
    def spans(self) -> Ints:
        return tuple((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True))

    def auto_padded(self, auto_pad: AutoPad, size: Ints) -> "Window":
        if auto_pad in ("NOTSET", ""):
            return self
        totals = [
            0 if auto_pad == "VALID" else larger(0, (n - 1) // stride * stride + span - n)
            for n, stride, span in zip(size, self.strides, self.spans, strict=True)
        ]
        return self._replace(padding=halves(totals, auto_pad))

    def in_2d(self) -> "Window":
        """A 1-D window as one of a single row."""
        if len(self.kernel) == 2:
            return self
        return Window((1, *self.kernel), (1, *self.strides), (1, *self.dilations), ((0, 0), *self.padding))

    def views(self, x: Array, fill: Any) -> Array:
        """Every window of the padded `x`, as (N, C, *output, *kernel)."""
        padding = (0, 0), (0, 0), *self.padding
        check_size(n + sum(sides) for n, sides in zip(x.shape, padding, strict=True))
        padded = np.pad(x, padding, constant_values=fill)
        windows = sliding_window_view(padded, self.spans, tuple(range(2, x.ndim)))
        steps = (slice(None, None, step) for step in (1, 1, *self.strides, *self.dilations))
        return np.asarray(windows[tuple(steps)])


def halves(totals: list[int], auto_pad: AutoPad) -> Sides:
    """Share each total between two sides. The odd one goes last for SAME_UPPER, and otherwise first."""
    order = 1 if auto_pad == "SAME_UPPER" else -1
    return tuple((total // 2, total - total // 2)[::order] for total in totals)  # type: ignore[misc]


def as_images(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply a function of (N, C, H, W) to that, or to (N, C, W) as a single row."""
    if x.ndim == 4:
        return function(x)
    y = function(x.reshape((*x.shape[:2], 1, x.shape[2])))
    return y.reshape((*y.shape[:2], y.shape[3]))
