"""Max and average pooling."""

import functools

from numpy.typing import ArrayLike

from . import _core
from ._activations import IDENTITY
from ._arguments import Padding, Pair, Sides, Size, flag, is_channels_last, pair, sides_or_same
from ._arrays import Floats, Shape, deliver, dense, destination, floats, refuse_overlap
from ._geometry import Images, output_size, slides
from ._planner import Problem, plan_stencil, this_machine
from ._runtime import get_num_threads


def max_pool2d(
    x: ArrayLike,
    kernel_size: Size,
    *,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    layout: str = "NCHW",
    out: Floats | None = None,
) -> Floats:
    """Take each window's maximum, as PyTorch does. NaN passes through.

    `stride` is the kernel's size by default. Each side's `padding` is less than the kernel.

    >>> import armkernels as ak
    >>> ak.max_pool2d([[[1, 2, 3, 4], [5, 6, 7, 8]]], 2)
    array([[[6., 8.]]], dtype=float32)
    """
    return _pool("max", x, kernel_size, stride, padding, ceil_mode, True, layout, out)


def avg_pool2d(
    x: ArrayLike,
    kernel_size: Size,
    *,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    layout: str = "NCHW",
    out: Floats | None = None,
) -> Floats:
    """Take each window's mean, as PyTorch does. The arguments are `max_pool2d`'s.

    With `count_include_pad`, the padding counts as zeros; otherwise it is left out.

    >>> import armkernels as ak
    >>> ak.avg_pool2d([[[1, 2, 3, 4], [5, 6, 7, 8]]], 2)
    array([[[3.5, 5.5]]], dtype=float32)
    """
    return _pool("average", x, kernel_size, stride, padding, ceil_mode, count_include_pad, layout, out)


def _pool(
    method: str,
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None,
    padding: Padding,
    ceil_mode: bool,
    count_include_pad: bool,
    layout: str,
    out: Floats | None,
) -> Floats:
    x = floats(x, "x")
    kernel = pair(kernel_size, "kernel_size")
    window = kernel, kernel if stride is None else pair(stride, "stride"), sides_or_same(padding)
    flags = (
        flag(ceil_mode, "ceil_mode"),
        flag(count_include_pad, "count_include_pad"),
        is_channels_last(layout),
    )
    shape, plan = _plan_pool(method, x.shape, window, flags, get_num_threads())
    result = destination(out, shape)
    refuse_overlap(out, "x", x)
    if plan is not None:
        plan.run(dense(x), None, None, IDENTITY, None, result)
    return deliver(result, out)


@functools.lru_cache(maxsize=256)
def _plan_pool(
    method: str,
    shape: Shape,
    window: tuple[Pair, Pair, Sides | str],
    flags: tuple[bool, bool, bool],
    threads: int,
) -> tuple[Shape, _core.ConvPlan | None]:
    (kernel, stride, padding), (ceil_mode, count_padding, channels_last) = window, flags
    source = Images.of(shape, channels_last)
    source.require_pixels("pooling")
    y, x = slides(source.size, kernel, stride, (1, 1), padding)
    if max(y.before, y.after) >= y.kernel or max(x.before, x.after) >= x.kernel:
        raise ValueError(
            f"padding must be less than kernel_size {kernel}, or a window is empty; got {padding}"
        )
    size = output_size(source.size, y, x, ceil_mode=ceil_mode)
    problem = Problem(
        source, Images.dense(source.samples, source.channels, *size, channels_last), y, x, source.channels
    )
    shape = problem.output.shape(len(shape), channels_last)
    if 0 in shape:
        return shape, None
    return shape, plan_stencil(problem, method, this_machine(threads)).compile(problem, count_padding)
