"""Event rates and median values for diagnostics."""

import time
from collections import deque
from statistics import median

_WINDOW_S = 3.0
_MAX_EVENT_COUNT = 300


class EventStatistics:
    """Counts events, and gives the rate and median value over a sliding window."""

    def __init__(self) -> None:
        self.count = 0
        self._last_event_time = time.monotonic()
        self._events: deque[tuple[float, float]] = deque(maxlen=_MAX_EVENT_COUNT)

    def record_event(self, value: float = 0.0) -> None:
        self.count += 1
        self._last_event_time = time.monotonic()
        self._events.append((self._last_event_time, value))

    @property
    def time_since_last(self) -> float:
        """Seconds since the last event, or since construction."""
        return time.monotonic() - self._last_event_time

    @property
    def rate(self) -> float:
        """Events per second."""
        times = [event_time for event_time, _ in self._get_recent_events()]
        return (len(times) - 1) / (times[-1] - times[0]) if len(set(times)) > 1 else 0.0

    @property
    def median(self) -> float:
        return median([value for _, value in self._get_recent_events()] or [0.0])

    def _get_recent_events(self) -> list[tuple[float, float]]:
        start_time = time.monotonic() - _WINDOW_S
        return [event for event in self._events.copy() if event[0] > start_time]
