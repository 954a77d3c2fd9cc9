"""A small network that classifies a track by its last seconds of flight.

A crewed aircraft keeps its velocity, a drone turns or stops, and a bird is fast and flickers.
"""

import math
from functools import cache

import numpy as np

from uav_detect.ground.classification.shape_classifier import interpolate_value
from uav_detect.ml.model_archive import Arrays, load_model
from uav_detect.runtime.jit import kernel
from uav_detect.runtime.package_paths import MODEL_DIRECTORY
from uav_detect.tracking.measurement import get_peak_contrast, get_size
from uav_detect.tracking.verification.decision import REJECTION_EVIDENCE
from uav_detect.tracking.verification.model import CLASS_LOGITS, CLASSES, DRONE_INDEX, FLYING
from uav_detect.tracking.verification.verifier import Verification

MODEL_KIND, MODEL_FILE_NAME, FORMAT_VERSION = "motion classifier", "motion.npz", 1
MotionNetwork = tuple[np.ndarray, np.ndarray]
"""The weights of the tanh layer and of the output layer. The last row of each is its bias."""

# The columns of a history: s since the track's start, then px against the background, then logs.
TIME, X, Y, SIZE, LOG_HEIGHT, LOG_CONTRAST = range(6)
MIN_HISTORY_LENGTH, _MAX_HISTORY_LENGTH = 4, 30  # keyframes; the longest is about four seconds
MOTION_FIELDS = [
    ("history", (np.float32, (_MAX_HISTORY_LENGTH, LOG_CONTRAST + 1))),  # oldest first
    ("history_length", np.int64),
]
FEATURE_COUNT = 6
IS_CREWED = np.isin(CLASSES, ("airplane", "helicopter"))

_MAX_DURATION_S = 4.0
_WEIGHT_SIZES_PX, _WEIGHTS = (6.0, 20.0), (1.3, 0.3)  # the shape decides for a large target
_CLASS_START = CLASS_LOGITS.start  # Numba takes no slice as a constant


@cache
def load_motion_network() -> MotionNetwork:
    def build_network(arrays: Arrays) -> MotionNetwork:
        hidden_layer, output_layer = arrays["hidden_layer"], arrays["output_layer"]
        width = len(output_layer) - 1
        if hidden_layer.shape != (FEATURE_COUNT + 1, width) or len(output_layer.T) != len(CLASSES):
            raise ValueError(f"invalid layer shapes {hidden_layer.shape} and {output_layer.shape}")
        return hidden_layer, output_layer

    path = MODEL_DIRECTORY / MODEL_FILE_NAME
    return load_model(path, MODEL_KIND, {FORMAT_VERSION: build_network})


@kernel
def extend_histories(tracks: np.ndarray, stamp: float, total_shift: tuple[float, float]) -> None:
    """Append a keyframe's measurements. `total_shift` is the background's (dx, dy) in px."""
    for track in tracks:
        if track["miss_count"] > 0 or track["evidence"] < REJECTION_EVIDENCE:
            continue
        history, length = track["history"], min(track["history_length"], _MAX_HISTORY_LENGTH - 1)
        if track["history_length"] == _MAX_HISTORY_LENGTH:
            for index in range(length):
                for column in range(history.shape[1]):
                    history[index, column] = history[index + 1, column]
        row, track["history_length"] = history[length], length + 1
        row[TIME], row[SIZE] = stamp - track["start_time"], get_size(track)
        row[X], row[Y] = track["x"] - total_shift[0], track["y"] - total_shift[1]
        row[LOG_HEIGHT] = math.log(track["height"])
        contrast, previous = get_peak_contrast(track), history[max(length - 1, 0), LOG_CONTRAST]
        # The proposal network measures no contrast.
        row[LOG_CONTRAST] = math.log(contrast) if contrast > 0 else previous


@kernel
def compute_motion_features(history: np.ndarray) -> tuple[float, ...]:
    """Return `FEATURE_COUNT` values that depend neither on the target's size nor on its heading.

    They are the duration, the speed and the RMS residual of a straight flight, the jitter about
    it, and the mean changes in contrast and in height.
    """
    count, means = len(history), np.zeros(SIZE + 1)
    for row in history:
        for column in range(len(means)):
            means[column] += row[column] / count
    sum_tt = sum_tx = sum_ty = sum_squares = jitter = flicker = height_change = 0.0
    for index in range(count):
        row, previous = history[index], history[max(index - 1, 0)]
        t, x, y = row[TIME] - means[TIME], row[X] - means[X], row[Y] - means[Y]
        sum_tt, sum_tx, sum_ty = sum_tt + t * t, sum_tx + t * x, sum_ty + t * y
        sum_squares += x * x + y * y
        flicker += abs(row[LOG_CONTRAST] - previous[LOG_CONTRAST])
        height_change += abs(row[LOG_HEIGHT] - previous[LOG_HEIGHT])
        if 0 < index < count - 1:
            following = history[index + 1]
            fraction = (row[TIME] - previous[TIME]) / (following[TIME] - previous[TIME])
            for axis in (X, Y):
                chord = previous[axis] + fraction * (following[axis] - previous[axis])
                jitter += (row[axis] - chord) ** 2
    residual = math.sqrt(max(sum_squares - (sum_tx**2 + sum_ty**2) / sum_tt, 0.0) / count)
    # The offsets are the noise floors.
    return (
        math.log(min(np.float64(history[-1, TIME] - history[0, TIME]), _MAX_DURATION_S)),
        math.log(math.hypot(sum_tx, sum_ty) / sum_tt / means[SIZE] + 0.05),
        math.log(residual / means[SIZE] + 0.01),
        math.log(math.sqrt(jitter / (count - 2)) / means[SIZE] + 0.005),
        math.log(flicker / (count - 1) + 0.01),
        height_change / (count - 1),
    )


def add_motion_logits(verification: Verification, tracks: np.ndarray, stamp: float) -> None:
    """Add the motion's class logits to the outputs of the tracks that look like flying objects."""
    outputs, offsets = verification.outputs, verification.logit_offsets
    _add_logits(load_motion_network(), tracks, verification.indices, stamp, outputs, offsets)


@kernel
def _add_logits(
    network: MotionNetwork,
    tracks: np.ndarray,
    indices: np.ndarray,
    stamp: float,
    outputs: np.ndarray,
    logit_offsets: np.ndarray,
) -> None:
    for row in range(len(indices)):
        track = tracks[indices[row]]
        history, start, end = track["history"], 0, track["history_length"]
        while start < end and stamp - track["start_time"] - history[start, TIME] > _MAX_DURATION_S:
            start += 1
        if outputs[row, FLYING] <= 0 or end - start < MIN_HISTORY_LENGTH:
            continue
        logits = compute_motion_logits(network, history[start:end])
        weight = interpolate_value(get_size(track), _WEIGHT_SIZES_PX, _WEIGHTS)
        for index in range(len(CLASSES)):
            logit = logits[index]
            # In front of land, a constant velocity is as likely a drone's as a crewed aircraft's.
            if IS_CREWED[index] and not track["is_in_sky"]:
                logit = min(logit, logits[DRONE_INDEX])
            outputs[row, _CLASS_START + index] += weight * logit
            logit_offsets[row, _CLASS_START + index] += weight * logit


@kernel
def compute_motion_logits(network: MotionNetwork, history: np.ndarray) -> np.ndarray:
    """Return the logits of `CLASSES` for a history of at least `MIN_HISTORY_LENGTH` rows."""
    (hidden_layer, output_layer), features = network, compute_motion_features(history)
    logits = output_layer[-1].copy()
    for unit in range(hidden_layer.shape[1]):
        total = hidden_layer[-1, unit]
        for index in range(FEATURE_COUNT):
            total += features[index] * hidden_layer[index, unit]
        activation = math.tanh(total)
        for index in range(len(logits)):
            logits[index] += activation * output_layer[unit, index]
    return logits
