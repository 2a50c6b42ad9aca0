import numpy as np
import pytest
import reference_camera
from guards import guarded
from support import WIDTHS, bits

import armkernels as ak


def crowd(count):
    """Return boxes and scores, many of them tied. Small whole numbers leave nothing to rounding."""
    corners = bits(count, 2) % 64
    return np.hstack([corners, corners + bits(count, 2) % 32]).astype(np.float32), bits(count) / np.float32(
        256
    )


@pytest.mark.parametrize("threshold", [0, 0.125, pytest.param(0.5, marks=pytest.mark.quick), 1])
def test_counts(threshold):
    for count in [*WIDTHS, 64, 600]:
        boxes, scores = crowd(count)
        for classes in None, bits(count) % 3:
            kept = ak.nms(guarded(boxes, True), guarded(scores, True), threshold, classes=classes)
            assert kept.dtype == np.int64
            assert kept.tolist() == reference_camera.nms(boxes, scores, threshold, classes)


def test_only_kept_boxes_suppress():
    assert ak.nms([[0, 0, 10, 1], [3, 0, 13, 1], [6, 0, 16, 1]], [3, 2, 1], 0.5).tolist() == [0, 2]


def test_an_overlap_equal_to_the_threshold_is_kept():
    boxes = [[0, 0, 2, 1], [0, 0, 1, 1]]
    assert ak.nms(boxes, [1, 1], 0.5).tolist() == [0, 1]
    assert ak.nms(boxes, [1, 1], 0.499).tolist() == [0]


def test_large_classes_cost_no_precision():
    boxes = np.float32([[0, 0, 1e-3, 1e-3]] * 3 + [[0, 0, 1e9, 1e9]])
    assert ak.nms(boxes, [4, 3, 2, 1], 0.5, classes=[2**62, 2**62 + 1, 2**62, -5]).tolist() == [0, 1, 3]


def test_boxes_without_a_finite_area_overlap_nothing():
    odd = [[0, 0, np.nan, 9], [9, 9, 0, 0], [9, 0, 0, 9], [1, 1, 1, 1], [-np.inf, 0, np.inf, 9]] * 2
    boxes = [*odd, [0, 0, 9, 9], *odd, [0, 0, 9, 9]]
    assert ak.nms(boxes, np.ones(22), 0.1).tolist() == list(range(21))


def test_the_order_of_scores():
    apart = [[i, 0, i + 1, 1] for i in range(4)]
    assert ak.nms(apart, [np.nan, -np.inf, np.inf, 0], 0.5).tolist() == [2, 3, 1, 0]
    assert ak.nms(apart, np.uint8([0, 255, 1, 255]), 0.5).tolist() == [1, 3, 2, 0]
    assert ak.nms(apart, np.int8([-128, 127, 0, -1]), 0.5).tolist() == [1, 2, 3, 0]
    assert ak.nms(apart, [1, 1 + 1e-12, 1, 1], 0.5).tolist() == [1, 0, 2, 3]


def test_columns_of_a_detectors_output():
    boxes, scores = crowd(100)
    rows = np.vstack([boxes.T, scores, bits(100) % 2]).T
    expected = reference_camera.nms(boxes, scores, 0.25, rows[:, 5])
    assert ak.nms(rows[:, :4], rows[:, 4], 0.25, classes=rows[:, 5]).tolist() == expected


def test_no_boxes():
    for boxes in [], np.empty((0, 4)):
        kept = ak.nms(boxes, [], 0.5, classes=[])
        assert (kept.shape, kept.dtype) == ((0,), np.int64)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"boxes": np.ones((2, 5))}, ValueError, r"boxes must have shape \(N, 4\)"),
        ({"boxes": np.ones(4)}, ValueError, r"boxes must have shape \(N, 4\)"),
        ({"boxes": None}, TypeError, "boxes must hold real numbers"),
        ({"scores": [1]}, ValueError, r"scores must have shape \(2,\)"),
        ({"classes": [[1, 2]]}, ValueError, r"classes must have shape \(2,\)"),
        ({"classes": ["cat", "dog"]}, TypeError, "classes must hold real numbers"),
        ({"iou_threshold": 45}, ValueError, "iou_threshold must be from 0 to 1"),
        ({"iou_threshold": np.nan}, ValueError, "iou_threshold must be from 0 to 1"),
        ({"iou_threshold": [0.5, 0.6]}, ValueError, "iou_threshold must be one number"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        ak.nms(**{"boxes": np.ones((2, 4)), "scores": [1, 2], "iou_threshold": 0.5} | change)


def test_it_refuses_to_be_traced():
    with pytest.raises(TypeError, match="nms needs its arrays' values"):
        ak.compile(lambda boxes, scores: ak.nms(boxes, scores, 0.5))(*crowd(5))


@pytest.mark.peers
@pytest.mark.parametrize("threshold", [0.25, 0.5, 0.75])
def test_against_opencv(threshold):
    import cv2

    boxes, scores = crowd(2000)
    boxes[:, 2:] += 1  # OpenCV takes two empty boxes for the same one
    scores, classes = scores + 1, bits(2000) % 5
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
    assert ak.nms(boxes, scores, threshold).tolist() == list(cv2.dnn.NMSBoxes(sized, scores, 0, threshold))
    expected = cv2.dnn.NMSBoxesBatched(sized, scores, classes.tolist(), 0, threshold)
    assert ak.nms(boxes, scores, threshold, classes=classes).tolist() == list(expected)
