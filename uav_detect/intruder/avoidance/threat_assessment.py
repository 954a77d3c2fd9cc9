"""Threat assessment: an intruder that expands on a constant bearing is on a collision course."""

import math
from dataclasses import dataclass, replace

import numpy as np

from uav_detect.intruder.avoidance.time_to_collision import (
    ClosureEstimate,
    TimeToCollisionEstimator,
)

# The miss angle is the predicted miss distance over the current range. Its limit is the root sum
# of squares of a number of intruder lengths and the error of the ego-motion.
_MAX_MISS_LENGTHS = 3.0
_EGO_MOTION_ERROR_RAD = 0.06
_UNCOMPENSATED_MOTION_ERROR_RAD = 0.13
_HYSTERESIS_FACTOR = 1.4  # widens the limits for a current threat

# Background in a template hides expansion but never adds any, so a threat's collision is postponed
# only slowly, in s/s, and the time stays above a fraction of the measured one.
_MAX_POSTPONEMENT_RATE, _MIN_MEASURED_FRACTION = 0.25, 0.5
_MIN_STEADY_SIZE_PX = 30  # a smaller target's estimate is too noisy to hold on to

_ONSET_DELAY_S = 0.35
RELEASE_DELAY_S = 0.8


@dataclass(frozen=True)
class Threat:
    time_to_collision: float
    """In seconds."""
    miss_vector: np.ndarray
    """The offset at closest approach, in intruder lengths, in the optical frame, shape (3,)."""


class Encounter:
    """One intruder's threat state. Per frame: add measurements to `estimator`, then assess."""

    def __init__(self) -> None:
        self.estimator = TimeToCollisionEstimator()
        self.closure = ClosureEstimate()
        self.threat: Threat | None = None
        self._last_clear_time = self._last_conflict_time = -math.inf
        self._collision_time = self._stamp = -math.inf

    def assess_threat(
        self,
        stamp: float,
        size: float,
        focal_length: float,
        attitude: np.ndarray,
        has_ego_motion: bool,
        warning_time: float,
    ) -> Threat | None:
        """Update `closure` and `threat`, and return the latter.

        Args:
            stamp: In seconds.
            size: The intruder's length, in pixels.
            focal_length: In pixels.
            attitude: The rotation from the optical frame to that of the estimator's rays, (3, 3).
            has_ego_motion: Whether `attitude` includes the camera's rotation in this frame.
            warning_time: The largest time to collision of a new threat, in seconds.
        """
        closure = self.estimator.estimate_closure(stamp)
        dt, self._stamp = stamp - self._stamp, stamp
        if (measured := closure.time_to_collision) is not None:
            if self.threat and size >= _MIN_STEADY_SIZE_PX:
                limit = self._collision_time + _MAX_POSTPONEMENT_RATE * dt - stamp
                measured = min(measured, max(limit, _MIN_MEASURED_FRACTION * measured))
                closure = replace(closure, time_to_collision=measured)
            self._collision_time = stamp + measured
        elif self.threat and stamp < self._collision_time:
            # A frozen or smeared image shows no expansion either, so the countdown continues.
            closure = replace(closure, time_to_collision=self._collision_time - stamp)
        self.closure = closure
        time_to_collision, rate = closure.time_to_collision, closure.line_of_sight_rate
        hysteresis = _HYSTERESIS_FACTOR if self.threat else 1.0
        if (
            time_to_collision is not None
            and rate is not None
            and time_to_collision < hysteresis * warning_time
        ):
            miss_angle, angular_size = rate @ attitude * time_to_collision, size / focal_length
            max_miss_angle = compute_max_miss_angle(angular_size, has_ego_motion)
            if np.linalg.norm(miss_angle) < hysteresis * max_miss_angle:
                self._last_conflict_time = stamp
                if self.threat or stamp - self._last_clear_time > _ONSET_DELAY_S:
                    self.threat = Threat(time_to_collision, miss_angle / angular_size)
                return self.threat
        self._last_clear_time = stamp
        if stamp - self._last_conflict_time > RELEASE_DELAY_S:
            self.threat = None
        return self.threat


def compute_max_miss_angle(angular_size: float | np.ndarray, has_ego_motion: bool) -> np.ndarray:
    """Return the largest miss angle of a new threat. Both angles are in radians."""
    error = _EGO_MOTION_ERROR_RAD if has_ego_motion else _UNCOMPENSATED_MOTION_ERROR_RAD
    return np.asarray(np.hypot(_MAX_MISS_LENGTHS * angular_size, error))
