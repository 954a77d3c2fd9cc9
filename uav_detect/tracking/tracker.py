"""Multi-target tracking in the image: constant-velocity Kalman filters and optimal assignment."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from uav_detect.detection import BoxTuple
from uav_detect.runtime.jit import kernel
from uav_detect.tracking.assignment import solve_assignment
from uav_detect.tracking.constant_velocity import (
    compute_gains,
    predict_covariance,
    update_covariance,
)
from uav_detect.tracking.measurement import (
    DISTINCT_SIGNAL_TO_CLUTTER,
    MEASUREMENT_FIELDS,
    get_size,
    is_faint_clutter,
)

# The measurement fields hold the latest measurement, translated to the predicted position.
TRACK_FIELDS = [
    *MEASUREMENT_FIELDS,
    ("uid", np.int64),  # unique from the track's creation; counts from 1
    ("id", np.int64),  # the reported id; 0 while the track is tentative
    ("is_likely_target", np.bool_),  # set by the caller; associated like a confirmed track
    ("measurement_index", np.int64),  # in the latest update, or -1 for a miss
    ("hit_count", np.int64),
    ("miss_count", np.int64),  # consecutive
    ("start_time", np.float64),  # s
    ("last_update_time", np.float64),  # s
    ("velocity_x", np.float64),  # px/s
    ("velocity_y", np.float64),
    ("position_variance", np.float64),  # px²; both axes share the three covariance terms
    ("covariance", np.float64),  # px²/s
    ("velocity_variance", np.float64),  # px²/s²
]

# A target's size is the longer side of its box. A near target is both large and agile in pixels.
_PROCESS_NOISE_STD_PER_SIZE = 2  # 1/s
_MIN_MEASUREMENT_STD_PX = 0.4
_MEASUREMENT_STD_PER_SIZE = 0.06

_GATE_SIGMAS = 3.5
_DISTANCE_TOLERANCE_PER_SIZE = 0.3
_SIZE_OFFSET_PX = 3  # damps the size ratio of very small boxes
_CONTRAST_RATIO_WEIGHT = 0.5
_POLARITY_CHANGE_PENALTY = 0.3
_MAX_DISSIMILARITY = 1.0
# At the predicted position any appearance is accepted, but for a point inside a large target.
_MAX_COINCIDENT_DISTANCE_PX = 1.0
_MAX_LOG_SIZE_RATIO = math.log(8)
_DISSIMILARITY_WEIGHT = 4
_TARGET_BONUS = 4.0
_MAX_JUMP_DISSIMILARITY, _JUMP_COST = 0.5, 30.0  # the cost is above that of any gated pair
_MAX_BLURRED_DISSIMILARITY = 0.8  # between distinct objects: a fast pan smears a target
_MAX_JUMP_TIME_S = 0.05  # for each frame
_MAX_JUMP_MISS_COUNT = 2  # of a distinct target
_VELOCITY_STD_PER_JUMP_SPEED = 0.5
_MIN_DESTINATION_SIGNAL_TO_CLUTTER = 6.0
_INFEASIBLE_COST = 1e6


@cache
def _create_track_dtype(extra_fields: tuple[tuple[str, Any], ...]) -> np.dtype:
    """Return one object per layout: at each call, Numba compares any other field by field."""
    return np.dtype([*TRACK_FIELDS, *extra_fields], align=True)


class Tracker:
    """Per frame: `predict_tracks`, measure, `update_tracks`, then `confirm_track` where due.

    Args:
        initial_velocity_std: Of a new track, in px/s.
        process_noise_std: Of the change in velocity over one second, in px/s.
        max_time_since_update: A confirmed track's lifetime without a measurement, in seconds.
        max_tentative_miss_count: The consecutive misses that a tentative track survives.
        extra_fields: (name, dtype) pairs that the caller owns. They start at zero.
    """

    def __init__(
        self,
        *,
        initial_velocity_std: float,
        process_noise_std: float,
        max_time_since_update: float = 1.0,
        max_tentative_miss_count: int = 2,
        extra_fields: Sequence[tuple[str, Any]] = (),
    ) -> None:
        self.initial_velocity_std = initial_velocity_std
        self.process_noise_std = process_noise_std
        self.max_time_since_update = max_time_since_update
        self.max_tentative_miss_count = max_tentative_miss_count
        self.max_jump_speed = 0.0
        """In px/s: of a jump to a very similar measurement, as by a racing drone or a turret."""
        self.tracks = np.zeros(0, _create_track_dtype(tuple(extra_fields)))
        """A structured array, so that kernels can process it. In order of creation."""
        self._zeroed_tracks = np.zeros(1, self.tracks.dtype)
        self._stamp = 0.0
        self._last_id = self._last_uid = 0

    def predict_tracks(self, stamp: float, shift: tuple[float, float] = (0.0, 0.0)) -> np.ndarray:
        """Return the tracks, predicted to `stamp` seconds and translated by `shift` (dx, dy) px."""
        _predict_states(self.tracks, stamp - self._stamp, *shift, float(self.process_noise_std))
        self._stamp = stamp
        return self.tracks

    def update_tracks(self, measurements: np.ndarray) -> np.ndarray:
        """Associate `MEASUREMENT_DTYPE` records with the tracks, and return the new track array.

        An unassigned measurement starts a tentative track. Expired tracks are deleted.
        """
        # Allocated here, because an array that a kernel returns has a dtype object of its own.
        # As bytes, because `np.empty` inspects each field of a record.
        capacity, dtype = len(self.tracks) + len(measurements), self.tracks.dtype
        updated = np.ndarray(capacity, dtype, np.empty(capacity * dtype.itemsize, np.uint8))
        count, self._last_uid = _update_tracks(
            self.tracks,
            measurements,
            self._stamp,
            float(self.max_jump_speed),
            float(self.initial_velocity_std),
            float(self.max_time_since_update),
            self.max_tentative_miss_count,
            self._last_uid,
            self._zeroed_tracks,
            updated,
        )
        self.tracks = updated[:count]
        return self.tracks

    def confirm_track(self, index: int) -> int:
        """Assign and return the id of `tracks[index]`. Ids count from 1 and are never reused."""
        self._last_id += 1
        self.tracks["id"][index] = self._last_id
        return self._last_id

    def revoke_confirmations(self, selection: np.ndarray) -> None:
        """Make the tracks in the boolean mask `selection` tentative again."""
        self.tracks["id"][selection] = 0

    def merge_tracks(self, survivor: int, duplicate: int) -> None:
        """Give `tracks[survivor]` the older of two ids. The caller then deletes the duplicate."""
        ids = self.tracks["id"]
        ids[survivor] = min(filter(None, ids[[survivor, duplicate]].tolist()), default=0)

    def retain_tracks(self, selection: np.ndarray) -> None:
        """Delete the tracks outside `selection`, a boolean mask or ascending indices."""
        # `take` copies whole records, and indexing copies field by field.
        self.tracks = self.tracks.take(np.arange(len(self.tracks))[selection])

    def clear_tracks(self) -> None:
        """Delete every track. Ids and uids continue to count."""
        self.tracks = self.tracks[:0]


@kernel
def translate_track(track: np.void, dx: float, dy: float) -> None:
    """Move a track's centroid and box by (dx, dy) px."""
    track["x"] += dx
    track["left"] += dx
    track["y"] += dy
    track["top"] += dy


@kernel
def relocate_track(track: np.void, box: BoxTuple, stamp: float) -> None:
    """Replace a track's box by a refined one. For a missed track, that is a measurement."""
    x, y = box[0] + box[2] / 2, box[1] + box[3] / 2
    if track["miss_count"] > 0:
        _correct_motion(track, x, y, _compute_measurement_variance(max(box[2], box[3])), stamp)
    track["left"], track["top"], track["width"], track["height"] = box
    track["x"], track["y"] = x, y


@kernel
def _predict_states(
    tracks: np.ndarray, dt: float, dx: float, dy: float, process_noise_std: float
) -> None:
    for track in tracks:
        translate_track(track, track["velocity_x"] * dt + dx, track["velocity_y"] * dt + dy)
        size = max(track["width"], track["height"])
        density = (process_noise_std + _PROCESS_NOISE_STD_PER_SIZE * size) ** 2
        terms = predict_covariance(
            track["position_variance"], track["covariance"], track["velocity_variance"], dt, density
        )
        track["position_variance"], track["covariance"], track["velocity_variance"] = terms


@kernel
def _compute_measurement_variance(size: float) -> float:
    return (_MIN_MEASUREMENT_STD_PX + _MEASUREMENT_STD_PER_SIZE * size) ** 2


@kernel
def _get_amplitude(contrast: float, temporal_contrast: float) -> float:
    """Return the absolute spatial contrast if it was measured, and else the temporal contrast."""
    return abs(contrast) if contrast != 0 else temporal_contrast


@kernel
def _measure_innovation(track: np.void, measurement: np.void) -> tuple[float, float]:
    """Return the px from the prediction beyond what the sizes explain, and their variance."""
    size = get_size(measurement)
    distance = math.sqrt(
        (measurement["x"] - track["x"]) ** 2 + (measurement["y"] - track["y"]) ** 2
    )
    tolerance = _DISTANCE_TOLERANCE_PER_SIZE * max(get_size(track), size)
    variance = track["position_variance"] + _compute_measurement_variance(size)
    return max(distance - tolerance, 0.0), variance


@kernel
def _is_target(track: np.void) -> bool:
    return bool(track["id"] > 0 or track["is_likely_target"])


@kernel
def is_distinct_target(track: np.void) -> bool:
    """Return whether a confirmed or likely target stood out clearly at its latest measurement."""
    return _is_target(track) and track["signal_to_clutter_ratio"] >= DISTINCT_SIGNAL_TO_CLUTTER


@kernel
def _compute_dissimilarity(track: np.void, measurement: np.void) -> tuple[float, float]:
    """Return the terms for size and for contrast."""
    size_ratio = (get_size(measurement) + _SIZE_OFFSET_PX) / (get_size(track) + _SIZE_OFFSET_PX)
    track_amplitude = _get_amplitude(track["contrast"], track["temporal_contrast"])
    amplitude = _get_amplitude(measurement["contrast"], measurement["temporal_contrast"])
    contrast_term = 0.0
    if track_amplitude > 0 and amplitude > 0:
        is_inverted = measurement["contrast"] * track["contrast"] < 0
        contrast_term = _CONTRAST_RATIO_WEIGHT * abs(math.log(amplitude / track_amplitude))
        contrast_term += _POLARITY_CHANGE_PENALTY * is_inverted
    return abs(math.log(size_ratio)), contrast_term


@kernel
def _compute_costs(
    tracks: np.ndarray, measurements: np.ndarray, stamp: float, max_jump_speed: float
) -> np.ndarray:
    """Return association costs from position, size and contrast, shape (tracks, measurements)."""
    costs = np.empty((len(tracks), len(measurements)))
    for row in range(len(tracks)):
        track = tracks[row]
        is_new = track["hit_count"] == 1 and track["miss_count"] == 0
        # In clutter, a missed track would jump to any similar object.
        is_distinct = max_jump_speed > 0 and is_distinct_target(track)
        jump_time = min(
            stamp - track["last_update_time"], _MAX_JUMP_TIME_S * (1 + track["miss_count"])
        )
        can_jump = is_new or (is_distinct and track["miss_count"] <= _MAX_JUMP_MISS_COUNT)
        max_jump = can_jump * max_jump_speed * jump_time
        for column in range(len(measurements)):
            measurement = measurements[column]
            distance, variance = _measure_innovation(track, measurement)
            costs[row, column] = _INFEASIBLE_COST
            is_outside_gate = distance**2 > _GATE_SIGMAS**2 * variance
            is_source_mismatch = track["is_proposed"] != measurement["is_proposed"]
            if is_source_mismatch or (is_outside_gate and distance > max_jump):
                continue
            if is_distinct and is_faint_clutter(measurement, track):
                continue
            size_term, contrast_term = _compute_dissimilarity(track, measurement)
            dissimilarity = size_term + contrast_term
            if is_outside_gate:
                ratio = measurement["signal_to_clutter_ratio"]
                are_both_distinct = is_distinct and ratio >= DISTINCT_SIGNAL_TO_CLUTTER
                limit = _MAX_BLURRED_DISSIMILARITY if are_both_distinct else _MAX_JUMP_DISSIMILARITY
                if dissimilarity < limit and (
                    is_new or ratio >= _MIN_DESTINATION_SIGNAL_TO_CLUTTER
                ):
                    costs[row, column] = (
                        _JUMP_COST + _DISSIMILARITY_WEIGHT * dissimilarity + distance / max_jump
                    )
            elif dissimilarity < _MAX_DISSIMILARITY or (
                distance < _MAX_COINCIDENT_DISTANCE_PX and size_term < _MAX_LOG_SIZE_RATIO
            ):
                cost = distance**2 / variance + math.log(variance)
                cost += _DISSIMILARITY_WEIGHT * dissimilarity
                costs[row, column] = cost - _TARGET_BONUS * _is_target(track)
    return costs


@kernel
def _correct_motion(track: np.void, x: float, y: float, variance: float, stamp: float) -> None:
    _, velocity_gain = compute_gains(track["position_variance"], track["covariance"], variance)
    track["velocity_x"] += velocity_gain * (x - track["x"])
    track["velocity_y"] += velocity_gain * (y - track["y"])
    terms = update_covariance(
        track["position_variance"], track["covariance"], track["velocity_variance"], variance
    )
    track["position_variance"], track["covariance"], track["velocity_variance"] = terms
    track["hit_count"] += 1
    track["miss_count"], track["last_update_time"] = 0, stamp


@kernel
def _update_state(track: np.void, measurement: np.void, stamp: float) -> None:
    variance = _compute_measurement_variance(get_size(measurement))
    _correct_motion(track, measurement["x"], measurement["y"], variance, stamp)
    # The position is not filtered, so that the box does not lag a manoeuvring target.
    track["left"], track["top"] = measurement["left"], measurement["top"]
    track["width"], track["height"] = measurement["width"], measurement["height"]
    track["x"], track["y"] = measurement["x"], measurement["y"]
    track["contrast"], track["sharpness"] = measurement["contrast"], measurement["sharpness"]
    track["peak_ratio"] = measurement["peak_ratio"]
    track["signal_to_clutter_ratio"] = measurement["signal_to_clutter_ratio"]
    track["temporal_contrast"] = measurement["temporal_contrast"]


@kernel
def _update_tracks(
    tracks: np.ndarray,
    measurements: np.ndarray,
    stamp: float,
    max_jump_speed: float,
    initial_velocity_std: float,
    max_time_since_update: float,
    max_tentative_miss_count: int,
    last_uid: int,
    zeroed_tracks: np.ndarray,
    updated: np.ndarray,
) -> tuple[int, int]:
    """Write the surviving tracks and then the new ones, from `zeroed_tracks[0]`, to `updated`.

    Returns their number, and the last uid in use.
    """
    costs = _compute_costs(tracks, measurements, stamp, max_jump_speed)
    assignment = solve_assignment(costs, _INFEASIBLE_COST)
    is_assigned = np.zeros(len(measurements), np.bool_)
    count = 0
    for row in range(len(tracks)):
        track, index = tracks[row], assignment[row]
        track["measurement_index"] = index
        if index >= 0:
            distance, variance = _measure_innovation(track, measurements[index])
            has_jumped = track["hit_count"] > 1 and distance**2 > _GATE_SIGMAS**2 * variance
            speed = distance / max(stamp - track["last_update_time"], 1e-3)
            if has_jumped:
                # The camera has moved. It may continue to, so the velocity's variance grows.
                track["x"], track["y"] = measurements[index]["x"], measurements[index]["y"]
            _update_state(track, measurements[index], stamp)
            track["velocity_variance"] += has_jumped * (_VELOCITY_STD_PER_JUMP_SPEED * speed) ** 2
            is_assigned[index] = True
        else:
            track["miss_count"] += 1
        is_recent = stamp - track["last_update_time"] <= max_time_since_update
        if (track["id"] > 0 and is_recent) or track["miss_count"] <= max_tentative_miss_count:
            updated[count] = track
            count += 1
    for index in range(len(measurements)):
        if not is_assigned[index]:
            updated[count] = zeroed_tracks[0]
            track = updated[count]
            _update_state(track, measurements[index], stamp)
            track["is_proposed"] = measurements[index]["is_proposed"]
            last_uid += 1
            track["uid"], track["measurement_index"], track["start_time"] = last_uid, index, stamp
            track["position_variance"] = _compute_measurement_variance(get_size(track))
            track["velocity_variance"] = initial_velocity_std**2
            count += 1
    return count, last_uid
