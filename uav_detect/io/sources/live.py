"""Live sources: the newest frame only, with reconnection."""

import logging
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing

import av
import numpy as np

from uav_detect.errors import UavDetectError
from uav_detect.io.frame import DEFAULT_FPS, Frame, Source
from uav_detect.io.sources.latest_value_queue import LatestValueQueue

Connection = Generator[tuple[np.ndarray | av.VideoFrame, float], None, None]
"""Yields each frame's pixels with the nominal frame rate, or 0 if that is unknown."""

_FRAME_TIMEOUT_S = 1.3
_RETRY_DELAYS_S = (0.1, 0.2, 0.4, 0.8)  # short, so that a camera is seen soon after it returns

_log = logging.getLogger(__name__)


class LiveSource(Source):
    """Reads on its own thread, so that neither a slow consumer nor a hung camera blocks."""

    is_live = True

    def __init__(self, name: str, connect: Callable[[], Connection], fps: float = 0) -> None:
        self.name, self.fps = name, fps or DEFAULT_FPS
        self.outage_count = 0
        self.first_frame_timeout_s = float("inf")
        self._connect = connect
        self._queue: LatestValueQueue[Frame] = LatestValueQueue()
        self._stop_event = threading.Event()
        self._failure_reason = "it does not answer"
        # A step of the system clock must not look like a gap or a loop.
        self._epoch_ns = time.time_ns() - time.monotonic_ns()

    @property
    def dropped_count(self) -> int:
        return self._queue.dropped_count

    def read_frames(self) -> Generator[Frame, None, None]:
        # Not a daemon: one that returns from native code during shutdown aborts the process.
        threading.Thread(target=self._run_reader, daemon=False).start()
        deadline, was_live = time.monotonic() + self.first_frame_timeout_s, False
        try:
            while not self._stop_event.is_set():
                if frame := self._queue.take_item(_FRAME_TIMEOUT_S):
                    if self.error:
                        _log.warning("%s is live", self.name)
                    self.error, was_live = "", True
                    yield frame
                elif not self._stop_event.is_set():
                    self._report_outage(was_live)
                    if not was_live and time.monotonic() > deadline:
                        raise UavDetectError(self.error)
        finally:
            self.stop_reading()

    def stop_reading(self) -> None:
        self._stop_event.set()
        self._queue.close()

    def _report_outage(self, was_live: bool) -> None:
        error = f"no frames from {self.name}: {self._failure_reason}"
        if not self.error:
            self.outage_count += was_live
            _log.warning("%s; retrying", error)
        self.error = error

    def _is_running(self) -> bool:
        return not self._stop_event.is_set() and threading.main_thread().is_alive()

    def _run_reader(self) -> None:
        number = retry_count = 0
        while self._is_running():
            try:
                with closing(self._connect()) as connection:
                    for pixels, fps in connection:
                        number, retry_count, self.fps = number + 1, 0, fps or self.fps
                        self._failure_reason = "it has stopped sending"
                        self._queue.put_item(
                            Frame(pixels, self._epoch_ns + time.monotonic_ns(), number)
                        )
                        if not self._is_running():
                            return
            except UavDetectError as error:
                self._failure_reason = str(error)
            except Exception as error:  # a library's message may hold the URL
                self._failure_reason = f"its frames cannot be read ({type(error).__name__})"
            self._stop_event.wait(_RETRY_DELAYS_S[min(retry_count, len(_RETRY_DELAYS_S) - 1)])
            retry_count += 1
