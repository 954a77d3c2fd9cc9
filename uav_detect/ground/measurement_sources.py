"""Which stage measures a track: segmentation and blobs, or the proposal network."""

import numpy as np

from uav_detect.ground.appearance_search import MIN_PROPOSAL_SIZE_PX
from uav_detect.ground.classification.shape_classifier import compute_drone_margin
from uav_detect.ground.tracker import is_segmented
from uav_detect.runtime.jit import kernel
from uav_detect.tracking.measurement import (
    DISTINCT_SIGNAL_TO_CLUTTER,
    compute_mutual_overlap,
    get_size,
)
from uav_detect.tracking.verification.decision import REPORT_EVIDENCE

_MIN_DRONE_MARGIN = 3.0
_MAX_MISS_COUNT = 4
_MIN_SIZE_RATIO, _MIN_OVERLAP = 0.55, 0.5  # a smaller segment is only the drone's body


@kernel
def select_measurement_sources(tracks: np.ndarray, measurements: np.ndarray) -> None:
    """Set `is_proposed` of the likely targets that the proposal network should re-detect.

    Those are large drones in clutter. A confirmed one returns to segmentation, which is more
    exact, when `measurements` show all of it distinctly, or when the network has lost it.
    """
    for track in tracks:
        can_switch = track["id"] > 0 if track["is_proposed"] else _is_drone_in_clutter(track)
        if can_switch:
            is_lost = track["miss_count"] > _MAX_MISS_COUNT
            track["is_proposed"] = not (is_lost or _has_distinct_segment(track, measurements))


@kernel
def _is_drone_in_clutter(track: np.void) -> bool:
    return bool(
        track["evidence"] >= REPORT_EVIDENCE
        and track["signal_to_clutter_ratio"] < DISTINCT_SIGNAL_TO_CLUTTER
        and not (track["is_chroma"] or is_segmented(track))
        and get_size(track) >= MIN_PROPOSAL_SIZE_PX
        and compute_drone_margin(track["shape_logits"]) > _MIN_DRONE_MARGIN
    )


@kernel
def _has_distinct_segment(track: np.void, measurements: np.ndarray) -> bool:
    has_segment = False
    for measurement in measurements:
        size_ratio = get_size(measurement) / get_size(track)
        has_segment |= (
            measurement["signal_to_clutter_ratio"] >= DISTINCT_SIGNAL_TO_CLUTTER
            and min(size_ratio, 1 / size_ratio) >= _MIN_SIZE_RATIO
            and compute_mutual_overlap(track, measurement, 0.0) > _MIN_OVERLAP
        )
    return has_segment
