"""A token bucket of processor time, so that encoding leaves the machine to the detectors."""

import threading
import time

_MAX_DEFICIT_S = 1.0  # so that a long overload does not throttle the thread after it has ended


class CpuBudget:
    """Throttles one thread, so that the whole process averages at most `process_fraction` cores.

    The process may exceed that by `burst_s` CPU seconds. However much the other threads use, the
    throttled one gets `min_thread_fraction` cores.
    """

    def __init__(self, process_fraction: float, min_thread_fraction: float, burst_s: float) -> None:
        self.stop_event = threading.Event()
        self._process_fraction, self._min_thread_fraction = process_fraction, min_thread_fraction
        self._burst_s = self._balance_s = burst_s
        self._times = time.monotonic(), time.process_time(), 0.0

    def wait_for_credit(self) -> None:
        """Call it on that thread between units of work. Raises InterruptedError once stopped."""
        times = time.monotonic(), time.process_time(), time.thread_time()
        wall_s, process_s, thread_s = (a - b for a, b in zip(times, self._times, strict=True))
        balance_s = self._balance_s + self._process_fraction * wall_s - process_s
        self._times, self._balance_s = times, min(max(balance_s, -_MAX_DEFICIT_S), self._burst_s)
        max_delay_s = thread_s / self._min_thread_fraction - thread_s
        if self.stop_event.wait(
            min(max(-self._balance_s, 0) / self._process_fraction, max_delay_s)
        ):
            raise InterruptedError
