"""What operations on images share: their layouts, and the step of the drivers that slide a window."""

from collections.abc import Sequence
from typing import NamedTuple

from .._checks.arrays import Shape
from .._planner import Blocks, Machine, Problem
from .._planner.geometry import Images
from .._program import Order, Step, View
from .operation import Lowering, Operation


class OnImages(Operation):
    """An operation on 3-D or 4-D images in either layout. Whatever that is, it writes channels last."""

    channels_last: bool

    def channel_axis(self, rank: int) -> int:
        return rank - (1 if self.channels_last else 3)

    def order(self, inputs: Sequence[View], shape: Shape) -> Order | None:
        channel = self.channel_axis(len(shape))
        return *(axis for axis in range(len(shape)) if axis != channel), channel

    def canonical(self, view: View) -> View:
        """As (N, C, H, W)."""
        if len(view.shape) == 3:
            view = View(view.buffer, view.offset, (1, *view.shape), (0, *view.strides))
        return view.transpose((0, 3, 1, 2)) if self.channels_last else view


def images_of(view: View) -> Images:
    """Of an (N, C, H, W) view. A lone channel or column counts as contiguous."""
    (samples, channels, height, width), (sample, channel, row, pixel) = view.shape, view.strides
    channel = channel if channels > 1 else 1
    return Images(
        samples, channels, height, width, sample, channel, row, pixel if width > 1 or channel == 1 else 1
    )


def image_fields(images: Images, readable: int = 0) -> dict[str, int]:
    """`struct images` in C."""
    return dict(zip(images._fields, images, strict=True), readable=readable)


class Sites(NamedTuple):
    """The (N, C, H, W) views that a step reads and writes. Within a chain, some have no memory."""

    input: View | None
    residual: View | None
    output: View | None


def conv_plan(
    problem: Problem,
    blocks: Blocks,
    sites: Sites,
    machine: Machine,
    zero: int = 0,
    filter_size: int = 0,
    panel_width: int = 0,
) -> dict[str, object]:
    source, residual, output = sites
    readable = max(0, source.buffer.readable - source.offset) if source and source.size else 0
    return {
        **blocks.fields(problem),
        "input": image_fields(problem.input, readable),
        "output": image_fields(problem.output),
        "residual": image_fields(images_of(residual) if residual else problem.output),
        "zero": zero,
        "filter_size": filter_size,
        "panel_width": panel_width,
        "float32_input": bool(source and source.dtype.itemsize > machine.size),
        "float32_output": bool(output and output.dtype.itemsize > machine.size),
        "weight_zeros": 0,
        "int32_output": False,
    }


class Sliding(OnImages):
    """A convolution or a pool: what a chain can link."""

    def problem(self, source: Images, result: Images) -> Problem:
        raise NotImplementedError

    def method(self, problem: Problem) -> str:
        """Of `Blocks`, if Winograd is not used."""
        raise NotImplementedError

    def can_link(self, problem: Problem, machine: Machine) -> bool:
        return True

    def step(self, problem: Problem, blocks: Blocks, sites: Sites, machine: Machine) -> Step:
        raise NotImplementedError

    def sites(self, into: Lowering, inputs: Sequence[View], output: View) -> Sites:
        return Sites(self.canonical(inputs[0]), None, self.canonical(output))
