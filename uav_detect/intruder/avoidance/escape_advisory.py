"""Selection of an escape manoeuvre."""

import math
from collections.abc import Sequence

import numpy as np

from uav_detect.intruder.avoidance.threat_assessment import RELEASE_DELAY_S, Threat

_OPTICAL_FORWARD, _OPTICAL_UP = np.array([0.0, 0.0, 1.0]), np.array([0.0, -1.0, 0.0])
_MIN_ZENITH_SINE = 0.1  # nearer to the vertical, the optical axis does not define "right"
_MIN_CROSSING_LENGTHS = 1.0  # a larger miss distance on one side forbids a turn to that side
_HOLD_TIME_S = 2 * RELEASE_DELAY_S
# (right, up) unit vectors, in the order of preference of the rules of the air.
_MANEUVERS = np.array([(1, 0), (0.6, 0.8), (0.6, -0.8), (0, 1), (0, -1), (-1, 0)])


class EscapeAdvisor:
    """Selects a manoeuvre when the first threat appears, and holds it until none remains."""

    def __init__(self) -> None:
        self._maneuver: np.ndarray | None = None
        self._last_threat_time = -math.inf

    def select_maneuver(
        self, threats: Sequence[Threat], stamp: float, up_vector: np.ndarray | None
    ) -> np.ndarray:
        """Return a unit vector in the optical frame, shape (3,), or zero without `threats`.

        `stamp` is in seconds. `up_vector` is the unit vertical in the optical frame, if known.
        """
        if not threats:
            return np.zeros(3)
        up = _OPTICAL_UP if up_vector is None else up_vector
        if np.linalg.norm(np.cross(_OPTICAL_FORWARD, up)) < _MIN_ZENITH_SINE:
            up = _OPTICAL_UP
        right = np.cross(_OPTICAL_FORWARD, up)
        axes = np.array([right / np.linalg.norm(right), up])
        if self._maneuver is None or stamp - self._last_threat_time > _HOLD_TIME_S:
            # Head-on, overtaking and converging all turn right, unless that crosses a path.
            miss_vectors = np.array([threat.miss_vector for threat in threats])
            crossing_lengths = (_MANEUVERS @ axes @ miss_vectors.T).max(axis=1)
            costs = np.maximum(crossing_lengths, _MIN_CROSSING_LENGTHS)
            self._maneuver = _MANEUVERS[costs.argmin()]
        self._last_threat_time = stamp
        return np.asarray(self._maneuver @ axes)
