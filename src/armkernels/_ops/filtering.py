"""What convolutions and linear layers share: filters with an epilogue, and the steps that apply them."""

from collections.abc import Callable, Sequence

import numpy as np

from .._checks.arrays import Array, Shape
from .._planner import (
    Blocks,
    Machine,
    Problem,
    pixels_suit_lanes,
    plan_convolution,
    plan_matmul,
    this_machine,
)
from .._planner.geometry import Images, Slide, round_up
from .._program import Loop, Operands, Packed, Step, View, loop_fields
from .._weights import packing
from .._weights.epilogue import Epilogue
from .._weights.filters import Filters
from .operation import Lowering
from .windows import OnImages, Sites, conv_plan, image_fields, images_of

_SMALL_MULTIPLIER = 4  # with fewer filters than this for each channel, a GEMM's lanes stand empty


class Filtering(OnImages, eq=False):
    """Its inputs are `x` and, optionally, a residual. The compiler fuses its neighbours into it."""

    filters: Filters
    epilogue: Epilogue

    def check_residual(self, shape: Shape, residual: Shape | None = None) -> Shape:
        if residual not in (None, shape):
            raise ValueError(f"residual must have the result's shape, {shape}, got {residual}")
        return shape

    def sites(self, into: Lowering, inputs: Sequence[View], output: View) -> Sites:
        residual = inputs[1] if len(inputs) > 1 else None
        if residual and self.epilogue.residual_is_late:
            channel = self.channel_axis(len(output.shape))
            if residual.strides[channel] != 1 and residual.shape[channel] > 1:
                residual = into.dense_input(residual, self.order(inputs, output.shape))
        return Sites(self.canonical(inputs[0]), residual and self.canonical(residual), self.canonical(output))


def splits_by_multiplier(filters: Filters) -> bool:
    return (
        filters.groups > 1
        and filters.weight.shape[1] == 1
        and 1 < filters.count // filters.groups < _SMALL_MULTIPLIER
    )


def lower_filters(
    into: Lowering, filters: Filters, epilogue: Epilogue, problem: Problem, sites: Sites, algorithm: str
) -> None:
    source, residual, output = sites
    assert source and output
    if splits_by_multiplier(filters) and not epilogue.residual_is_late:
        multiplier = filters.count // filters.groups
        for i in range(multiplier):
            every, part = slice(i, None, multiplier), output.slice(1, i, filters.groups, multiplier)
            its_sites = Sites(source, residual and residual.slice(1, i, filters.groups, multiplier), part)
            its_problem = problem._replace(output=images_of(part))
            lower_filters(
                into,
                filters.of_channels(every),
                epilogue.of_channels(every),
                its_problem,
                its_sites,
                algorithm,
            )
        return
    machine = this_machine(into.threads, output.dtype if filters.dtype is None else filters.dtype)
    problem = problem._replace(interleaved_only=epilogue.residual_is_late)
    if _is_pointwise(problem):
        if problem.input.interleaved and problem.output.interleaved:
            problem, sites = _as_one_row(problem, sites)
        elif _suits_product(problem, sites, machine):
            into.add(_product_step(filters, epilogue, problem, sites, machine))
            return
    blocks = plan_convolution(problem, algorithm, machine)
    into.add(filter_step(filters, epilogue, problem, blocks, sites, machine))


def filter_step(
    filters: Filters, epilogue: Epilogue, problem: Problem, blocks: Blocks, sites: Sites, machine: Machine
) -> Step:
    weights, filter_size, width = _packed(filters, blocks, machine)
    dtype = np.dtype(machine.element)
    bias = filters.padded_bias(machine.elements, dtype)
    algorithm = f"winograd{blocks.tile}" if blocks.tile else blocks.method
    plan = conv_plan(problem, blocks, sites, machine, filters.zero, filter_size, width)
    if machine.element == "int8":
        zeros, has_lowest = filters.measured(_byte_facts)
        epilogue = epilogue._replace(has_lowest=has_lowest)
        if zeros is not None:
            plan["weight_zeros"] = len(bias)
            bias = np.append(bias, packing.with_zeros(zeros, 0, machine.elements))
    operands = Operands(**sites._asdict(), weights=weights, bias=bias, **epilogue.operands(dtype))
    return Step("conv", plan, operands, blocks.threads, machine.element, epilogue.fields, algorithm)


def _byte_facts(steps: Array) -> tuple[Array | None, bool]:
    """The zero points of integer filters as they are packed, and whether one of the bytes is -128."""
    values, zeros = packing.as_bytes(steps)
    return zeros, bool(values.min() == -128)


def needs_nine_bits(filters: Filters) -> bool:
    return filters.measured(_byte_facts)[0] is not None


def _packed(filters: Filters, blocks: Blocks, machine: Machine) -> tuple[Packed, int, int]:
    """The weights in their driver's order, the elements of each filter there, and the filters in a panel."""
    count, inputs, height, width = filters.weight.shape
    groups = 1
    pack: Callable[..., Array]
    form: tuple[int, ...]
    if blocks.method == "winograd":
        points = 0 if blocks.expand_weights else (height + blocks.tile - 1) ** 2
        size, panel = (points + height * width) * inputs, machine.point_panel
        pack, form = packing.pack_winograd, (panel, blocks.tile, blocks.expand_weights)
    elif blocks.method == "depthwise":
        per_tap = machine.elements if blocks.planar else 1 + (machine.size == 1 and needs_nine_bits(filters))
        size, panel = height * width * per_tap, 1 if blocks.planar else machine.elements
        pack, form = packing.pack_depthwise, (machine.elements, blocks.planar)
    else:
        groups = filters.groups
        size, panel = (
            height * width * round_up(inputs, machine.depth_unit),
            packing.panel_width(count // groups, machine),
        )
        pack, form = packing.pack_direct, (groups, panel, blocks.pass_channels, machine.depth_unit)
    nbytes = groups * round_up(count // groups, panel) * size * machine.size
    return filters.packed(nbytes, pack, machine.element, *form), size, panel


def _is_pointwise(problem: Problem) -> bool:
    """Whether it is a 1x1 convolution that mixes all channels, and starts and stays in the image."""
    return problem.groups == 1 and all(
        slide.kernel == 1 and slide.before == 0 and (outputs - 1) * slide.stride < size
        for slide, size, outputs in zip(
            (problem.y, problem.x), problem.input.size, problem.output.size, strict=True
        )
    )


def _as_one_row(problem: Problem, sites: Sites) -> tuple[Problem, Sites]:
    """Lets blocks run across rows and samples, if all pixels are evenly spaced and none is skipped."""
    source, result = problem.input.as_one_row(), problem.output.as_one_row()
    residual = sites.residual and images_of(sites.residual).as_one_row()
    if (
        problem.input.size != problem.output.size
        or not (source and result)
        or (sites.residual and not residual)
    ):
        return problem, sites
    if sites.residual and residual:
        sites = sites._replace(residual=sites.residual._replace(shape=residual[:4], strides=residual[4:]))
    return problem._replace(input=source, output=result, y=Slide(1), x=Slide(1), border="constant"), sites


def _suits_product(problem: Problem, sites: Sites, machine: Machine) -> bool:
    dense = all(view.is_dense() for view in sites[1:] if view)
    return (
        dense
        and machine.element != "int8"
        and all(view.dtype.name == machine.element for view in sites if view)
        and problem.input.channel_stride > problem.input.pixel_stride
        and pixels_suit_lanes(problem, machine)
    )


def _product_step(
    filters: Filters, epilogue: Epilogue, problem: Problem, sites: Sites, machine: Machine
) -> Step:
    """A 1x1 convolution of planes, with the weights on the left and the pixels in the lanes."""
    source, samples = _sampled(problem), problem.input.samples
    blocks, threads = plan_matmul(samples, filters.count, source, machine)
    stride, dtype = packing.row_stride(source.channels, machine), np.dtype(machine.element)
    weights = filters.packed(
        filters.count * stride * machine.size, packing.pack_rows, machine.element, stride
    )
    plan = {
        "rows": filters.count,
        "a_stride": stride,
        "b": image_fields(source),
        **blocks._asdict(),
        "biased": True,
        "batch": loop_fields([Loop(samples, (0, problem.input.sample_stride))]),
    }
    bias = filters.padded_bias(0, dtype)
    operands = Operands(
        a=weights,
        b=sites.input,
        bias=bias,
        residual=sites.residual,
        output=sites.output,
        **epilogue.operands(dtype),
    )
    return Step("matmul", plan, operands, threads, machine.element, epilogue.fields, "direct")


def _sampled(problem: Problem) -> Images:
    """The pixels of one sample that a pointwise convolution reads."""
    source, (height, width) = problem.input, problem.output.size
    sampled = source._replace(
        samples=1,
        height=height,
        width=width,
        row_stride=source.row_stride * min(problem.y.stride, source.height),
        pixel_stride=source.pixel_stride * min(problem.x.stride, source.width),
    )
    return sampled.as_one_row() or sampled
