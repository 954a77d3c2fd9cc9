"""Recording each event as a clip from before to after it, a snapshot, and a row in a log."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import cv2
import numpy as np

from uav_detect.detection import Detection
from uav_detect.errors import UavDetectError
from uav_detect.io.frame import Frame
from uav_detect.io.writers.annotation import VideoWriter
from uav_detect.io.writers.event_store import EventStore

_MARGIN_S = 5.0  # before and after an event
_CLIP_FPS = 10.0  # frames are buffered as JPEG, and each costs a few milliseconds
_JPEG_QUALITY = 90
_MAX_CLIP_DURATION_S = 30.0  # later events start a new clip
_MAX_QUEUED_FRAME_COUNT = 6
_MAX_QUEUED_CLIP_COUNT = 2


class _EncodedFrame(NamedTuple):
    stamp: float
    jpeg: np.ndarray


@dataclass
class _Clip:
    name: str
    start_stamp: float
    end_stamp: float = 0.0
    frames: SimpleQueue[_EncodedFrame | None] = field(default_factory=SimpleQueue)
    """Written as they arrive, so that a shutdown has little left to do. None ends the clip."""


class EventRecorder:
    """Works on its own threads. Unless `is_blocking`, it drops frames rather than wait."""

    def __init__(
        self,
        directory: Path,
        quota_bytes: float,
        annotate_frame: Callable[[Frame, Sequence[Detection]], np.ndarray],
        *,
        is_blocking: bool = False,
    ) -> None:
        self.error = ""
        """Why the last write failed, until one succeeds."""
        self.store = EventStore(directory, quota_bytes)
        self._annotate_frame, self._is_blocking = annotate_frame, is_blocking
        self._encoder, self._writer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._frame_slots = threading.Semaphore(_MAX_QUEUED_FRAME_COUNT)
        self._clip_slots = threading.Semaphore(_MAX_QUEUED_CLIP_COUNT)
        self._recent_frames: deque[_EncodedFrame] = deque(maxlen=round(2 * _MARGIN_S * _CLIP_FPS))
        self._clip: _Clip | None = None
        self._last_tick: int | None = None

    def add_frame(
        self, frame: Frame, detections: Sequence[Detection], events: Sequence[Detection]
    ) -> None:
        tick = int(frame.stamp * _CLIP_FPS)
        if tick == self._last_tick and not events:
            return
        has_slot = self._frame_slots.acquire(blocking=self._is_blocking)
        if has_slot or events:
            self._last_tick = tick
            arguments = frame, list(detections), list(events)
            future = self._encoder.submit(self._run_task, self._record_frame, *arguments)
            if has_slot:
                future.add_done_callback(lambda _: self._frame_slots.release())

    def close(self) -> None:
        """Finish the clip in progress."""
        self._encoder.submit(self._end_clip)
        self._encoder.shutdown()
        self._writer.shutdown()
        self.store.close()

    def _run_task(self, task: Callable[..., None], *arguments: Any) -> None:
        try:
            task(*arguments)
        except (OSError, UavDetectError, cv2.error) as error:
            self._report_error(error)

    def _report_error(self, reason: object) -> None:
        if not self.error:
            logging.getLogger(__name__).warning("evidence is not being saved: %s", reason)
        self.error = f"evidence is not being saved: {reason}"

    def _record_frame(
        self, frame: Frame, detections: list[Detection], events: list[Detection]
    ) -> None:
        stamp, canvas = frame.stamp, self._annotate_frame(frame, detections)
        jpeg = cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
        if self._recent_frames and stamp < self._recent_frames[-1].stamp:  # the source restarted
            self._end_clip()
            self._recent_frames.clear()
        if clip := self._clip:
            is_too_long = events and stamp + _MARGIN_S - clip.start_stamp > _MAX_CLIP_DURATION_S
            if stamp > clip.end_stamp or is_too_long:
                self._end_clip()
        self._recent_frames.append(_EncodedFrame(stamp, jpeg))
        if self._clip:
            self._clip.frames.put(self._recent_frames[-1])
        for event in events:
            stem = self.store.append_event(stamp, event, self._clip.name if self._clip else None)
            self._clip = self._clip or self._start_clip(f"{stem}.mp4", stamp - _MARGIN_S)
            self._clip.end_stamp = stamp + _MARGIN_S
            with self.store.create_file(f"{stem}.jpg") as path:
                path.write_bytes(jpeg.tobytes())

    def _start_clip(self, name: str, start_stamp: float) -> _Clip:
        clip = _Clip(name, start_stamp)
        for frame in self._recent_frames:
            if frame.stamp >= start_stamp:
                clip.frames.put(frame)
        if self._clip_slots.acquire(blocking=self._is_blocking):
            future = self._writer.submit(self._run_task, self._write_clip, clip)
            future.add_done_callback(lambda _: self._clip_slots.release())
        else:
            self._report_error("the disk or the processor is too slow for so many clips")
        return clip

    def _end_clip(self) -> None:
        if self._clip:
            self._clip.frames.put(None)
        self._clip = None

    def _write_clip(self, clip: _Clip) -> None:
        with (
            self.store.create_file(clip.name) as path,
            closing(VideoWriter(path, _CLIP_FPS)) as video,
        ):
            previous_tick = None
            for frame in _receive_frames(clip):
                tick = int(frame.stamp * _CLIP_FPS)
                image = cv2.imdecode(frame.jpeg, cv2.IMREAD_COLOR)
                # A slow camera's frames are repeated, so that the clip plays in real time.
                for _ in range(1 if previous_tick is None else tick - previous_tick):
                    video.write_frame(image)
                previous_tick = tick
        self.error = ""


def _receive_frames(clip: _Clip) -> Iterator[_EncodedFrame]:
    """Yield frames until the clip ends, or until a failed camera times out."""
    with suppress(Empty):
        while frame := clip.frames.get(timeout=_MAX_CLIP_DURATION_S):
            yield frame
