"""Time to collision from a target's expansion, and its line-of-sight rate.

At a constant closing speed the inverse of the apparent size falls linearly, and reaches zero at
the collision. The estimate needs neither the range nor the physical size.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uav_detect.runtime.jit import kernel

_MIN_MEASUREMENT_COUNT, _MIN_DURATION_S = 4, 0.55
_BEARING_WINDOW_S = 1.5
_ONSET_SIGMAS, _HOLD_SIGMAS = 4.0, 2.5  # significance of the expansion, with hysteresis
_MAX_TIME_TO_COLLISION_S = 60.0  # slower expansion is indistinguishable from aspect or haze changes
_MIN_RELATIVE_RANGE = 0.05  # fitted range / last measured range; extrapolation fails below it

# Expansion as measured between two keyframes.
_RATE_WINDOW_S = 2.0
_RATE_CORRELATION_TIME_S = 1.0  # estimates this close together share their crops

# Expansion from the angular sizes of boxes.
_SIZE_WINDOW_S = 5.0
_MIN_SIZE_COUNT, _MIN_SIZE_DURATION_S = 3, 1.0
_SIZE_CORRELATION_TIME_S = 0.8
_RELATIVE_SIZE_STD, _RELATIVE_OUTLIER_SCALE = 0.03, 0.1
_IRLS_ITERATION_COUNT = 4


class _Expansion(NamedTuple):
    rate: float
    """The inverse of the time to collision, in 1/s."""
    standard_error: float


@dataclass(frozen=True)
class ClosureEstimate:
    """A target's relative motion. A field is None while it cannot be estimated."""

    line_of_sight_rate: np.ndarray | None = None
    """The derivative of the unit ray in the non-rotating frame, in rad/s, shape (3,)."""
    time_to_collision: float | None = None
    """In seconds."""


class TimeToCollisionEstimator:
    """Fits one target's recent measurements, which may be unevenly spaced. Stamps are seconds."""

    def __init__(self) -> None:
        self._measurements = np.zeros((7, 0))  # rows: stamp, size, rate, rate std, ray
        self._is_expanding = False

    def add_measurement(
        self,
        stamp: float,
        ray: np.ndarray,
        angular_size: float = math.nan,
        expansion: tuple[float, float] = (math.nan, math.nan),
    ) -> None:
        """Record one frame. NaN marks what was not measured.

        Args:
            stamp: The frame's time.
            ray: The unit direction to the target in a non-rotating frame, shape (3,).
            angular_size: The target's full length, in radians.
            expansion: The inverse of the time to collision and its standard deviation, in 1/s.
        """
        first = self._measurements[0].searchsorted(stamp - _SIZE_WINDOW_S)
        column = np.array([stamp, angular_size, *expansion, *ray])[:, None]
        self._measurements = np.concatenate([self._measurements[:, first:], column], axis=1)

    def estimate_closure(self, stamp: float) -> ClosureEstimate:
        stamps, sizes, rates, rate_stds = self._measurements[:4]
        times = stamps - stamp
        if len(times) < _MIN_MEASUREMENT_COUNT or times[-1] - times[0] < _MIN_DURATION_S:
            return ClosureEstimate()
        first = times.searchsorted(times[-1] - _BEARING_WINDOW_S)
        first = min(first, len(times) - _MIN_MEASUREMENT_COUNT)
        offsets = times[first:] - times[first:].mean()
        line_of_sight_rate = self._measurements[4:, first:] @ offsets / (offsets @ offsets)
        estimates = _average_rates(times, rates, rate_stds), _fit_sizes(times, sizes)
        rates, errors = np.reshape([estimate for estimate in estimates if estimate], (-1, 2)).T
        precision = np.sum(errors**-2)
        rate = float(rates @ errors**-2 / precision) if precision else 0.0
        min_sigmas = _HOLD_SIGMAS if self._is_expanding else _ONSET_SIGMAS
        is_significant = rate * math.sqrt(precision) > min_sigmas
        self._is_expanding = is_significant and rate > 1 / _MAX_TIME_TO_COLLISION_S
        return ClosureEstimate(line_of_sight_rate, 1 / rate if self._is_expanding else None)


def _average_rates(times: np.ndarray, rates: np.ndarray, stds: np.ndarray) -> _Expansion | None:
    """Return the weighted mean of the recent rates, each counted down to time 0."""
    is_used = (times > -_RATE_WINDOW_S) & np.isfinite(rates)
    if is_used.sum() < _MIN_MEASUREMENT_COUNT:
        return None
    times, rates, weights = times[is_used], rates[is_used], stds[is_used] ** -2
    rate, time = rates @ weights / weights.sum(), times @ weights / weights.sum()
    independent_count = 1 + np.ptp(times) / _RATE_CORRELATION_TIME_S
    relative_range = max(1 + rate * time, _MIN_RELATIVE_RANGE)
    return _Expansion(
        rate / relative_range, (weights.mean() * independent_count) ** -0.5 / relative_range
    )


def _fit_sizes(times: np.ndarray, sizes: np.ndarray) -> _Expansion | None:
    """Fit the angular sizes, which are coarse but span a longer time."""
    times, sizes = times[np.isfinite(sizes)], sizes[np.isfinite(sizes)]
    if len(times) < _MIN_SIZE_COUNT or np.ptp(times) < _MIN_SIZE_DURATION_S:
        return None
    rate, error = _fit_robust_expansion(times, sizes[-1] / sizes)
    redundancy = max(len(times) / (1 + np.ptp(times) / _SIZE_CORRELATION_TIME_S), 1.0)
    return _Expansion(rate, error * math.sqrt(redundancy)) if error > 0 else None


@kernel
def _fit_robust_expansion(times: np.ndarray, ranges: np.ndarray) -> tuple[float, float]:
    """Return the expansion rate at time 0 and its standard error, or zeros past the collision.

    Fits a line to relative `ranges` by iteratively reweighted least squares with Cauchy weights.
    """
    inlier_weights = np.ones(len(times))
    intercept = slope = total = mean_time = sum_tt = variance = 0.0
    for _ in range(_IRLS_ITERATION_COUNT):
        total = mean_time = mean_range = sum_tt = sum_tr = sum_squares = inlier_count = 0.0
        for index in range(len(times)):
            weight = inlier_weights[index] / ranges[index] ** 2
            total += weight
            mean_time += weight * times[index]
            mean_range += weight * ranges[index]
        mean_time, mean_range = mean_time / total, mean_range / total
        for index in range(len(times)):
            weight, t = inlier_weights[index] / ranges[index] ** 2, times[index] - mean_time
            sum_tt, sum_tr = sum_tt + weight * t * t, sum_tr + weight * t * ranges[index]
        slope = sum_tr / sum_tt
        intercept = mean_range - slope * mean_time
        for index in range(len(times)):
            residual = 1 - (intercept + slope * times[index]) / ranges[index]
            inlier_weights[index] = 1 / (1 + (residual / _RELATIVE_OUTLIER_SCALE) ** 2)
            sum_squares += inlier_weights[index] * residual * residual
            inlier_count += inlier_weights[index]
        variance = _RELATIVE_SIZE_STD**2 + sum_squares / max(inlier_count - 2, 0.5)
    if intercept < _MIN_RELATIVE_RANGE:
        return 0.0, 0.0
    rate = -slope / intercept
    error = math.sqrt(variance * (rate**2 / total + (1 - rate * mean_time) ** 2 / sum_tt))
    return rate, error / intercept
