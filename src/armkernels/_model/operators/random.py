"""Random numbers"""

import functools
import itertools
import os
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from ..._graph import lifted
from ..model import DTYPES, Array, check_size, working_dtype
from .shapes import ElementType
from .steps import numpy_step
from .table import Ints, Tensor, operator

FloatType: TypeAlias = Literal[1, 10, 11]


@functools.lru_cache(1)
def _unseeded(process: int) -> "np.random.Generator":
    """Making one takes as long as thousands of draws. It has a lock, so threads may share it."""
    return np.random.default_rng()


class Stream:
    """A node's draws. Forked children share no generator, and nor do the draws that have a seed."""

    def __init__(self) -> None:
        self._draws, self._process = itertools.count(), os.getpid()

    def generator(self, seed: float | None) -> "np.random.Generator":
        if seed is None:
            return _unseeded(os.getpid())
        child = 0 if os.getpid() == self._process else os.getpid()
        return np.random.default_rng([int(np.float32(seed).view(np.uint32)), next(self._draws), child])


def _dtype(x: Tensor, number: int | None) -> np.dtype[Any]:
    return working_dtype(x.dtype if number is None else DTYPES[number])


def _blank(shape: Ints) -> Array:
    return np.broadcast_to(np.float32(0), check_size(shape))


def _floats_like(x: Tensor, dtype: np.dtype[Any], draw: Callable[[Array], Tensor]) -> Tensor:
    if dtype.kind != "f":
        raise TypeError(f"it draws floats, so it needs a dtype for an input of {x.dtype}")
    return numpy_step(lambda x: np.asarray(draw(x), dtype), lifted(x), shape=x.shape, dtype=dtype)


@operator("RandomNormalLike", folds=False, draws=True)
def random_normal_like(
    x: Tensor,
    *,
    dtype: FloatType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    state: Stream,
) -> Tensor:
    kind = _dtype(x, dtype)
    return _floats_like(
        x, kind, lambda x: state.generator(seed).standard_normal(x.shape, kind) * scale + mean
    )


@operator("RandomUniformLike", folds=False, draws=True)
def random_uniform_like(
    x: Tensor,
    *,
    dtype: FloatType | None = None,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
    state: Stream,
) -> Tensor:
    kind = _dtype(x, dtype)
    return _floats_like(x, kind, lambda x: state.generator(seed).random(x.shape, kind) * (high - low) + low)


@operator("RandomNormal", folds=False, draws=True)
def random_normal(
    *,
    shape: Ints,
    dtype: FloatType = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    state: Stream,
) -> Tensor:
    return random_normal_like(_blank(shape), dtype=dtype, mean=mean, scale=scale, seed=seed, state=state)


@operator("RandomUniform", folds=False, draws=True)
def random_uniform(
    *,
    shape: Ints,
    dtype: FloatType = 1,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
    state: Stream,
) -> Tensor:
    return random_uniform_like(_blank(shape), dtype=dtype, high=high, low=low, seed=seed, state=state)


@operator("Bernoulli", folds=False, draws=True)
def bernoulli(
    x: Tensor, *, dtype: ElementType | None = None, seed: float | None = None, state: Stream
) -> Tensor:
    kind = _dtype(x, dtype)

    def draw(chances: Array) -> Array:
        return np.asarray(state.generator(seed).random(chances.shape) < chances, kind)

    return numpy_step(draw, lifted(x), shape=x.shape, dtype=kind)


@operator("Multinomial", folds=False, draws=True)
def multinomial(
    x: Tensor, *, dtype: Literal[6, 7] = 6, sample_size: int = 1, seed: float | None = None, state: Stream
) -> Tensor:
    if x.ndim != 2 or x.shape[1] == 0:
        raise ValueError("its input must be (batch, classes), with at least one class")

    def draw(logits: Array) -> Tensor:
        totals = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1, dtype=np.float64)
        points = state.generator(seed).random((len(logits), sample_size)) * totals[:, -1:]
        classes = [
            np.searchsorted(row[:-1], at, side="right") for row, at in zip(totals, points, strict=True)
        ]
        return np.array(classes, DTYPES[dtype]).reshape(points.shape)

    return numpy_step(draw, lifted(x), shape=check_size((x.shape[0], sample_size)), dtype=DTYPES[dtype])
