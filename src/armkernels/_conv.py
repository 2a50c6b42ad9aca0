"""Convolution."""

import sys
from dataclasses import dataclass

from numpy.typing import ArrayLike

from . import _core
from ._activations import ActivationSpec, parse_activation, plain_activation
from ._arguments import Padding, Pair, Size, choice, integer, integers, is_channels_last, pair, sides_or_same
from ._arrays import FLOAT32, Floats, Shape, refuse_overlap
from ._filters import Filters, Step
from ._geometry import Images, Slide, check_span, output_size, slides
from ._layer import Layer, input_images
from ._planner import Machine, Problem
from ._planner.winograd import winograd_tiles
from ._variants import VARIANTS

_ALGORITHMS = ("auto", "direct", *sorted({f"winograd{tile}" for tile, _ in VARIANTS}))


@dataclass(frozen=True)
class Plan:
    algorithm: str
    output_shape: Shape
    weight_bytes: int
    scratch_bytes: int


class Conv2d(Layer):
    """A prepared convolution: `activation(conv(x) + bias + residual)`.

    It is a correlation, as in PyTorch and ONNX. The layer owns a copy of its weights, takes any
    image size, may be called from many threads at once, and pickles.

    Parameters
    ----------
    weight : (K, C / groups, kh, kw)
        The same in both layouts.
    bias : (K,), optional
    stride, dilation : n or (height, width)
    padding : n, (h, w), ((top, bottom), (left, right)), "valid" or "same"
        "same" gives `ceil(size / stride)` outputs, and puts the odd pixel last.
    padding_mode : "constant", "edge" or "reflect"
    algorithm : "auto", "direct", "winograd2", "winograd4" or "winograd6"
        Winograd's are named by their output tile. They serve 3x3 and, with tiles of 2 and 4, 5x5
        kernels, at stride, dilation and groups of 1. A named algorithm gives the same bits on any
        number of threads.

    Examples
    --------
    >>> import numpy as np, armkernels as ak
    >>> conv = ak.Conv2d(np.ones((8, 3, 3, 3)), padding=1, activation="relu", layout="NHWC")
    >>> conv(np.ones((1, 32, 32, 3), np.float32)).shape
    (1, 32, 32, 8)
    """

    __module__ = "armkernels"  # the name that pickles keep

    def __init__(
        self,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        stride: Size = 1,
        padding: Padding = 0,
        dilation: Size = 1,
        groups: int = 1,
        padding_mode: str = "constant",
        activation: ActivationSpec = None,
        algorithm: str = "auto",
        layout: str = "NCHW",
    ) -> None:
        super().__init__(weight, bias, ("K", "C / groups", "kh", "kw"))
        filters, _, height, width = self._weight.shape
        self._kernel = height, width
        self._stride, self._dilation = pair(stride, "stride"), pair(dilation, "dilation")
        self._padding = sides_or_same(padding)
        self._padding_mode = choice(padding_mode, "padding_mode", _core.PADDINGS)
        self._algorithm = choice(algorithm, "algorithm", _ALGORITHMS)
        self._channels_last = is_channels_last(layout)
        check_span(self._kernel, self._dilation)
        groups = integer(groups, "groups", 1, sys.maxsize)
        if filters % groups:
            raise ValueError(f"groups must divide the weight's {filters} filters, got {groups}")
        self._check_algorithm(groups)
        self._filters = Filters(self._weight, self._bias, groups, parse_activation(activation, filters))
        self._arguments = {
            "stride": self._stride,
            "padding": self._padding,
            "dilation": self._dilation,
            "groups": groups,
            "padding_mode": self._padding_mode,
            "activation": plain_activation(activation),
            "algorithm": self._algorithm,
            "layout": "NHWC" if self._channels_last else "NCHW",
        }

    def _check_algorithm(self, groups: int) -> None:
        y, x = map(Slide, self._kernel, self._stride, self._dilation)
        usable = ["auto", "direct", *(f"winograd{tile}" for tile in winograd_tiles(y, x, groups))]
        if self._algorithm not in usable:
            raise ValueError(
                f"algorithm {self._algorithm!r} does not apply to a {y.kernel}x{x.kernel} kernel with stride "
                f"{self._stride}, dilation {self._dilation} and groups {groups}; these do: {usable}"
            )

    def __call__(
        self, x: ArrayLike, *, residual: ArrayLike | None = None, out: Floats | None = None
    ) -> Floats:
        """Convolve `x`. `residual` has the result's shape, and may be `out`."""
        return self._run(x, residual, out)

    def plan(self, x_shape: Shape) -> Plan:
        """Say how a call would run now, without running it.

        Returns a frozen record: `algorithm`, a valid value of that argument; `output_shape`;
        `weight_bytes`, the size of the packed weights; and `scratch_bytes`, for all threads.
        """
        shape, steps = self._plan(integers(x_shape, "x_shape", 0, sys.maxsize))
        return Plan(
            steps[0].algorithm if steps else self._algorithm.replace("auto", "direct"),
            shape,
            sum(step.plan.weight_floats for step in steps) * FLOAT32.itemsize,
            max((step.plan.scratch_bytes for step in steps), default=0),
        )

    def _steps(self, shape: Shape, machine: Machine) -> tuple[Shape, list[Step]]:
        groups = self._filters.groups
        source = input_images(shape, self._weight.shape[1] * groups, self._channels_last)
        if self._padding_mode != "constant":
            source.require_pixels(f"padding_mode {self._padding_mode!r}")
        y, x = slides(source.size, self._kernel, self._stride, self._dilation, self._padding)
        out = Images.dense(
            source.samples, len(self._weight), *output_size(source.size, y, x), self._channels_last
        )
        problem = Problem(source, out, y, x, groups, self._padding_mode)
        steps = self._filters.steps(problem, self._algorithm, machine) if source.samples else []
        return out.shape(len(shape), self._channels_last), steps


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    padding_mode: str = "constant",
    activation: ActivationSpec = None,
    algorithm: str = "auto",
    layout: str = "NCHW",
    residual: ArrayLike | None = None,
    out: Floats | None = None,
) -> Floats:
    """Make a `Conv2d` and call it once. The weights are packed each time, so keep a layer for a loop.

    >>> import armkernels as ak
    >>> ak.conv2d([[[1, 2, 3]]], [[[[1, 10]]]])
    array([[[21., 32.]]], dtype=float32)
    """
    conv = Conv2d(
        weight,
        bias,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        padding_mode=padding_mode,
        activation=activation,
        algorithm=algorithm,
        layout=layout,
    )
    refuse_overlap(out, "weight", weight)
    refuse_overlap(out, "bias", bias)
    return conv(x, residual=residual, out=out)


def conv_output_size(
    size: Size, kernel_size: Size, *, stride: Size = 1, padding: Padding = 0, dilation: Size = 1
) -> Pair:
    """Return the (height, width) that `Conv2d` gives for an image of `size`.

    >>> import armkernels as ak
    >>> ak.conv_output_size(224, 7, stride=2, padding=3)
    (112, 112)
    """
    image, kernel, spacing = (
        pair(size, "size", 0, sys.maxsize),
        pair(kernel_size, "kernel_size"),
        pair(dilation, "dilation"),
    )
    check_span(kernel, spacing)
    y, x = slides(image, kernel, pair(stride, "stride"), spacing, sides_or_same(padding))
    return output_size(image, y, x, "size")


def needs_im2col(kernel_size: Size, *, stride: Size = 1, padding: Padding = 0, dilation: Size = 1) -> bool:
    """Say whether a convolution gathers patches. Only a plain 1x1 is a matrix product as it stands.

    >>> import armkernels as ak
    >>> ak.needs_im2col(1), ak.needs_im2col(1, stride=2), ak.needs_im2col(3)
    (False, True, True)
    """
    kernel = pair(kernel_size, "kernel_size")
    walks = slides((1, 1), kernel, pair(stride, "stride"), pair(dilation, "dilation"), sides_or_same(padding))
    return walks != (Slide(1), Slide(1))
