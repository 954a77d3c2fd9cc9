"""Classification of each station's bearings against the tracks of the other stations.

An error here is an angular residual divided by its gate angle.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from uav_detect.fusion.bearings import Bearings
from uav_detect.fusion.station import Station
from uav_detect.fusion.track import Track
from uav_detect.fusion.triangulation import TARGET_SIZE_M, compute_norms, triangulate_rays

_MIN_BIAS_ERROR, _MAX_BIAS_ERROR = 1.3, 8.0
_MIN_MOVING_RATE_RAD_S = 0.03
_MAX_DRIFT_RAD_S, _MAX_DRIFT_TO_RATE = 0.015, 0.3  # of a steady residual; these add up
_MAX_STEADY_TIME_S = 2.0
_DETECTION_RANGE_FACTOR = 2.0  # times the largest range of the track's own stations
# The leave-one-out test applies to tracks with few bearings and a high normalised residual.
_MAX_LEAVE_ONE_OUT_COUNT, _MIN_LEAVE_ONE_OUT_RESIDUAL = 5, 0.015
_MAX_INLIER_RMS_ERROR = 0.3
_MIN_RUNNER_UP_RATIO, _MIN_RUNNER_UP_MARGIN = 2.0, 0.08  # between RMS errors

Fix = tuple[Track, np.ndarray]
"""A track, and its rows in the bearings."""


class ResidualClass(Enum):
    CONSISTENT = auto()
    BIASED = auto()
    """A small, steady offset: the same target, at a wrong bearing."""
    INCONSISTENT = auto()
    """The target is in view, but the station tracks another object: a fault, or a bird."""
    UNRELATED = auto()
    """The station tracks another object, and the target is out of its view or range."""


class Residual(NamedTuple):
    station_index: int
    kind: ResidualClass
    measured_ray: np.ndarray
    expected_ray: np.ndarray
    target_position: np.ndarray


class _ResidualHistory(NamedTuple):
    last_residual: np.ndarray
    steady_time: float
    """Seconds in which the residual was steady, less those in which it was not."""


class _Outlier(NamedTuple):
    row: int
    is_biased: bool
    expected_ray: np.ndarray

    def create_residual(self, bearings: Bearings, track: Track) -> Residual:
        rays = bearings.rays[self.row], self.expected_ray
        station_index = int(bearings.station_indices[self.row])
        return Residual(station_index, ResidualClass.BIASED, *rays, track.position.copy())


class ResidualClassifier:
    def __init__(self, stations: Sequence[Station]) -> None:
        self._stations = stations
        self._histories: dict[tuple[int, int], _ResidualHistory] = {}  # by track and tracklet id

    def classify_residuals(
        self, fixes: Sequence[Fix], bearings: Bearings, gate_angles: np.ndarray, dt: float
    ) -> Iterator[Residual]:
        """Yield residuals for each track and station, from its own or nearest free bearing."""
        is_free = np.ones(len(bearings), bool)
        for _, rows in fixes:
            is_free[rows] = False
        previous, self._histories = self._histories, {}
        for track, rows in fixes:
            # An outlier with high leverage biases the track, which hides its residual.
            if (
                2 < len(rows) <= _MAX_LEAVE_ONE_OUT_COUNT
                and track.normalized_residual > _MIN_LEAVE_ONE_OUT_RESIDUAL
                and (outlier := _find_outlier_bearing(bearings, rows, gate_angles))
                and outlier.is_biased
            ):
                yield outlier.create_residual(bearings, track)
            else:
                yield from self._classify_track(
                    track, rows, is_free, bearings, gate_angles, previous, dt
                )

    def _classify_track(
        self,
        track: Track,
        rows: np.ndarray,
        is_free: np.ndarray,
        bearings: Bearings,
        gate_angles: np.ndarray,
        previous: dict[tuple[int, int], _ResidualHistory],
        dt: float,
    ) -> Iterator[Residual]:
        position = track.position.copy()
        expected, ranges, errors = _compute_errors(position, bearings, slice(None), gate_angles)
        free_rows = sorted(np.flatnonzero(is_free).tolist(), key=errors.__getitem__)
        nearest_rows: dict[int, int] = {}
        for row in [*rows.tolist(), *free_rows]:
            nearest_rows.setdefault(int(bearings.station_indices[row]), row)
        for station_index, row in nearest_rows.items():
            rays = bearings.rays[row], expected[row]
            if errors[row] <= 1 or row in rows:
                # The intersection of only two bearings is weak evidence.
                if len(rows) > 2 or row not in rows:
                    yield Residual(station_index, ResidualClass.CONSISTENT, *rays, position)
                continue
            key = track.id, int(bearings.tracklet_ids[row])
            rate = compute_norms(bearings.rates[row])
            self._histories[key] = _update_history(previous.get(key), rays[0] - rays[1], rate, dt)
            is_steady = errors[row] < _MAX_BIAS_ERROR and self._histories[key].steady_time >= 0
            if len(rows) == 2 and errors[row] < _MAX_BIAS_ERROR:
                # The faulty station may be one of the track's own two.
                outlier = _find_outlier_bearing(bearings, np.append(rows, row), gate_angles)
                if outlier and outlier.row != row and outlier.is_biased and is_steady:
                    yield outlier.create_residual(bearings, track)
                if not outlier or outlier.row != row:
                    continue
            is_static_clutter = not is_steady and rate < _MIN_MOVING_RATE_RAD_S
            if errors[row] < _MIN_BIAS_ERROR or is_static_clutter:
                continue
            is_in_range = ranges[row] < _DETECTION_RANGE_FACTOR * ranges[rows].max()
            if is_steady:
                kind = ResidualClass.BIASED
            elif is_in_range and self._stations[station_index].is_in_view(position)[0]:
                kind = ResidualClass.INCONSISTENT
            else:
                kind = ResidualClass.UNRELATED
            yield Residual(station_index, kind, *rays, position)


def _compute_errors(
    points: np.ndarray, bearings: Bearings, rows: np.ndarray | slice, gate_angles: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the expected rays, ranges and errors of `rows` for points of shape (..., 3)."""
    offsets = points[..., None, :] - bearings.origins[rows]
    ranges = compute_norms(offsets).clip(1e-6)
    expected = offsets / ranges[..., None]
    gates = np.hypot(gate_angles[rows], TARGET_SIZE_M / ranges)
    return expected, ranges, compute_norms(expected - bearings.rays[rows]) / gates


def _update_history(
    history: _ResidualHistory | None, residual: np.ndarray, rate: np.ndarray, dt: float
) -> _ResidualHistory:
    if history is None:
        return _ResidualHistory(residual, -dt)
    max_change = dt * (_MAX_DRIFT_RAD_S + _MAX_DRIFT_TO_RATE * rate)
    is_steady = compute_norms(residual - history.last_residual) < max_change
    time = history.steady_time + (dt if is_steady else -dt)
    return _ResidualHistory(residual, min(max(time, -_MAX_STEADY_TIME_S), _MAX_STEADY_TIME_S))


def _find_outlier_bearing(
    bearings: Bearings, rows: np.ndarray, gate_angles: np.ndarray
) -> _Outlier | None:
    """Return the only one of `rows` whose removal makes the rest intersect well, if any."""
    subsets = (np.delete(rows, index) for index in range(len(rows)))
    points = [triangulate_rays(bearings.origins[rest], bearings.rays[rest]) for rest in subsets]
    expected, _, errors = _compute_errors(np.array(points), bearings, rows, gate_angles)
    rms = np.sqrt(((errors**2).sum(axis=1) - errors.diagonal() ** 2).clip(0) / (len(rows) - 1))
    best, runner_up = np.argsort(rms)[:2]
    is_ambiguous = rms[runner_up] < _MIN_RUNNER_UP_RATIO * rms[best] + _MIN_RUNNER_UP_MARGIN
    if rms[best] > _MAX_INLIER_RMS_ERROR or is_ambiguous:
        return None
    is_biased = _MIN_BIAS_ERROR < errors[best, best] < _MAX_BIAS_ERROR
    return _Outlier(int(rows[best]), is_biased, expected[best, best])
