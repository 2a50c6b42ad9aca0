"""The operations behind `armkernels.winograd`."""

from collections.abc import Sequence

import numpy as np

from .._checks.arguments import Pair, Sides
from .._checks.arrays import Floats, Shape
from .._planner.geometry import Images, Slide, ceil_div, output_size, slides
from .._planner.variants import Matrix, Variant
from .._program import Operands, Step, View
from .._runtime import threads_for
from .._weights.epilogue import Clamp, Epilogue
from .operation import Lowering, Operation
from .windows import OnImages, image_fields, images_of

_INPUT, _FILTER, _OUTPUT = range(3)  # `enum stage_kind` in C


def _points(variant: Variant, images: Images, outputs: Pair) -> tuple[Images, int]:
    """Where the images' points lie, and the tiles in a row."""
    down, across = (ceil_div(size, variant.tile) for size in outputs)
    return Images.dense(images.samples, images.channels, variant.side**2, down * across, True), across


def _plan(
    kind: int,
    variant: Variant,
    images: Images,
    points: Images,
    tiles_across: int,
    padding: Pair = (0, 0),
    readable: int = 0,
) -> dict[str, object]:
    return {
        "kind": kind,
        "tile": variant.tile,
        "kernel": variant.kernel,
        "top": padding[0],
        "left": padding[1],
        "images": image_fields(images, readable),
        "points": image_fields(points),
        "tiles_across": tiles_across,
    }


def _both_axes(scales: Matrix) -> Floats:
    return np.outer(scales, scales).astype(np.float32)


class InputStage(OnImages):
    name = "transform_input"

    variant: Variant
    padding: Sides | str

    def _slides(self, size: Pair) -> tuple[Slide, Slide]:
        return slides(size, (self.variant.kernel, self.variant.kernel), (1, 1), (1, 1), self.padding)

    def shape(self, *shapes: Shape) -> Shape:
        images = Images.of(shapes[0], self.channels_last)
        points, _ = _points(self.variant, images, output_size(images.size, *self._slides(images.size)))
        return points.shape(len(shapes[0]), True)

    def order(self, inputs: Sequence[View], shape: Shape) -> None:
        return None

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        source, variant = self.canonical(inputs[0]), self.variant
        images = images_of(source)
        y, x = self._slides(images.size)
        points, across = _points(variant, images, output_size(images.size, y, x))
        readable = source.buffer.readable - source.offset
        plan = _plan(_INPUT, variant, images, points, across, (y.before, x.before), readable)
        operands = Operands(
            input=source, point_scales=_both_axes(variant.bt_scales()), output=into.dense_output(output)
        )
        into.add(Step("stage", plan, operands, threads_for(source.nbytes + output.nbytes)))


class FilterStage(Operation):
    name = "transform_filter"

    variant: Variant

    def shape(self, *shapes: Shape) -> Shape:
        return self.variant.side**2, shapes[0][1], shapes[0][0]

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        weight, variant = into.dense_input(inputs[0]), self.variant
        filters, channels, k, _ = weight.shape
        # Each input channel is a sample, whose channels are the filters.
        images = Images(channels, filters, k, k, k * k, channels * k * k, k, 1)
        points = Images(channels, filters, variant.side**2, 1, filters, 1, channels * filters, 0)
        plan = _plan(_FILTER, variant, images, points, 1)
        operands = Operands(
            input=weight,
            point_scales=_both_axes(np.array(variant.g_scales)),
            output=into.dense_output(output),
        )
        into.add(Step("stage", plan, operands, threads_for(weight.nbytes + output.nbytes)))


class OutputStage(OnImages):
    """Its inputs are the product, the bias and, for "prelu", the slopes."""

    name = "transform_output"

    variant: Variant
    size: Pair
    clamp: Clamp
    curve: str

    def shape(self, *shapes: Shape) -> Shape:
        product = shapes[0]
        images = Images.dense(
            product[0] if len(product) == 4 else 1, product[-1], *self.size, self.channels_last
        )
        wanted = _points(self.variant, images, self.size)[0].shape(len(product), True)
        if product != wanted:
            raise ValueError(f"product must have shape {wanted} for output_size {self.size}, got {product}")
        return images.shape(len(product), self.channels_last)

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        product, bias, *slopes = inputs
        result, variant = self.canonical(output), self.variant
        points, across = _points(variant, images_of(result), self.size)
        plan = _plan(_OUTPUT, variant, images_of(result), points, across)
        scales = _both_axes(variant.output_scales())
        operands = Operands(
            input=into.dense_input(product),
            point_scales=scales,
            bias=bias,
            slopes=slopes[0] if slopes else None,
            output=result,
        )
        threads, epilogue = threads_for(product.nbytes + output.nbytes), Epilogue(self.clamp, self.curve)
        into.add(Step("stage", plan, operands, threads, epilogue=epilogue.fields))
