"""Networks that classify a track by one crop, at two and four times the verifier's resolution."""

import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from uav_detect.ml.model_archive import Arrays, load_model
from uav_detect.ml.onnx_network import OnnxNetwork
from uav_detect.runtime.jit import kernel
from uav_detect.runtime.package_paths import MODEL_DIRECTORY
from uav_detect.tracking.verification.crops import measure_contrast
from uav_detect.tracking.verification.model import CLASS_LOGITS, CLASSES, DRONE_INDEX, FLYING
from uav_detect.tracking.verification.verifier import Verification

MODEL_KIND, MODEL_FILE_NAME, FORMAT_VERSION = "shape classifier", "shapes.npz", 2
CROP_SIDE, FINE_CROP_SIDE = 48, 96
SHAPE_FIELDS = [
    ("shape_logits", (np.float32, len(CLASSES))),  # each class's, less the background's
    ("shape_expiry_age", np.float64),  # s since the track's start
]

_TARGET_SAMPLE_COUNT = 30  # across the longer side of the box
_MIN_STEP_PX = 0.6
# The fine network costs six times as much, so it runs only under this margin of the coarse one.
_MIN_FINE_SIZE_PX, _DECISIVE_MARGIN = 20.0, 4.5
_MAX_SUPERSAMPLING = 4
_CODES_PER_STD = 30.0

# A track's first crops decide how soon it alerts, and its later ones change little.
_REFRESH_AGES_S, _REFRESH_INTERVALS_S = (0.5, 5.0), (0.3, 1.0)
# Of each network's class logits: motion decides for a small target, and shape for a large one.
_WEIGHT_SIZES_PX, _SHAPE_WEIGHTS, _VERIFIER_WEIGHTS = (6.0, 20.0), (0.5, 1.25), (1.0, 0.1)
_DRONE_BIASES = (0.0, 1.0)  # at those sizes; fitted, like the weights, to flights outside training
# The bias by the drone's shape logit, so that a false track on clutter is not called a drone.
_BIAS_SHAPE_LOGITS, _BIAS_FACTORS = (0.0, 3.0), (-1.0, 1.0)
# The FLYING logit gets a bonus only between these limits.
_MIN_VERIFIER_LOGIT, _MAX_VERIFIER_LOGIT = -2.0, 5.0
_MIN_BONUS_SIZE_PX = 8.0
_NEUTRAL_SHAPE_LOGIT = 2.0
_MAX_LOGIT_BONUS = 4.0
_MIN_PENALTY_SIZE_PX, _BACKGROUND_PENALTY = 32.0, 3.0  # if the background's shape is likeliest
# Of proposed tracks. The verifier gives close drones logits near 0, so the limit is lower.
_PROPOSED_SHAPE_LOGIT_GAIN, _MAX_PROPOSED_BONUS = 2.0, 6.0
_MIN_PROPOSED_VERIFIER_LOGIT = -6.0
_CLASS_START = CLASS_LOGITS.start  # Numba takes no slice as a constant


def extract_shape_crop(
    image: np.ndarray, box: Sequence[float], crop_side: int = CROP_SIDE
) -> np.ndarray:
    """Return the int8 crop of a grey `image` around `box`, normalised by its own contrast.

    `crop_side` changes the resolution, and not the field of view.
    """
    left, top, width, height = box
    step = max(max(width, height) / _TARGET_SAMPLE_COUNT, _MIN_STEP_PX) * CROP_SIDE / crop_side
    factor = min(math.ceil(step), _MAX_SUPERSAMPLING)
    side, step = factor * crop_side, step / factor
    offset = (side - 1) / 2 * step + 0.5
    transform = [[step, 0, left + width / 2 - offset], [0, step, top + height / 2 - offset]]
    samples = cv2.warpAffine(
        image,
        np.array(transform, float),
        (side, side),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    ).astype(np.float32)
    crop = cv2.resize(samples, (crop_side, crop_side), interpolation=cv2.INTER_AREA)
    crop -= crop.mean()
    gain = _CODES_PER_STD / (measure_contrast(crop, 0.0) or 1.0)
    return np.asarray(np.rint(crop * gain), np.int8)


@cache
def load_shape_networks() -> dict[int, OnnxNetwork]:
    """Return, by crop side, the networks to the logits of `CLASSES` and then the background."""

    def build_networks(arrays: Arrays) -> dict[int, OnnxNetwork]:
        return {side: OnnxNetwork(arrays[f"graph_{side}"]) for side in (CROP_SIDE, FINE_CROP_SIDE)}

    path = MODEL_DIRECTORY / MODEL_FILE_NAME
    return load_model(path, MODEL_KIND, {FORMAT_VERSION: build_networks})


def compute_shape_logits(image: np.ndarray, box: Sequence[float]) -> np.ndarray:
    """Return each class's logit for `box` in a grey `image`, less the background's."""
    logits = _run_network(image, box, CROP_SIDE)
    second, first = sorted(logits.tolist())[-2:]
    if max(box[2:]) >= _MIN_FINE_SIZE_PX and first - second < _DECISIVE_MARGIN:
        # The two networks' errors on clutter differ, so their mean is better than either.
        logits = (logits + _run_network(image, box, FINE_CROP_SIDE)) / 2
    return np.asarray(logits[:-1] - logits[-1])


def _run_network(image: np.ndarray, box: Sequence[float], crop_side: int) -> np.ndarray:
    crops = extract_shape_crop(image, box, crop_side)[None]
    return np.asarray(load_shape_networks()[crop_side].run_batch(crops)[0][0])


def add_shape_logits(
    verification: Verification,
    tracks: np.ndarray,
    images: Sequence[np.ndarray],
    plane_indices: np.ndarray,
    stamp: float,
) -> None:
    """Add the shape logits to the outputs of the tracks that the verifier did not reject.

    `plane_indices` holds each track's index into `images`.
    """
    indices, boxes, outputs = verification.indices, verification.boxes, verification.outputs
    for row in _schedule_crops(tracks, indices, boxes, outputs, stamp).tolist():
        image = images[int(plane_indices[indices[row]])]
        tracks["shape_logits"][indices[row]] = compute_shape_logits(image, boxes[row].tolist())
    _combine_logits(
        tracks, indices, boxes, outputs, verification.class_weights, verification.logit_offsets
    )


@kernel
def compute_drone_margin(shape_logits: np.ndarray) -> float:
    """Return the drone's logit less the largest other one. The background's is 0."""
    best_other = 0.0
    for index in range(len(CLASSES)):
        best_other = best_other if index == DRONE_INDEX else max(best_other, shape_logits[index])
    return float(shape_logits[DRONE_INDEX] - best_other)


@kernel
def interpolate_value(x: float, limits: tuple[float, float], values: tuple[float, float]) -> float:
    fraction = min(max((x - limits[0]) / (limits[1] - limits[0]), 0.0), 1.0)
    return values[0] + fraction * (values[1] - values[0])


@kernel
def _get_min_verifier_logit(track: np.void) -> float:
    return _MIN_PROPOSED_VERIFIER_LOGIT if track["is_proposed"] else _MIN_VERIFIER_LOGIT


@kernel
def _compute_bonus(track: np.void, size: float, verifier_logit: float) -> float:
    """Return what a track's shape adds to its FLYING logit.

    Only a drone's counts, because clutter too often resembles the other classes. A blurred or faint
    target shows no shape either, so the bonus is negative only for a proposed or a large new track.
    """
    if track["is_proposed"]:
        margin = track["shape_logits"][DRONE_INDEX] - _NEUTRAL_SHAPE_LOGIT
        bonus = _PROPOSED_SHAPE_LOGIT_GAIN * margin
        return float(min(max(bonus, -_MAX_PROPOSED_BONUS), _MAX_PROPOSED_BONUS))
    if track["id"] == 0 and size >= _MIN_PENALTY_SIZE_PX and max(track["shape_logits"]) < 0:
        return -_BACKGROUND_PENALTY
    if size < _MIN_BONUS_SIZE_PX or verifier_logit >= _MAX_VERIFIER_LOGIT:
        return 0.0
    if compute_drone_margin(track["shape_logits"]) < 0:
        return 0.0
    drone_logit = track["shape_logits"][DRONE_INDEX]
    return float(min(max(drone_logit - _NEUTRAL_SHAPE_LOGIT, 0.0), _MAX_LOGIT_BONUS))


@kernel
def _schedule_crops(
    tracks: np.ndarray, indices: np.ndarray, boxes: np.ndarray, outputs: np.ndarray, stamp: float
) -> np.ndarray:
    """Return the rows whose tracks need a new crop, and set when those crops expire."""
    due_rows, count = np.empty(len(indices), np.int64), 0
    for row in range(len(indices)):
        track, logit = tracks[indices[row]], outputs[row, FLYING]
        age, size = stamp - track["start_time"], max(boxes[row, 2], boxes[row, 3])
        # A bonus reuses an earlier crop only while a confirmed track is measured.
        is_measured_target = track["id"] > 0 and track["miss_count"] == 0
        has_bonus = track["is_proposed"] or _compute_bonus(track, size, logit) > 0
        is_stale = has_bonus and not is_measured_target
        if logit > _get_min_verifier_logit(track) and (
            is_stale or age >= track["shape_expiry_age"]
        ):
            interval = interpolate_value(age, _REFRESH_AGES_S, _REFRESH_INTERVALS_S)
            track["shape_expiry_age"], due_rows[count], count = age + interval, row, count + 1
    return due_rows[:count]


@kernel
def _combine_logits(
    tracks: np.ndarray,
    indices: np.ndarray,
    boxes: np.ndarray,
    outputs: np.ndarray,
    class_weights: np.ndarray,
    logit_offsets: np.ndarray,
) -> None:
    """Write the tracks' shape logits into `outputs`, `class_weights` and `logit_offsets`."""
    for row in range(len(indices)):
        track, logit = tracks[indices[row]], outputs[row, FLYING]
        if logit <= _get_min_verifier_logit(track):
            continue
        size = max(boxes[row, 2], boxes[row, 3])
        logit_offsets[row, FLYING] = _compute_bonus(track, size, logit)
        outputs[row, FLYING] += logit_offsets[row, FLYING]
        class_weights[row] = interpolate_value(size, _WEIGHT_SIZES_PX, _VERIFIER_WEIGHTS)
        shape_weight = interpolate_value(size, _WEIGHT_SIZES_PX, _SHAPE_WEIGHTS)
        drone_bias = interpolate_value(size, _WEIGHT_SIZES_PX, _DRONE_BIASES)
        drone_logit = float(track["shape_logits"][DRONE_INDEX])
        drone_bias *= interpolate_value(drone_logit, _BIAS_SHAPE_LOGITS, _BIAS_FACTORS)
        for index in range(len(CLASSES)):
            column, offset = _CLASS_START + index, shape_weight * track["shape_logits"][index]
            offset += drone_bias * (index == DRONE_INDEX)
            logit_offsets[row, column] = offset
            outputs[row, column] = class_weights[row] * outputs[row, column] + offset
