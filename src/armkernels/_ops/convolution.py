"""Convolution, as the compiler's operation. conv.py has the public layer."""

from collections.abc import Sequence

from .._checks.arguments import Pair, Sides
from .._checks.arrays import Shape
from .._planner import Blocks, Machine, Problem
from .._planner.geometry import Images, Slide, output_size, slides
from .._planner.winograd import winograd_tiles
from .._program import Step, View
from .filtering import Filtering, filter_step, splits_by_multiplier
from .operation import Lowering
from .regions import lower_unpadded
from .windows import Sites, Sliding, images_of


class Convolution(Filtering, Sliding):
    name = "conv2d"

    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Sides | str = ((0, 0), (0, 0))
    border: str = "constant"
    algorithm: str = "auto"

    def slides(self, size: Pair) -> tuple[Slide, Slide]:
        _, _, height, width = self.filters.weight.shape
        return slides(size, (height, width), self.stride, self.dilation, self.padding)

    def shape(self, *shapes: Shape) -> Shape:
        x = shapes[0]
        source = input_images(x, self.filters.weight.shape[1] * self.filters.groups, self.channels_last)
        if self.border != "constant":
            source.require_pixels(f"padding_mode {self.border!r}")
        size = output_size(source.size, *self.slides(source.size))
        result = Images.dense(source.samples, self.filters.count, *size, self.channels_last)
        return self.check_residual(result.shape(len(x), self.channels_last), *shapes[1:])

    def problem(self, source: Images, result: Images) -> Problem:
        return Problem(source, result, *self.slides(source.size), self.filters.groups, self.border)

    def method(self, problem: Problem) -> str:
        return (
            "depthwise" if problem.input.channels == problem.output.channels == problem.groups else "direct"
        )

    def can_link(self, problem: Problem, machine: Machine) -> bool:
        """Bands are too low for Winograd, which beats a chain unless the channels are very few."""
        winograd = self.algorithm != "direct" and winograd_tiles(
            problem.y, problem.x, problem.groups, machine
        )
        few = self.algorithm == "auto" and problem.input.channels <= 4
        return not splits_by_multiplier(self.filters) and (not winograd or few) and max(self.dilation) <= 4

    def step(self, problem: Problem, blocks: Blocks, sites: Sites, machine: Machine) -> Step:
        return filter_step(self.filters, self.epilogue, problem, blocks, sites, machine)

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        sites = self.sites(into, inputs, output)
        assert sites.input and sites.output
        problem = self.problem(images_of(sites.input), images_of(sites.output))
        lower_unpadded(into, self.filters, self.epilogue, problem, sites, self.algorithm)


def input_images(shape: Shape, channels: int, channels_last: bool) -> Images:
    images = Images.of(shape, channels_last)
    if images.channels != channels:
        layout = "NHWC" if channels_last else "NCHW"
        raise ValueError(
            f"x must have the {channels} channels that weight and groups imply, "
            f"got {images.channels}: shape {shape} in layout {layout}"
        )
    return images
