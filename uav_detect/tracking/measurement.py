"""The measurement record: one detection in one frame, before its association with a track."""

from collections.abc import Sequence

import numpy as np

from uav_detect.detection import BoxTuple
from uav_detect.runtime.jit import kernel

# Positions are in pixels and contrasts in grey levels. A quantity that was not measured is 0.
_QUANTITIES = (
    *("left", "top", "width", "height"),
    *("x", "y"),  # the centroid, which is less noisy than the box centre
    "contrast",  # against the local background; negative for a dark target
    "peak_ratio",  # peak / the second-highest peak in the window, or the noise
    "signal_to_clutter_ratio",  # peak / the variation of the surrounding gradient
    "sharpness",  # largest two-pixel intensity step / peak
    "temporal_contrast",  # absolute difference from earlier frames
)
MEASUREMENT_FIELDS = [
    *((name, np.float64) for name in _QUANTITIES),
    ("is_proposed", np.bool_),  # by the proposal network; must match between track and measurement
]
MEASUREMENT_DTYPE = np.dtype(MEASUREMENT_FIELDS, align=True)

DISTINCT_SIGNAL_TO_CLUTTER = 12.0
"""Under this ratio, a segmentation may be of clutter, or fail in the next frame."""
_FAINT_CONTRAST_RATIO = 0.4


def create_measurements(
    boxes: Sequence[Sequence[float]] | np.ndarray, is_proposed: bool = False
) -> np.ndarray:
    """Return a `MEASUREMENT_DTYPE` record for each (left, top, width, height) box."""
    rows = [(x, y, w, h, x + w / 2, y + h / 2, 0, 0, 0, 0, 0, is_proposed) for x, y, w, h in boxes]
    return np.array(rows, MEASUREMENT_DTYPE)


@kernel
def get_box(measurement: np.void) -> BoxTuple:
    """Return the box, in pixels. Pass no track: Numba warns if a kernel takes both record types."""
    return measurement["left"], measurement["top"], measurement["width"], measurement["height"]


@kernel
def get_size(measurement: np.void) -> float:
    """Return the longer side of the box, in pixels."""
    return float(max(measurement["width"], measurement["height"]))


@kernel
def get_peak_contrast(measurement: np.void) -> float:
    """Return the larger of the absolute spatial and the temporal contrast."""
    return float(max(abs(measurement["contrast"]), measurement["temporal_contrast"]))


@kernel
def is_faint_clutter(measurement: np.void, target: np.void) -> bool:
    """Return whether `measurement` is indistinct, and much fainter than `target`."""
    is_faint = get_peak_contrast(measurement) < _FAINT_CONTRAST_RATIO * get_peak_contrast(target)
    return bool(is_faint and measurement["signal_to_clutter_ratio"] < DISTINCT_SIGNAL_TO_CLUTTER)


@kernel
def get_boxes(records: np.ndarray) -> np.ndarray:
    """Return the (left, top, width, height) of measurements or tracks, shape (n, 4)."""
    boxes = np.empty((len(records), 4))
    for index in range(len(records)):
        boxes[index, 0], boxes[index, 1] = records[index]["left"], records[index]["top"]
        boxes[index, 2], boxes[index, 3] = records[index]["width"], records[index]["height"]
    return boxes


@kernel
def set_box_from_component(
    component: np.void, left: int, top: int, stride: int, measurement: np.void
) -> None:
    """Set the box and centroid of `measurement`, in image pixels.

    `component` is from a window of every `stride`-th pixel, starting at (left, top).
    """
    left, top = left - (stride - 1) // 2, top - (stride - 1) // 2
    measurement["left"] = left + component["left"] * stride
    measurement["top"] = top + component["top"] * stride
    measurement["width"] = (component["right"] - component["left"]) * stride
    measurement["height"] = (component["bottom"] - component["top"]) * stride
    measurement["x"] = left + component["x"] * stride
    measurement["y"] = top + component["y"] * stride


@kernel
def compute_intersection_over_area(inner: np.void, outer: np.void, margin: float) -> float:
    """Return the fraction of the box of `inner` inside that of `outer`, padded by `margin` px."""
    right = min(inner["left"] + inner["width"], outer["left"] + outer["width"] + margin)
    bottom = min(inner["top"] + inner["height"], outer["top"] + outer["height"] + margin)
    width = right - max(inner["left"], outer["left"] - margin)
    height = bottom - max(inner["top"], outer["top"] - margin)
    return float(max(width, 0.0) * max(height, 0.0) / (inner["width"] * inner["height"]))


@kernel
def compute_mutual_overlap(first: np.void, second: np.void, margin: float) -> float:
    """Return the larger of the fractions of each box inside the other, padded by `margin` px."""
    return max(
        compute_intersection_over_area(first, second, margin),
        compute_intersection_over_area(second, first, margin),
    )
