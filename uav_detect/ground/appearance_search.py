"""Measurements of large drones by their appearance, where blobs show only parts of them or none."""

import cv2
import numpy as np

from uav_detect.ground.classification.shape_classifier import (
    compute_drone_margin,
    compute_shape_logits,
)
from uav_detect.ground.proposal_network import (
    STRIDE_PX,
    find_overlaps,
    find_proposals,
    load_proposal_network,
    search_pyramid,
)
from uav_detect.imaging.exclusion_mask import ExclusionMask
from uav_detect.runtime.jit import kernel
from uav_detect.tracking.measurement import create_measurements, get_size
from uav_detect.tracking.verification.decision import REJECTION_EVIDENCE, REPORT_EVIDENCE
from uav_detect.tracking.verification.model import CLASSES

MAX_PROPOSAL_COUNT = 3
"""Of the network's measurements in one frame."""
MIN_PROPOSAL_SIZE_PX = 24.0
"""The shape of a smaller target is no evidence by itself."""

# The search of a whole frame.
_MOVING_INTERVAL_S, _FIXED_INTERVAL_S = 0.4, 1.0  # by the camera's state
_MIN_AMBIGUOUS_LOGIT, _MIN_AMBIGUOUS_SIZE_PX = -0.5, 8.0  # of the verifier
_MAX_SEARCH_AREA_PX = 145_000  # a sixteenth of 1920x1200
_MIN_PROPOSAL_LOGIT, _MAX_CLASSIFIED_COUNT = 0.0, 2
_MIN_DRONE_MARGIN = 1.0

# Re-detection.
_WINDOW_SIDE_PX, _TARGET_SIZE_PX = 5 * STRIDE_PX, 36  # in the network's input
_MIN_REDETECTION_LOGIT = -3.5
_MAX_DISTANCE_PER_SIZE = 1.2
_DISTANCE_PENALTY = 3.0  # logits per squared distance, in track sizes
_SIZE_GAIN = 0.4


class AppearanceSearch:
    """Searches whole frames at intervals, and re-detects what it has found in each frame."""

    def __init__(self, exclusion_mask: ExclusionMask, stamp: float) -> None:
        self._network, self._exclusion_mask = load_proposal_network(), exclusion_mask
        self._search_stamp = stamp
        compute_drone_margin(np.zeros(len(CLASSES), np.float32))  # the warm-up finds no proposal

    def add_measurements(
        self,
        measurements: np.ndarray,
        image: np.ndarray,
        tracks: np.ndarray,
        stamp: float,
        is_camera_moving: bool,
    ) -> np.ndarray:
        """Return `measurements` with the network's, and without the parts of its targets."""
        proposed_count, has_ambiguous_track = _summarize_tracks(tracks)
        interval = _MOVING_INTERVAL_S if is_camera_moving else _FIXED_INTERVAL_S
        needs_search = is_camera_moving or has_ambiguous_track
        is_due = needs_search and stamp - self._search_stamp >= interval
        if not (proposed_count or is_due):
            return measurements
        track_boxes, evidence = _get_boxes(tracks), tracks["evidence"]
        # A re-detection outside its track's gate starts another track, so their number is limited.
        indices = np.flatnonzero(tracks["is_proposed"] & (evidence >= REJECTION_EVIDENCE))
        indices = indices[np.argsort(-evidence[indices], kind="stable")][:MAX_PROPOSAL_COUNT]
        boxes = [box for row in track_boxes[indices] if (box := self._redetect_box(image, row))]
        if is_due and len(indices) < MAX_PROPOSAL_COUNT:
            self._search_stamp = stamp
            suppresses_proposals = tracks["is_proposed"] | (evidence >= REPORT_EVIDENCE)
            boxes += self._search_frame(image, track_boxes[suppresses_proposals])
        # Only a likely target suppresses blobs, because a false one may contain a small drone.
        target_boxes = track_boxes[indices[evidence[indices] >= REPORT_EVIDENCE]]
        is_fragment = find_overlaps(_get_boxes(measurements), target_boxes).any(axis=1)
        proposals = create_measurements(boxes[:MAX_PROPOSAL_COUNT], is_proposed=True)
        proposals = self._exclusion_mask.filter_measurements(proposals)
        return np.concatenate([measurements[~is_fragment], proposals])

    def _search_frame(self, image: np.ndarray, known_boxes: np.ndarray) -> list[list[float]]:
        """Return the boxes of the best new proposals that have a drone's shape."""
        rows = search_pyramid(self._network, image, _MIN_PROPOSAL_LOGIT, _MAX_SEARCH_AREA_PX)
        boxes = self._exclusion_mask.filter_rows(rows[:, 1:])
        is_new = ~find_overlaps(boxes, known_boxes).any(axis=1)
        is_large = boxes[:, 2:].max(axis=1) >= MIN_PROPOSAL_SIZE_PX
        boxes = boxes[is_new & is_large][:_MAX_CLASSIFIED_COUNT]
        return [box for box in boxes.tolist() if _has_drone_shape(image, box)]

    def _redetect_box(self, image: np.ndarray, box: np.ndarray) -> list[float] | None:
        """Return the best proposal near a track's predicted `box`."""
        centre, size = box[:2] + box[2:] / 2, box[2:].max()
        image_size = np.array(image.shape[::-1])
        step = int(np.clip(round(size / _TARGET_SIZE_PX), 1, image_size.min()))
        window_size = np.minimum(image_size // step, _WINDOW_SIDE_PX)
        extent = step * window_size
        left, top = corner = np.clip(centre - extent / 2, 0, image_size - extent).astype(int)
        window = image[top : top + extent[1], left : left + extent[0]]
        window = cv2.resize(window, tuple(window_size.tolist()), interpolation=cv2.INTER_AREA)
        proposals = find_proposals(self._network, window, _MIN_REDETECTION_LOGIT)
        centres = corner + step * (proposals[:, 1:3] + proposals[:, 3:] / 2)
        distances = np.hypot(*(centres - centre).T) / size
        if not (is_near := distances < _MAX_DISTANCE_PER_SIZE).any():
            return None
        scores = proposals[:, 0] - _DISTANCE_PENALTY * distances**2
        best = np.where(is_near, scores, -np.inf).argmax()
        sides = box[2:] * (step * proposals[best, 3:] / box[2:]) ** _SIZE_GAIN
        return [*(centres[best] - sides / 2), *sides]


def _has_drone_shape(image: np.ndarray, box: list[float]) -> bool:
    return compute_drone_margin(compute_shape_logits(image, box)) > _MIN_DRONE_MARGIN


def _get_boxes(records: np.ndarray) -> np.ndarray:
    """Like `get_boxes`, but no kernel: the warm-up does not reach this under every preset."""
    return np.column_stack([records[name] for name in ("left", "top", "width", "height")])


@kernel
def _summarize_tracks(tracks: np.ndarray) -> tuple[int, bool]:
    """Return the number of proposed tracks, and whether any is neither reported nor refuted.

    Such a track may be on a part of a large drone.
    """
    proposed_count, has_ambiguous_track = 0, False
    for track in tracks:
        proposed_count += track["is_proposed"]
        has_ambiguous_track |= (
            track["verification_count"] > 1
            and track["evidence"] < REPORT_EVIDENCE
            and track["logit"] > _MIN_AMBIGUOUS_LOGIT
            and get_size(track) >= _MIN_AMBIGUOUS_SIZE_PX
        )
    return proposed_count, has_ambiguous_track
