"""Recognising what is fixed to the camera: it stands still in the image while the camera turns."""

import math

import numpy as np

from uav_detect.motion.flow_field import sample_flow
from uav_detect.runtime.jit import kernel
from uav_detect.tracking.measurement import get_size

_MIN_TURN_PX = 1.0  # per keyframe; a smaller turn tells nothing
_MARGIN_PX = 1.0
_MAX_SAMPLES_PER_SIDE = 48
_MIN_EXPECTED_CHANGE = 12  # grey levels; noise could hide less
_MAX_CHANGE_RATIO = 0.12  # of a static pixel's change to the one that the turn would cause
_MIN_STATIC_FRACTION = 0.5  # the other pixels may be running digits, or land behind the object
_EMA_WEIGHT = 0.3


@kernel
def update_fixed_fractions(
    tracks: np.ndarray, image: np.ndarray, previous_image: np.ndarray, rotation_flow: np.ndarray
) -> None:
    """Update `fixed_fraction`: the moving average of whether a track is static in a turn.

    `rotation_flow` is the flow field of the camera's rotation between the two grey images.
    """
    size = image.shape[1], image.shape[0]
    for track in tracks:
        dx, dy = sample_flow(rotation_flow, size, track["x"], track["y"])
        if math.hypot(dx, dy) >= _MIN_TURN_PX:
            fraction = _measure_static_fraction(track, image, previous_image, round(dx), round(dy))
            if fraction >= 0:
                is_fixed = fraction >= _MIN_STATIC_FRACTION
                track["fixed_fraction"] += _EMA_WEIGHT * (is_fixed - track["fixed_fraction"])


@kernel
def _measure_static_fraction(
    track: np.void, image: np.ndarray, previous_image: np.ndarray, dx: int, dy: int
) -> float:
    """Return the static fraction of the pixels that a shift by (dx, dy) px would change, or −1.

    Each counts once, so that a bright reticle does not outweigh a faint target behind it.
    """
    height, width = image.shape
    stride = 1 + int(get_size(track)) // _MAX_SAMPLES_PER_SIDE
    left, top = int(track["left"] - _MARGIN_PX), int(track["top"] - _MARGIN_PX)
    right = math.ceil(track["left"] + track["width"] + _MARGIN_PX)
    bottom = math.ceil(track["top"] + track["height"] + _MARGIN_PX)
    static_count = edge_count = 0
    for y in range(max(top, dy, 0), min(bottom, height + min(dy, 0)), stride):
        for x in range(max(left, dx, 0), min(right, width + min(dx, 0)), stride):
            value = np.int64(image[y, x])
            expected = abs(value - np.int64(image[y - dy, x - dx]))
            if expected >= _MIN_EXPECTED_CHANGE:
                change = abs(value - np.int64(previous_image[y, x]))
                edge_count += 1
                static_count += int(change <= _MAX_CHANGE_RATIO * expected)
    return static_count / edge_count if edge_count else -1.0
