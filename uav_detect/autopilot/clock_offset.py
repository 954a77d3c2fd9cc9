"""The offset from the autopilot's time since boot to the images' clock."""

import math
from collections import deque

_SAMPLE_COUNT = 10  # at one TIMESYNC a second
_STEP_TOLERANCE_S = 0.05
_MAX_ROUND_TRIP_S = 0.5
_MAX_DRIFT = 1e-3  # s/s
_MAX_ONE_WAY_DELAY_S = 1.0


class ClockOffsetEstimator:
    """Uses the fastest recent TIMESYNC round trip, or else the fastest message. Times are in s."""

    def __init__(self) -> None:
        self._round_trips: deque[tuple[float, float]] = deque(maxlen=_SAMPLE_COUNT)
        self._one_way_offset, self._last_arrival_time = math.inf, 0.0

    def add_round_trip(self, send_time: float, boot_time: float, arrival_time: float) -> None:
        duration, offset = arrival_time - send_time, (send_time + arrival_time) / 2 - boot_time
        if 0 <= duration < _MAX_ROUND_TRIP_S:
            best_duration, best_offset = min(self._round_trips, default=(duration, offset))
            if abs(offset - best_offset) > (duration + best_duration) / 2 + _STEP_TOLERANCE_S:
                self._round_trips.clear()  # one of the clocks has stepped
            self._round_trips.append((duration, offset))

    def convert_time(self, boot_time: float, arrival_time: float) -> float:
        """Return a message's `boot_time` on the clock of its `arrival_time`."""
        delay = arrival_time - boot_time - self._one_way_offset
        if not -_MAX_ONE_WAY_DELAY_S < delay < _MAX_ONE_WAY_DELAY_S:  # a reboot, or a clock step
            self._one_way_offset = math.inf
            self._round_trips.clear()
        drift = _MAX_DRIFT * abs(arrival_time - self._last_arrival_time)
        self._one_way_offset = min(self._one_way_offset + drift, arrival_time - boot_time)
        self._last_arrival_time = arrival_time
        return boot_time + min(self._round_trips, default=(0.0, self._one_way_offset))[1]
