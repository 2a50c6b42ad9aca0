"""The public convolution: its layer, its function, and the checks of their arguments."""

import sys

from numpy.typing import ArrayLike

from .._checks.arguments import (
    Padding,
    Pair,
    Size,
    choice,
    integer,
    is_channels_last,
    pair,
    sides_or_same,
)
from .._checks.arrays import Floats, Shape, refuse_overlap
from .._planner import this_machine
from .._planner.geometry import Slide, check_span, output_size, slides
from .._planner.problem import BORDERS
from .._planner.variants import VARIANTS
from .._planner.winograd import winograd_tiles
from .._weights.epilogue import ActivationSpec, parse_activation, plain_activation
from .._weights.filters import Filters
from .._weights.weight import Weight
from .convolution import Convolution
from .layer import Layer, Plan

_ALGORITHMS = ("auto", "direct", *sorted({f"winograd{tile}" for tile, _ in VARIANTS}))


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
        kernel, stride, dilation = (height, width), pair(stride, "stride"), pair(dilation, "dilation")
        sides, border = sides_or_same(padding), choice(padding_mode, "padding_mode", BORDERS)
        algorithm, channels_last = choice(algorithm, "algorithm", _ALGORITHMS), is_channels_last(layout)
        check_span(kernel, dilation)
        groups = integer(groups, "groups", 1, sys.maxsize)
        if filters % groups:
            raise ValueError(f"groups must divide the weight's {filters} filters, got {groups}")
        if algorithm.startswith("winograd"):
            _check_winograd(algorithm, kernel, stride, dilation, groups)
        self._operation = Convolution(
            channels_last,
            Filters(Weight.of(self._weight), self._bias_for(filters), groups),
            parse_activation(activation, filters),
            stride,
            dilation,
            sides,
            border,
            algorithm,
        )
        self._arguments = {
            "stride": stride,
            "padding": sides,
            "dilation": dilation,
            "groups": groups,
            "padding_mode": border,
            "activation": plain_activation(activation),
            "algorithm": algorithm,
            "layout": "NHWC" if channels_last else "NCHW",
        }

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
        return self._plan(x_shape, self._arguments["algorithm"].replace("auto", "direct"))


def _check_winograd(algorithm: str, kernel: Pair, stride: Pair, dilation: Pair, groups: int) -> None:
    y, x = map(Slide, kernel, stride, dilation)
    usable = [
        "auto",
        "direct",
        *(f"winograd{tile}" for tile in winograd_tiles(y, x, groups, this_machine(1))),
    ]
    if algorithm not in usable:
        raise ValueError(
            f"algorithm {algorithm!r} does not apply to a {y.kernel}x{x.kernel} kernel with stride "
            f"{stride}, dilation {dilation} and groups {groups}; these do: {usable}"
        )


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
