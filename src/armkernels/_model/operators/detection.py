"""Selections, as in the tails of detectors"""

import math

import numpy as np

from ..._ops.operation import apply
from ..._ops.select import LARGEST, SMALLEST, Select
from ..model import Array
from .common import axis_of, cast, one_int, single
from .steps import numpy_step
from .table import Flag, Known, Tensor, operator

_LONG_ROW = 1024  # from here, a partition and a short sort beat a whole sort even a row at a time


@operator("TopK", results=2)
def top_k(x: Tensor, k: Known, *, axis: int = -1, largest: Flag = 1, sorted: Flag = 1) -> Tensor:
    axis, count = axis_of(axis, x.ndim), one_int(k)
    if not 0 <= count <= x.shape[axis]:
        raise ValueError(f"it can't take {count} of {x.shape[axis]} elements")

    def rank(x: Array, count: int) -> Array:
        keys = np.moveaxis(x, axis, -1)
        rows = keys.reshape(math.prod(keys.shape[:-1]), keys.shape[-1])
        return np.moveaxis(best_of(rows, count, largest).reshape(*keys.shape[:-1], count), -1, axis)

    shape = *x.shape[:axis], count, *x.shape[axis + 1 :]
    if x.dtype == np.float32:
        best = apply(Select(count, LARGEST if largest else SMALLEST), {"x": np.moveaxis(x, axis, -1)})
        indices = np.moveaxis(best, -1, axis)
    else:
        indices = numpy_step(rank, x, count, shape=shape, dtype=np.int64)
    values = numpy_step(lambda x, i: np.take_along_axis(x, cast(i, np.intp), axis), x, indices, shape=shape)
    return values, indices


def _ranking(values: Array, largest: int) -> Tensor:
    """Indices along the last axis, best first. NaN is the largest value, and of equals the earlier wins."""
    if not largest:
        return np.argsort(values, kind="stable")
    return values.shape[-1] - 1 - np.argsort(values[..., ::-1], kind="stable")[..., ::-1]


def best_of(rows: Array, count: int, largest: int) -> Array:
    """The first `count` of each row's ranking."""
    if rows.shape[1] < _LONG_ROW or not count:
        return np.asarray(_ranking(rows, largest)[:, :count], np.int64)
    found = np.empty((len(rows), count), np.int64)
    last, is_worse = (-count, np.less) if largest else (count - 1, np.greater)
    for row, indices in zip(rows, found, strict=True):
        candidates = np.flatnonzero(~is_worse(row, np.partition(row, last)[last]))
        indices[:] = candidates[_ranking(row[candidates], largest)[:count]]
    return found


@operator("NonZero", eager=True)
def non_zero(x: Tensor) -> Tensor:
    return np.array(x.nonzero(), np.int64) if x.ndim else np.empty((0, int(x != 0)), np.int64)


@operator("Compress", eager=True)
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    if axis is None:
        x, axis = x.reshape((x.size,)), 0
    return np.take(x, np.flatnonzero(condition), axis=axis_of(axis, x.ndim))


@operator("NonMaxSuppression", eager=True)
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    max_output_boxes_per_class: Tensor = None,
    iou_threshold: Tensor = None,
    score_threshold: Tensor = None,
    *,
    center_point_box: Flag = 0,
) -> Tensor:
    if scores.ndim != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        raise ValueError("it needs boxes of (batch, boxes, 4) and scores of (batch, classes, boxes)")
    most = 0 if max_output_boxes_per_class is None else one_int(max_output_boxes_per_class)
    thresholds = [0.0 if iou_threshold is None else single(iou_threshold).item()]
    thresholds += [] if score_threshold is None else [single(score_threshold).item()]
    first, second = np.split(cast(boxes, np.float32).transpose(2, 0, 1).copy(), 2)  # long rows, for NumPy
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    corners = np.concatenate([np.minimum(first, second), np.maximum(first, second)])  # of either diagonal
    inputs = {
        "scores": cast(scores, np.float32),
        "boxes": corners.transpose(1, 2, 0),
        "thresholds": np.array(thresholds, np.float32),
    }
    kept = apply(Select(max(0, min(most, scores.shape[2]))), inputs)
    places = (kept >= 0).nonzero()
    return np.stack([*places[:2], kept[places]], axis=1)
