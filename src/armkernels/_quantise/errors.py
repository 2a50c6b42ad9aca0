"""How far results are from a reference, with each range of values in them judged by itself."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._checks.quiet import quiet
from .._graph.reports import in_columns
from .._model.model import Array, printable

_BAND = 16  # a slice this many times smaller than the largest belongs to another part
_CHANCE = 1e-6  # n values are all r times smaller than their like about once in r**n
_RARE = 1 / 16  # scores with a lower mean are one part: a class that no sample shows has nothing to follow
_LONGEST_LIST = 4  # of a part's runs of indices, in print


class Part(NamedTuple):
    """Some slices of a tensor along one axis, or all of it."""

    axis: int = 0
    indices: Array | None = None

    def values(self, tensors: Sequence[Array]) -> Array:
        picked = (x if self.indices is None else x.take(self.indices, self.axis) for x in tensors)
        return np.concatenate([x.ravel() for x in picked], dtype=float)

    def __str__(self) -> str:
        if self.indices is None:
            return ""
        runs = np.split(self.indices, np.flatnonzero(np.diff(self.indices) > 1) + 1)
        texts = [f"{run[0]}:{run[-1] + 1}" for run in runs[:_LONGEST_LIST]]
        return f"[{':, ' * self.axis}{' '.join(texts)}{' ...' * (len(runs) > _LONGEST_LIST)}]"


@quiet
def parts(tensors: Sequence[Array]) -> list[Part]:
    """Those of one output, from its value for each sample. Kinds of value lie along axis 1, or the last."""
    shape = tensors[0].shape
    if not shape or any(x.ndim != len(shape) for x in tensors) or not any(x.size for x in tensors):
        return [Part()]
    axes = sorted({min(1, len(shape) - 1), len(shape) - 1}, key=shape.__getitem__)
    if len(shape) > 3 and shape[axes[0]] == 1:  # one map, whose empty margins are no part
        return [Part()]
    for axis in axes:
        if all(x.shape[axis] == shape[axis] > 1 for x in tensors):
            slices = np.hstack([np.moveaxis(x, axis, 0).reshape(shape[axis], -1) for x in tensors])
            if len(bands := list(_bands(np.nan_to_num(slices.astype(float), posinf=0, neginf=0)))) > 1:
                return [Part(axis, band) for band in sorted(bands, key=min)]
    return [Part()]


def _bands(slices: Array) -> Iterator[Array]:
    sizes = np.sqrt(np.square(slices).mean(1))
    rare = (slices.min(1) >= 0) & (slices.max(1) <= 1) & (slices.mean(1) < _RARE) & (sizes > 0)
    sizes[rare] = sizes[rare].max(initial=0)
    sizes[sizes == 0] = sizes.max()
    ratio, left = max(_BAND, _CHANCE ** (-1 / slices.shape[1])), np.arange(len(sizes))
    while len(left):
        smaller = sizes[left] * ratio < sizes[left].max()
        yield left[~smaller]
        left = left[smaller]


class Error(NamedTuple):
    relative: float  # the differences' RMS, over the reference's standard deviation
    largest: float


@quiet
def error(got: Sequence[Array], wanted: Sequence[Array], part: Part) -> Error:
    if [x.shape for x in got] != [x.shape for x in wanted]:
        return Error(math.inf, math.inf)
    ours, theirs = part.values(got), part.values(wanted)
    differences = np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, np.abs(ours - theirs))
    if not differences.any():
        return Error(0, 0)
    if not np.isfinite(differences).all():
        return Error(math.inf, math.inf)
    finite = theirs[np.isfinite(theirs)]
    spread = max(finite.std(), abs(finite.mean()) / _BAND)  # a constant has no deviation
    return Error(float(np.sqrt(np.square(differences).mean()) / spread), float(differences.max()))


class Reference:
    """The results to follow: for each sample, a list of the named tensors."""

    def __init__(self, names: Sequence[str], results: Sequence[Sequence[Array]]) -> None:
        self._tensors = list(zip(*results, strict=True))
        self._parts = [(i, name, part) for i, name in enumerate(names) for part in parts(self._tensors[i])]

    def errors(self, results: Sequence[Sequence[Array]]) -> list[tuple[str, Error]]:
        """Of each part. `results` may be those of the first samples alone."""
        got = list(zip(*results, strict=True))
        return [
            (f"{printable(name)}{part}", error(got[i], self._tensors[i][: len(results)], part))
            for i, name, part in self._parts
        ]


def worst(errors: Sequence[tuple[str, Error]]) -> float:
    return max(each.relative for _, each in errors)


def table(errors: Sequence[tuple[str, Error]]) -> str:
    rows = [[name, percent(each.relative), f"{each.largest:.3g}"] for name, each in errors]
    return "\n".join(map(str.rstrip, in_columns([["output", "error", "largest difference"], *rows])))


def percent(fraction: float) -> str:
    return f"{100 * fraction:.3g}%" if fraction < 1 else f"{fraction:.0%}"
