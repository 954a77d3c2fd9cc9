"""A logged flight as a function of time."""

import numpy as np
from scipy.interpolate import Akima1DInterpolator

from uav_detect.errors import UavDetectError

MAX_FIX_INTERVAL_S = 5.0

_MIN_FIX_COUNT = 20
_MIN_GAP_S, _MIN_GAP_INTERVALS = 1.1, 2.5  # a gap in the log exceeds both


class ReferenceTrajectory:
    def __init__(self, times: np.ndarray, positions: np.ndarray) -> None:
        """`times` is (n,) in seconds, in any order, and `positions` (n, 3) ENU in metres."""
        self.times, rows = np.unique(times, return_index=True)
        self.positions = positions[rows]
        if len(rows) < _MIN_FIX_COUNT:
            raise UavDetectError(
                f"a flight needs at least {_MIN_FIX_COUNT} fixes at distinct times, not {len(rows)}"
            )
        intervals = np.diff(self.times)
        if (interval := np.median(intervals)) > MAX_FIX_INTERVAL_S:
            raise UavDetectError(
                f"the median interval between fixes is {interval:g} s, over the limit of "
                f"{MAX_FIX_INTERVAL_S:g} s; check the unit of the time column"
            )
        # Element n applies between fixes n - 1 and n.
        self._is_covered = np.pad(intervals < max(_MIN_GAP_S, _MIN_GAP_INTERVALS * interval), 1)
        # Unlike a cubic spline, it does not overshoot around an outlier.
        self._interpolator = Akima1DInterpolator(self.times, self.positions)

    def interpolate_positions(self, times: np.ndarray) -> np.ndarray:
        """Return the (n, 3) positions at (n,) times, which are clamped to the log's span."""
        return np.asarray(self._interpolator(np.clip(times, self.times[0], self.times[-1])))

    def is_covered(self, times: np.ndarray) -> np.ndarray:
        """Return which of (n,) times are within the log and outside its gaps."""
        return np.asarray(self._is_covered[np.searchsorted(self.times, times)])
