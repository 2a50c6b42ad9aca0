"""What TFLite's detectors add"""

import numpy as np

from ..model import Array, check_size
from .detection import best_of, non_max_suppression
from .steps import numpy_step
from .table import Flag, Tensor, operator

_FIRST_CANDIDATES = 256  # the best few boxes nearly always hold enough survivors


@operator("tflite.DetectionPostProcess", results=4)
def detection_post_process(
    encodings: Tensor,
    scores: Tensor,
    anchors: Tensor,
    *,
    detections_per_class: int,
    max_classes_per_detection: int,
    max_detections: int,
    nms_iou_threshold: float,
    nms_score_threshold: float,
    num_classes: int,
    scales: tuple[float, ...],
    use_regular_nms: Flag,
) -> Tensor:
    """Runs in NumPy."""
    count = anchors.shape[0] if anchors.shape[1:] == (4,) else -1
    if encodings.shape[:-1] != (1, count) or encodings.shape[2] < 4 or scores.shape[:-1] != (1, count):
        raise ValueError("it needs boxes of (1, N, 4), scores of (1, N, classes) and anchors of (N, 4)")
    if scores.shape[2] - num_classes not in (0, 1) or min(num_classes, max_classes_per_detection) < 1:
        raise ValueError(f"its scores don't fit {num_classes} classes, {max_classes_per_detection} to a box")
    rows, _ = check_size((max_detections * max_classes_per_detection, 6))

    def detect(encodings: Array, scores: Array, anchors: Array) -> Array:
        """A row for each detection: box, class and score. A last row holds their count."""
        by_class = np.ascontiguousarray(scores[0, :, -num_classes:].T)

        def corners(boxes: Array) -> Array:
            steps, around = encodings[0, boxes, :4] / np.array(scales), anchors[boxes]
            centres = (steps[:, :2] * around[:, 2:] + around[:, :2]).astype(np.float32)
            halves = (np.exp(steps[:, 2:]) * around[:, 2:] / 2).astype(np.float32)
            return np.hstack([centres - halves, centres + halves])

        def survivors(values: Array, most: int) -> Array:
            passing, tried = np.flatnonzero(values >= np.float32(nms_score_threshold)), _FIRST_CANDIDATES
            while True:
                boxes = passing[best_of(values[None, passing], min(tried, len(passing)), 1)[0]]
                limits = np.array(most), np.array(nms_iou_threshold)
                kept = non_max_suppression(corners(boxes)[None], values[None, None, boxes], *limits)[:, 2]
                if len(kept) >= most or tried >= len(passing):
                    return np.asarray(boxes[kept])
                tried *= 8

        if use_regular_nms:
            each = [survivors(values, detections_per_class) for values in by_class]
            boxes, labels = np.concatenate(each), np.repeat(np.arange(num_classes), list(map(len, each)))
            best = np.argsort(-by_class[labels, boxes], kind="stable")[:max_detections]
            boxes, labels, found, places = boxes[best], labels[best], len(best), np.arange(len(best))
        else:
            boxes = survivors(by_class.max(0), max_detections)
            ranked = np.argsort(-by_class[:, boxes].T, kind="stable")[:, :max_classes_per_detection]
            found, each_box = ranked.shape
            places = (np.arange(found)[:, None] * max_classes_per_detection + np.arange(each_box)).ravel()
            boxes, labels = np.repeat(boxes, each_box), ranked.ravel()
        table = np.zeros((rows + 1, 6), np.float32)
        table[places], table[-1] = np.column_stack([corners(boxes), labels, by_class[labels, boxes]]), found
        return table

    table = numpy_step(detect, encodings, scores, anchors, shape=(rows + 1, 6), dtype=np.float32)
    return table[None, :-1, :4], table[None, :-1, 4], table[None, :-1, 5], table[-1, :1]
