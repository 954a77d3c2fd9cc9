"""How fast each verified track expands: the verifier's estimate, refined by template alignment."""

import math

import numpy as np

from uav_detect.runtime.jit import kernel
from uav_detect.tracking.template_alignment import (
    PATCH_SIZE,
    ROI_WIDTH,
    align_template,
    compute_ncc,
    extract_patch,
    mask_outside_image,
)
from uav_detect.tracking.verification.crops import LAGS_S, LONG
from uav_detect.tracking.verification.keyframes import KeyframeBuffer
from uav_detect.tracking.verification.model import (
    EXPANSION,
    EXPANSION_GAIN,
    EXPANSION_LOG_STD,
    FLYING,
)
from uav_detect.tracking.verification.verifier import Verification

_ROI_PER_BOX, _ROI_MARGIN_PX, _MIN_ROI_ASPECT = 1.25, 4.0, 0.25
_MAX_ROI_PX = 96  # on the pyramid level that is aligned
_WINDOW = np.exp(-(np.linspace(-1, 1, PATCH_SIZE) ** 2)).astype(np.float32)
_WEIGHTS = np.outer(_WINDOW, _WINDOW)
_SCALE_DAMPING = 4.0
_PASS_COUNT = 2
# By size in px. The blur of the lens does not expand, and so hides part of a small expansion.
_BLUR_GAINS = ((12.0, 40.0), (1.25, 1.0))

# The standard deviation of an aligned log scale is the sum of three terms.
_BASE_STD, _SIZE_STD_PX, _STD_PER_MISMATCH = 0.008, 0.25, 0.8  # mismatch: 1 − NCC


def measure_expansions(
    verification: Verification, tracks: np.ndarray, keyframes: KeyframeBuffer
) -> dict[int, tuple[float, float]]:
    """Return, by uid, the inverse time to collision and its std in 1/s of each likely target."""
    lag, expansions = verification.long_lag, {}
    slot = keyframes.find_slots(np.array(LAGS_S))[LONG]
    is_target = (verification.outputs[:, FLYING] > 0) | (tracks["id"][verification.indices] > 0)
    for row in np.flatnonzero(is_target & (0 < lag < math.inf)):
        track, outputs = tracks[verification.indices[row]], verification.outputs[row]
        log_scale = float(outputs[EXPANSION]) / EXPANSION_GAIN
        precision = (EXPANSION_GAIN / math.exp(outputs[EXPANSION_LOG_STD])) ** 2
        if keyframes.stamps[slot] >= track["first_keyframe_time"]:
            aligned, std = _align_track(track, keyframes, slot, log_scale)
            precision += std**-2
            log_scale += (aligned - log_scale) * std**-2 / precision
        ratio = math.exp(log_scale)
        expansions[int(track["uid"])] = (ratio - 1) / lag, ratio * precision**-0.5 / lag
    return expansions


def _align_track(
    track: np.void, keyframes: KeyframeBuffer, slot: int, guess: float
) -> tuple[float, float]:
    """Return the log of a track's size over its size in `slot`, and the standard deviation."""
    sides = np.array([track["width"], track["height"]])
    size = float(sides.max())
    sides = _ROI_PER_BOX * np.maximum(sides, _MIN_ROI_ASPECT * size) + _ROI_MARGIN_PX
    level = min(max(math.ceil(math.log2(size / _MAX_ROI_PX)), 0), len(keyframes.layout) - 1)
    roi = np.array([track["x"], track["y"], *sides]) / 2**level
    earlier_roi = np.array([track["past_x"][slot], track["past_y"][slot], *sides / math.exp(guess)])
    image, earlier_image = (keyframes.get_levels(n)[level] for n in (keyframes.slot, slot))
    log_scale, ncc = _align_rois(image, earlier_image, roi, earlier_roi / 2**level, _WEIGHTS)
    log_scale *= float(np.interp(size, *_BLUR_GAINS))
    return log_scale, _BASE_STD + _SIZE_STD_PX / size + _STD_PER_MISMATCH * (1 - ncc)


@kernel
def _align_rois(
    image: np.ndarray,
    earlier_image: np.ndarray,
    roi: np.ndarray,
    earlier_roi: np.ndarray,
    weights: np.ndarray,
) -> tuple[float, float]:
    template = np.empty((PATCH_SIZE, PATCH_SIZE), np.float32)
    patch, weights = np.empty_like(template), mask_outside_image(image, roi, weights)
    extract_patch(image, roi, template)
    for _ in range(_PASS_COUNT):
        align_template(earlier_image, template, weights, _SCALE_DAMPING, earlier_roi, patch)
    log_scale = math.log(roi[ROI_WIDTH] / earlier_roi[ROI_WIDTH])
    return log_scale, compute_ncc(template, patch, weights)[0]
