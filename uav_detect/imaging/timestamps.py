"""Detection of invalid, reordered and stalled timestamps."""

import math

from uav_detect.errors import UavDetectError

_STAMP_DECIMAL_COUNT = 6
_MAX_REORDER_DELAY_S = 1.0  # an older stamp means a clock reset
_MAX_OUT_OF_ORDER_COUNT = 5  # consecutive frames
_MAX_REPEAT_COUNT = 2  # a frame may be sent more than once


def validate_stamp(stamp: float) -> float:
    """Return `stamp` seconds, rounded as a video file's are.

    An interval of whole frame periods often equals a threshold, and the last digits would decide.
    """
    if not math.isfinite(stamp):
        raise UavDetectError(f"stamp must be a finite number of seconds, not {stamp}")
    return round(float(stamp), _STAMP_DECIMAL_COUNT)


class OutOfOrderDetector:
    """Distinguishes a reordered frame from a clock reset."""

    def __init__(self) -> None:
        self._consecutive_count = 0

    def is_out_of_order(self, dt: float) -> bool:
        """Call once per frame, with its stamp minus the newest stamp so far, in seconds."""
        is_reordered = (
            -_MAX_REORDER_DELAY_S < dt < 0 and self._consecutive_count < _MAX_OUT_OF_ORDER_COUNT
        )
        self._consecutive_count = self._consecutive_count + 1 if is_reordered else 0
        return is_reordered


class StalledStampDetector:
    """Detects a driver that leaves every stamp at zero or at one value. A first zero is valid."""

    def __init__(self, last_stamp: float | None = None) -> None:
        self.was_stalled = False
        """The result for the latest stamp."""
        self._last_stamp, self._repeat_count = last_stamp, 0

    def is_stalled(self, stamp: float) -> bool:
        """Take the next stamp, in any unit, and return whether the stamps are stalled."""
        self._repeat_count = self._repeat_count + 1 if stamp == self._last_stamp else 0
        self._last_stamp = stamp
        self.was_stalled = self._repeat_count > (_MAX_REPEAT_COUNT if stamp else 0)
        return self.was_stalled
