"""Optimal one-to-one matching of detections to labels."""

from scipy.optimize import linear_sum_assignment

from uav_detect.geometry.box_overlap import Boxes, compute_iou, is_centre_in_box


def match_boxes(
    detections: Boxes, labels: Boxes, min_iou: float | None = None
) -> list[tuple[int, int]]:
    """Return the most (detection, label) index pairs at `min_iou`, or else by centre-in-box."""
    if len(detections) == 0 or len(labels) == 0:
        return []
    overlap = compute_iou(detections, labels)
    is_allowed = (
        is_centre_in_box(detections, labels) if min_iou is None else overlap >= min_iou - 1e-9
    )
    # Overlap only breaks ties: its sum is less than the score of one more pair.
    scores = is_allowed * (1 + overlap / (1 + min(overlap.shape)))
    rows, columns = linear_sum_assignment(scores, maximize=True)
    return [(int(r), int(c)) for r, c in zip(rows, columns, strict=True) if is_allowed[r, c]]
