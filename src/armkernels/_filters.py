"""A set of filters, the packed forms that it keeps, and the steps that run it."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

from . import _core, _packing
from ._activations import Activation, padded_bias
from ._arrays import Floats
from ._geometry import Images, Slide
from ._planner import Machine, Problem, pixels_suit_lanes, plan_convolution, plan_matmul

_KEPT_FORMS = 5  # what a detector's head needs, on a pyramid from 80x80 down to 3x3
_SMALL_MULTIPLIER = 4  # with fewer filters than this for each channel, a GEMM's lanes stand empty


class Filters:
    """Weights of shape (K, C / groups, kh, kw), with their epilogue. Packed when first used."""

    def __init__(self, weight: Floats, bias: Floats | None, groups: int, activation: Activation) -> None:
        self.weight, self.groups, self.activation = weight, groups, activation
        self.bias = padded_bias(bias, len(weight))
        self._forms: dict[Hashable, Floats] = {}
        multiplier = len(weight) // groups
        split = groups > 1 and weight.shape[1] == 1 and 1 < multiplier < _SMALL_MULTIPLIER
        self._depthwise_parts = [self._every(i, multiplier) for i in range(multiplier)] if split else []

    def _every(self, first: int, step: int) -> "Filters":
        slopes = self.activation.slopes
        activation = self.activation._replace(slopes=None if slopes is None else slopes[first::step].copy())
        return Filters(
            self.weight[first::step], self.bias[first : len(self.weight) : step], self.groups, activation
        )

    def packed(self, form: Hashable, pack: Callable[[], Floats]) -> Floats:
        # No lock, which a fork could inherit held: threads that race pack twice, and agree.
        weights = self._forms.get(form)
        if weights is None:
            weights = pack()
            self._forms = dict([*self._forms.items(), (form, weights)][-_KEPT_FORMS:])
        return weights

    def steps(self, problem: Problem, algorithm: str, machine: Machine) -> list["Step"]:
        if not self._depthwise_parts:
            return [self._step(problem, algorithm, machine)]
        out = problem.output
        every = out._replace(
            channels=self.groups, channel_stride=out.channel_stride * len(self._depthwise_parts)
        )
        return [
            part._step(
                problem._replace(output=every._replace(offset=out.offset + i * out.channel_stride)),
                algorithm,
                machine,
            )
            for i, part in enumerate(self._depthwise_parts)
        ]

    def _step(self, problem: Problem, algorithm: str, machine: Machine) -> "Step":
        weight = self.weight
        if _is_pointwise(problem):
            source, out = problem.input, problem.output
            if source.interleaved and out.interleaved:
                problem = _as_one_row(problem)
            elif out == Images.dense(*out[:4], False) and pixels_suit_lanes(problem, machine):
                batch = [(out.samples, 0, source.sample_stride)]
                product = plan_matmul(
                    len(weight), _packing.row_stride(source.channels), _sampled(problem), batch, machine
                )
                return Step(product, self, "direct", "rows", partial(_packing.pack_rows, weight))

        blocks = plan_convolution(problem, algorithm, machine)
        plan = blocks.compile(problem)
        if blocks.method == "winograd":
            pack = partial(
                _packing.pack_winograd, weight, blocks.tile, None if blocks.expand_weights else plan
            )
            return Step(plan, self, f"winograd{blocks.tile}", (blocks.tile, blocks.expand_weights), pack)
        if blocks.method == "depthwise":
            pack = partial(_packing.pack_depthwise, weight, blocks.planar)
            return Step(plan, self, "direct", "planes" if blocks.planar else "channels", pack)
        return Step(
            plan,
            self,
            "direct",
            "panels",
            partial(_packing.pack_direct, weight, self.groups, blocks.pass_channels),
        )


class Step(NamedTuple):
    """One call into C. It names its packed form rather than holding it, so that forms stay bounded."""

    plan: _core.ConvPlan | _core.MatmulPlan
    filters: Filters
    algorithm: str
    form: Hashable
    pack: Callable[[], Floats]


def _is_pointwise(problem: Problem) -> bool:
    """Whether it is a 1x1 convolution that mixes all channels, and starts and stays in the image."""
    return problem.groups == 1 and all(
        slide.kernel == 1 and slide.before == 0 and (outputs - 1) * slide.stride < size
        for slide, size, outputs in zip(
            (problem.y, problem.x), problem.input.size, problem.output.size, strict=True
        )
    )


def _as_one_row(problem: Problem) -> Problem:
    """Lets blocks run across rows and samples, if both sides are dense and nothing is skipped."""
    source, out = problem.input, problem.output
    if source.size != out.size or not (source.is_pixel_list and out.is_pixel_list):
        return problem
    source, out = (Images.dense(1, images.channels, 1, problem.pixels, True) for images in (source, out))
    return Problem(source, out, Slide(1), Slide(1))


def _sampled(problem: Problem) -> Images:
    """The pixels of one sample that a pointwise convolution reads."""
    source, (height, width) = problem.input, problem.output.size
    if source.size == (height, width):
        return source._replace(samples=1, height=1, width=height * width)
    return source._replace(
        samples=1,
        height=height,
        width=width,
        row_stride=source.row_stride * min(problem.y.stride, source.height),
        pixel_stride=source.pixel_stride * min(problem.x.stride, source.width),
    )
