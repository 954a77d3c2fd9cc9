"""Live fusion: a watermark over the stations' clocks decides when a result is complete."""

import math
from collections import deque
from collections.abc import Iterator
from statistics import median_high

from uav_detect.fusion.fusion import Fusion
from uav_detect.fusion.results import FusionResult
from uav_detect.fusion.station import MAX_DETECTIONS_PER_SCAN, BearingScan

_STATION_TIMEOUT_S = 2.0
_CLOCK_SKEW_MARGIN_S = 2.0  # beyond max_delay
_MAX_LEAD_S = 120.0  # scans further ahead of the reference time are dropped


class TimeSynchronizer:
    """Gives the results of a replay of the same scans, provided that they arrive in time.

    `now` is in seconds on any steady clock. It only drives timeouts.
    """

    def __init__(self, fusion: Fusion) -> None:
        self.fusion = fusion
        self.late_scan_count = 0
        self._max_delay = fusion.parameters.max_delay
        self._max_skew = self._max_delay + _CLOCK_SKEW_MARGIN_S
        self._first_arrival = math.inf
        self._latest_scan_times: dict[str, float] = {}
        self._last_arrivals: dict[str, float] = {}
        self._last_overflows: dict[str, float] = {}
        # The median of the stations' times, so that one wrong clock has no effect.
        self._reference_time = self._watermark = -math.inf
        self._reference_history: deque[tuple[float, float]] = deque()
        self._overdue_time = -math.inf  # the reference time max_delay ago

    def add_scan(self, scan: BearingScan, now: float) -> None:
        latest_time = self._latest_scan_times.get(scan.station, -math.inf)
        if not latest_time - self._max_skew < scan.time < latest_time:
            self._latest_scan_times[scan.station] = scan.time
        self._last_arrivals[scan.station], self._first_arrival = now, min(self._first_arrival, now)
        if len(scan.rays) > MAX_DETECTIONS_PER_SCAN:
            self._last_overflows[scan.station] = now
        self._reference_time = median_high(self._get_active_times(now))
        if self._reference_time < self._watermark - self._max_skew:
            self.fusion.reset()
            self._reference_history.clear()
            self._watermark = self._overdue_time = -math.inf
        self.late_scan_count += scan.time <= self._watermark
        if self._watermark - self._max_skew < scan.time < self._reference_time + _MAX_LEAD_S:
            self.fusion.add(scan)

    def pop_results(self, now: float) -> Iterator[FusionResult]:
        """Yield the results for which every station has reported, or max_delay has elapsed."""
        active_times = self._get_active_times(now)
        if active_times:
            self._reference_time = median_high(active_times)
        self._reference_history.append((now, self._reference_time))
        while self._reference_history[0][0] < now - self._max_delay:
            self._overdue_time = self._reference_history.popleft()[1]
        times = [time for time in active_times if time > self._overdue_time - _CLOCK_SKEW_MARGIN_S]
        complete_time = min([*times, self._reference_time - self.fusion.parameters.min_delay])
        self._watermark = max(self._watermark, complete_time, self._overdue_time)
        if math.isfinite(self._watermark):
            yield from self.fusion.advance(self._watermark)

    def are_all_timed_out(self, now: float) -> bool:
        return now - max(self._last_arrivals.values(), default=-math.inf) > _STATION_TIMEOUT_S

    def find_problems(self) -> dict[str, str]:
        """Return a message for each station with missing or unusable scans at the last arrival."""
        now = max(self._last_arrivals.values(), default=0.0)
        problems = {}
        for name in (station.name for station in self.fusion.stations):
            age = now - self._last_arrivals.get(name, self._first_arrival + _STATION_TIMEOUT_S)
            # Extrapolated by the age, which matters for a station with a low rate.
            lead = self._latest_scan_times.get(name, math.nan) + age - self._reference_time
            if age > _STATION_TIMEOUT_S:
                has_sent = name in self._last_arrivals
                problems[name] = "has stopped sending" if has_sent else "has sent nothing"
            elif lead < -self._max_delay or lead > self._max_skew:
                skew = f"{abs(lead):.1f} s {'ahead of' if lead > 0 else 'behind'} the others"
                problems[name] = f"is {skew}: check its clock, its time_offset and the network"
            elif now - self._last_overflows.get(name, -math.inf) < _STATION_TIMEOUT_S:
                problems[name] = (
                    f"sends over {MAX_DETECTIONS_PER_SCAN} detections a frame, which are not used"
                )
        return problems

    def _get_active_times(self, now: float) -> list[float]:
        since, arrivals = now - self._max_delay, self._last_arrivals
        return [time for name, time in self._latest_scan_times.items() if arrivals[name] >= since]
