"""Max and average pooling."""

import math
from collections.abc import Sequence

from numpy.typing import ArrayLike

from .._checks.arguments import Padding, Pair, Sides, Size, flag, is_channels_last, pair, sides_or_same
from .._checks.arrays import Floats, Shape, floats
from .._planner import Blocks, Machine, Problem, plan_stencil
from .._planner.geometry import Images, Slide, output_size, slides
from .._program import Operands, Step, View
from .operation import Lowering, apply
from .windows import Sites, Sliding, conv_plan, images_of


class Pool(Sliding):
    name = "pool2d"

    kind: str  # "max" or "average"
    kernel: Pair
    stride: Pair
    padding: Sides | str
    ceil_mode: bool
    counts_padding: bool

    def slides(self, size: Pair) -> tuple[Slide, Slide]:
        return slides(size, self.kernel, self.stride, (1, 1), self.padding)

    def shape(self, *shapes: Shape) -> Shape:
        source = Images.of(shapes[0], self.channels_last)
        source.require_pixels("pooling")
        y, x = self.slides(source.size)
        if max(y.before, y.after) >= y.kernel or max(x.before, x.after) >= x.kernel:
            raise ValueError(f"padding must be less than kernel_size {self.kernel}, got {self.padding}")
        size = output_size(source.size, y, x, ceil_mode=self.ceil_mode)
        return Images.dense(*source[:2], *size, False).shape(len(shapes[0]), self.channels_last)

    def problem(self, source: Images, result: Images) -> Problem:
        return Problem(
            source, result, *self.slides(source.size), source.channels, counts_padding=self.counts_padding
        )

    def method(self, problem: Problem) -> str:
        return self.kind

    def step(self, problem: Problem, blocks: Blocks, sites: Sites, machine: Machine) -> Step:
        plan, operands = (
            conv_plan(problem, blocks, sites, machine),
            Operands(input=sites.input, output=sites.output),
        )
        return Step("conv", plan, operands, blocks.threads, machine.element, algorithm=self.kind)

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        source, result, machine = self.canonical(inputs[0]), self.canonical(output), into.machine(output)
        # Planes are all pooled alike, so a batch of them is one image, whose many channels fill the lanes.
        merged = [view.reshape((1, math.prod(view.shape[:2]), *view.shape[2:])) for view in (source, result)]
        if merged[0] and merged[1]:
            source, result = merged[0], merged[1]
        problem = self.problem(images_of(source), images_of(result))
        blocks = plan_stencil(problem, self.kind, machine)
        into.add(self.step(problem, blocks, Sites(source, None, result), machine))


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
    flags = flag(ceil_mode, "ceil_mode"), flag(count_include_pad, "count_include_pad")
    result: Floats = apply(Pool(is_channels_last(layout), method, *window, *flags), {"x": x}, out)
    return result
