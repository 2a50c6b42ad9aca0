"""Non-maximum suppression."""

import functools

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks.arguments import show
from .._checks.arrays import FLOAT32, Array, Symbol, real, reals
from .._checks.quiet import quiet
from .._program import Operands, Program, Step, View
from .select import AS_GIVEN

_BOOL, _INT64 = np.dtype(np.bool_), np.dtype(np.int64)


@functools.lru_cache(64)
def _program(room: int, threshold: float) -> Program:
    """Its arrays are the boxes, whether each starts a class, and the places of those kept."""
    boxes = View.new((room, 4), FLOAT32, array=1)
    starts, kept = View.new((room,), _BOOL, array=2), View.new((room,), _INT64, array=3)
    operands = Operands(
        boxes=boxes, thresholds=np.array([threshold], FLOAT32), starts_class=starts, output=kept
    )
    plan = {
        "rows": 1,
        "length": room,
        "most": room,
        "order": AS_GIVEN,
        "rows_per_sample": 1,
        "has_floor": False,
    }
    return Program([Step("select", plan, operands)], 4, 1)


@quiet
def _survivors(boxes: Array, order: Array, classes: Array | None, threshold: float) -> Array:
    """The places in `order` of the boxes kept. That has each class together, and its best box first."""
    # The count changes with every frame, so empty boxes round it up to one that has a program.
    count = len(order)
    room = max(64, 1 << count.bit_length())
    ordered, starts, kept = np.zeros((room, 4), FLOAT32), np.zeros(room, _BOOL), np.empty(room, _INT64)
    ordered[:count] = boxes.take(order, 0)
    if classes is not None:
        labels = classes[order]
        starts[1:count] = labels[1:] != labels[:-1]
    _program(room, threshold).run(None, ordered, starts, kept)
    return kept[: kept.argmax() - (room - 1 - count)]  # the empty boxes are all kept, and come last


def _one_a_box(value: ArrayLike, name: str, count: int) -> Array:
    array = reals(value, name)
    if array.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},), one value a box, got {array.shape}")
    return array


def nms(
    boxes: ArrayLike, scores: ArrayLike, iou_threshold: float, *, classes: ArrayLike | None = None
) -> NDArray[np.int64]:
    """Drop each box that overlaps a better one that is kept. Returns the indices of the rest, best first.

    The time grows as the boxes times those kept, so drop low scores beforehand. The result's size depends
    on values, so call it outside `compile`.

    Parameters
    ----------
    boxes : (N, 4)
        x1, y1, x2, y2, taken as float32. A box with no area, or with a NaN, overlaps nothing.
    scores : (N,)
        Of equal scores the earlier is better, and NaN is worst.
    iou_threshold : 0 to 1
        A box is dropped if its intersection over union is more than this, as in torchvision.
    classes : (N,)
        With these, boxes suppress only those of their own class.

    Examples
    --------
    >>> import armkernels as ak
    >>> ak.nms([[0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10]], [0.8, 0.9, 0.3], 0.5).tolist()
    [1, 2]
    """
    if isinstance(boxes, Symbol) or isinstance(scores, Symbol) or isinstance(classes, Symbol):
        raise TypeError(
            "nms needs its arrays' values, which are not known while a function is traced; "
            "call it on the compiled function's results"
        )
    corners = reals(boxes, "boxes")
    if corners.shape[1:] != (4,) and corners.shape != (0,):
        raise ValueError(f"boxes must have shape (N, 4), of x1, y1, x2, y2, got {corners.shape}")
    merits = _one_a_box(scores, "scores", len(corners))
    labels = None if classes is None else _one_a_box(classes, "classes", len(corners))
    threshold = iou_threshold if type(iou_threshold) is float else real(iou_threshold, "iou_threshold")
    if not 0 <= threshold <= 1:
        raise ValueError(f"iou_threshold must be from 0 to 1, got {show(iou_threshold)}")
    if not len(corners):
        return np.empty(0, np.int64)

    # ~ reverses the order of integers, and unlike a negation it never wraps.
    order = (-merits if merits.dtype.kind == "f" else ~merits).argsort(kind="stable")
    if labels is None:
        kept = _survivors(corners, order, None, threshold)
    else:
        by_class = labels[order].argsort(kind="stable")
        kept = by_class[_survivors(corners, order[by_class], labels, threshold)]
        kept.sort()
    indices: NDArray[np.int64] = order[kept].astype(np.int64, copy=False)
    return indices
