"""When the background model is discarded and learnt again."""

import math

_RECURRENCE_WINDOW_S = 0.5  # from the end of training
_MIN_RETRY_INTERVAL_S, _MAX_RETRY_INTERVAL_S = 1.0, 32.0


class ResetPolicy:
    """A global change resets the model, unless it recurs at once.

    Then the scene itself moves, as reeds and waves do, and resets would leave the model untrained.
    It learns that motion instead, and is reset with exponential backoff: after a zoom or a fade,
    its inflated variances would hide targets for minutes.
    """

    def __init__(self) -> None:
        self._start_time: float | None = None
        self._retry_time, self._retry_interval = math.inf, _MIN_RETRY_INTERVAL_S

    def schedule_reset(self, is_global_change: bool, stamp: float) -> bool:
        """Take a trained model's result at `stamp` seconds, and return whether to reset it."""
        if self._start_time is None:
            self._start_time = stamp
        if self._retry_time < math.inf:
            needs_reset = stamp >= self._retry_time
        elif stamp - self._start_time >= _RECURRENCE_WINDOW_S:
            needs_reset, self._retry_interval = is_global_change, _MIN_RETRY_INTERVAL_S
        else:
            needs_reset = False
            if is_global_change:
                self._retry_time = stamp + self._retry_interval
                self._retry_interval = min(2 * self._retry_interval, _MAX_RETRY_INTERVAL_S)
        if needs_reset:
            self._start_time, self._retry_time = None, math.inf
        return needs_reset
