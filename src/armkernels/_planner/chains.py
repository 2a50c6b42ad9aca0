"""Whether and how to run consecutive layers depth first. drivers/chain.c has the mechanism.

A chain saves the traffic of the images between its links. It pays by computing its boxes' edges twice,
by starting each link once for every band, and by the cache that its buffers take.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._core import LINE_BYTES, LITTLE_SLOWNESS, MAX_LINKS, WIDE_IMAGE
from .._sizes import derived, estimate, present
from .blocked import MAX_WINDOW, plan_direct, plan_stencil
from .geometry import Images, Slide, ceil_div, round_up
from .machine import Machine
from .problem import Blocks, Problem
from .tuning import (
    BARRIER,
    BORDER_COPY,
    CHAIN_FITS,
    GEMM_START,
    INTERLEAVE_LINE,
    LINK_START,
    PACK,
    PRIVATE_ROOM,
    STAYS,
    STENCIL_STORE,
    UNEVEN,
)

_COLOURS = 4


class Link(NamedTuple):
    problem: Problem
    method: str  # "direct", or a stencil's


class ChainBlocks(NamedTuple):
    """That part of `struct chain_plan`."""

    rows: int
    columns: int
    band_rows: int
    channels: int


class ChainBlocking(NamedTuple):
    saving: float
    threads: int
    blocks: ChainBlocks
    size: tuple[int, int]  # of the output that the blocks were cut for


def can_follow(problem: Problem) -> bool:
    """Whether a layer can read from a chain's buffer: `can_follow` in drivers/chain.c."""
    return problem.border == "constant" and all(
        0 <= slide.before < slide.span
        and slide.stride <= slide.span
        and (outputs - 1) * slide.stride - slide.before < size
        for slide, size, outputs in zip(
            (problem.y, problem.x), problem.input.size, problem.output.size, strict=True
        )
    )


def _reaches(slides: Sequence[Slide], outputs: int) -> list[int]:
    """Along one axis, what each link must write so that the last can write `outputs`; and first, read."""
    counts = [outputs]
    for slide in reversed(slides):
        counts.append((counts[-1] - 1) * slide.stride + slide.span)
    return counts[::-1]


class _Model:
    def __init__(self, links: Sequence[Link], machine: Machine) -> None:
        problems = [link.problem for link in links]
        self.links, self.out = links, problems[-1].output
        self.down, self.across = [p.y for p in problems], [p.x for p in problems]
        self.images = [problems[0].input, *(p.output for p in problems)]
        depths = [p.y.kernel * p.x.kernel * p.input.channels // p.groups for p in problems]
        self.weights = [p.output.channels * d * machine.size for p, d in zip(problems, depths, strict=True)]
        self.work = [  # of each link, for the whole image
            p.pixels
            * machine.vectors(p.output.channels)
            * (d * machine.depth_cost + GEMM_START if method == "direct" else d + STENCIL_STORE)
            for (p, method), d in zip(links, depths, strict=True)
        ]
        self.machine = machine = machine.for_work(2 * sum(self.work))
        ends = sum(math.prod(image[:4]) for image in (self.images[0], self.out)) * machine.size
        self.streamed = (ends + sum(self.weights)) * machine.sharers / machine.big_threads  # past one cache
        self.fetched = -math.expm1(-self.streamed / machine.cache)  # of what another box has had

    def gain(self) -> float:
        """What the links would lose if they ran apart."""
        machine, gain = self.machine, 0.0
        for (problem, method), image in zip(self.links[1:], self.images[1:], strict=False):
            size = math.prod(image[:4]) * machine.size
            caches = machine.cache * machine.big_threads / machine.sharers
            lost = max(size - STAYS * caches, -size * math.expm1(-sum(self.weights) / caches))
            gain += machine.memory_cost(0, 2 * lost)  # written out, and read back
            gain += BARRIER * (machine.threads > 1)
            if method != "direct" and problem.y.before:
                copied_vectors = size / machine.size / machine.elements * min(1, WIDE_IMAGE / image.width)
                gain += BORDER_COPY * copied_vectors / machine.big_threads
        return gain

    def cuts(self) -> Iterator[tuple[int, int, int]]:
        """Boxes to try, as rows, columns and channels."""
        out, threads = self.out, self.machine.big_threads
        for across in 1, 2, 3, 4, 8:
            for each in (1, 2) if threads > 1 else (1,):
                down = max(1, each * threads // math.gcd(threads, across * out.samples))
                yield ceil_div(out.height, down), ceil_div(out.width, across), 0
        if self.machine.threads > threads:  # enough for the little cores to take some
            boxes = LITTLE_SLOWNESS * threads + self.machine.threads - threads
            for across in 1, 2, 4:
                yield ceil_div(out.height, ceil_div(boxes, across)), ceil_div(out.width, across), 0
        first, *rest = self.links
        if all(link.method != "direct" for link in rest) and (
            first.problem.groups == 1 or first.method != "direct"
        ):
            unit = self.machine.least_cut
            for channels in unit, 2 * unit:
                for down in (1, 2) if channels < out.channels else ():
                    yield ceil_div(out.height, down), out.width, channels

    def cost(self, rows: int, columns: int, channels: int) -> tuple[float, ChainBlocks]:
        """Beyond that of the links' own work, evenly shared."""
        machine, out, images = self.machine, self.out, self.images
        share = channels / out.channels if channels else 1
        heights, widths = _reaches(self.down, rows), _reaches(self.across, columns)
        steps = [math.prod(slide.stride for slide in self.down[i:]) for i in range(len(images))]
        row_bytes = [
            w * image.channels * machine.size * share for w, image in zip(widths, images, strict=True)
        ]
        row_bytes[0] /= share if self.links[0].method == "direct" else 1

        # The tallest band whose rows fit beside the weights.
        weights = sum(self.weights) * (min(1, share * machine.sharers))
        room = min(PRIVATE_ROOM, (CHAIN_FITS * machine.cache - weights) / machine.sharers)
        least = sum(count * size for count, size in zip(_reaches(self.down, 1), row_bytes, strict=True))
        growth = sum(step * size for step, size in zip(steps, row_bytes, strict=True))
        if least > room:
            return math.inf, ChainBlocks(rows, columns, 1, channels)
        boxes = out.samples * ceil_div(out.height, rows) * ceil_div(out.width, columns) * math.ceil(1 / share)
        turns = machine.turns(boxes) + UNEVEN * (machine.threads > 1)

        box, band = 0.0, sum(LINK_START + share * n / LINE_BYTES * machine.line_cost for n in self.weights)
        for i, (work, image) in enumerate(zip(self.work, images[1:], strict=True), 1):
            pixels = min(heights[i], image.height) * min(widths[i], image.width)
            box += work * share * pixels / (image.samples * image.height * image.width)
            kept = heights[i] - rows * steps[i]  # rows that move to the top of the buffer after each band
            band += max(kept, 0) * row_bytes[i] / machine.size / machine.elements * PACK
        is_planar = images[0].channels <= _COLOURS  # as a network's own input mostly is
        if channels:  # each block of channels reads the input again
            box += (
                heights[0] * row_bytes[0] / LINE_BYTES * (INTERLEAVE_LINE if is_planar else machine.line_cost)
            )
        # Neighbouring boxes both fetch the pixels and the lines at their edges.
        row = row_bytes[0] + LINE_BYTES * (images[0].channels if is_planar else 1)
        edges = boxes / math.ceil(1 / share) * heights[0] * row - math.prod(images[0][:4]) * machine.size

        # What streams past displaces its share of the buffers, which go out and come back. So bands cost
        # by their height as well as by their number, and the best are those where the two are equal.
        per_byte = machine.memory_cost(0, machine.sharers * (1 / 2 + 2 * self.streamed / machine.cache))
        per_row = per_byte * sum(step * size for step, size in zip(steps[1:-1], row_bytes[1:-1], strict=True))
        bands = max(
            ceil_div(rows, 1 + int((room - least) / growth)), round(math.sqrt(per_row * rows / band / turns))
        )
        band_rows = ceil_div(rows, bands)
        buffers = zip(_reaches(self.down, band_rows)[1:-1], row_bytes[1:-1], strict=True)
        cost = (box + band * ceil_div(rows, band_rows)) * turns - sum(self.work) / machine.big_threads
        cost += machine.memory_cost(0, max(0, edges) * self.fetched) + per_byte * sum(
            count * size for count, size in buffers
        )
        return cost, ChainBlocks(rows, columns, band_rows, channels)


@functools.lru_cache(maxsize=256)
def plan_chain(links: tuple[Link, ...], machine: Machine) -> ChainBlocking | None:
    """None unless it is faster than the links apart."""
    model = _Model(links, machine)
    gain = model.gain()
    if gain <= len(links) * BARRIER:
        return None
    cost, blocks = min(model.cost(*cut) for cut in set(model.cuts()))
    return ChainBlocking(gain - cost, model.machine.threads, blocks, model.out.size) if cost < gain else None


def split_into_chains(links: Sequence[Link], machine: Machine) -> list[tuple[int, int, ChainBlocking]]:
    """The ranges of consecutive layers that together save the most."""
    estimate(links[0].problem.pixels)
    links = present(links)
    best: list[tuple[float, list[tuple[int, int, ChainBlocking]]]] = [(0, [])]  # for each prefix
    for end in range(1, len(links) + 1):
        best.append(best[-1])
        for start in range(end - 2, max(-1, end - MAX_LINKS - 1), -1):
            plan = plan_chain(tuple(links[start:end]), machine)
            if plan is None and end - start > 2:
                break
            if plan and best[start][0] + plan.saving > best[end][0]:
                best[end] = best[start][0] + plan.saving, [*best[start][1], (start, end, plan)]
    return best[-1][1]


def _recut(links: Sequence[Link], plan: ChainBlocking, machine: Machine) -> ChainBlocking:
    """For another size: as many boxes, or more across if their rows would no longer fit."""
    model = _Model(links, machine)
    (height, width), (down, across) = model.out.size, map(ceil_div, plan.size, plan.blocks[:2])
    while True:
        columns = min(ceil_div(width, across), MAX_WINDOW)
        cost, blocks = model.cost(ceil_div(height, down), columns, plan.blocks.channels)
        if cost < math.inf or columns <= WIDE_IMAGE:
            return ChainBlocking(0, model.machine.threads, blocks, (height, width))
        across *= 2


@derived
def fit_chain(
    links: tuple[Link, ...], plan: ChainBlocking, machine: Machine
) -> tuple[ChainBlocking, list[Blocks]]:
    """The chain for the links' own size, and each link's blocks."""
    if plan.size != links[-1].problem.output.size:
        plan = _recut(links, plan, machine)
    return plan._replace(saving=0), _block_links(links, plan.blocks, machine)


def _block_links(links: Sequence[Link], chain: ChainBlocks, machine: Machine) -> list[Blocks]:
    """Each link's own blocks, for one thread and one band."""
    alone = machine._replace(threads=1, cache=min(machine.cache_per_thread, PRIVATE_ROOM))
    heights = _reaches([link.problem.y for link in links], chain.band_rows)
    widths = _reaches([link.problem.x for link in links], chain.columns)
    plans = []
    for i, (problem, method) in enumerate(links):
        filters = min(chain.channels or problem.output.channels, problem.output.channels)
        inputs = problem.input.channels if method == "direct" else filters
        size = min(heights[i + 1], problem.output.height), min(widths[i + 1], problem.output.width)
        band = problem._replace(
            input=Images.dense(1, inputs, heights[i], widths[i], True),
            output=Images.dense(1, filters, *size, True),
            groups=problem.groups if method == "direct" else filters,
            interleaved_only=True,
        )
        blocks = plan_direct(band, alone) if method == "direct" else plan_stencil(band, method, alone)
        plans.append(
            blocks
            if method == "direct"
            else blocks._replace(block_channels=round_up(blocks.block_channels, machine.elements))
        )
    return plans
