"""A station's recent frames, from which a recording starts before its track does."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uav_detect.console.inputs import CameraDetection, JpegImage
from uav_detect.console.media.jpeg import encode_jpeg

LEAD_TIME_S = 2.5

_MAX_DURATION_S = 20.0
_TRACK_TIMEOUT_S = 2.0  # a track may end before the console's subscription is matched
_MAX_UNCOMPRESSED_BYTES = 200_000_000  # LEAD_TIME_S of colour 1080p


@dataclass
class _Entry:
    stamp: float
    detections: Sequence[CameraDetection]
    content: np.ndarray | JpegImage

    def compress_image(self) -> JpegImage:
        if isinstance(self.content, np.ndarray):
            self.content = encode_jpeg(self.content, self.stamp, self.detections)
        return self.content


class ImageBuffer:
    """Holds the frames since LEAD_TIME_S before the oldest current track.

    The newest are only referenced, so that an empty sky costs no compression.
    """

    def __init__(self) -> None:
        self._entries: deque[_Entry] = deque()
        self._track_spans: dict[str, tuple[float, float]] = {}  # first and last stamp
        self._last_taken_stamp: float | None = None

    def add_frame(
        self, image: np.ndarray, stamp: float, detections: Sequence[CameraDetection]
    ) -> None:
        if self._entries and stamp <= self._entries[-1].stamp:  # the source restarted
            self.clear_frames()
        self._entries.append(_Entry(stamp, detections, image))
        spans = {k: v for k, v in self._track_spans.items() if stamp - v[1] < _TRACK_TIMEOUT_S}
        for item in detections:
            spans[item.id] = spans.get(item.id, (stamp,))[0], stamp
        self._track_spans = spans
        first_stamp = min([stamp, *(span[0] for span in spans.values())]) - LEAD_TIME_S
        if self._last_taken_stamp is not None:
            first_stamp = min(first_stamp, self._last_taken_stamp)
        while self._entries[0].stamp < max(first_stamp, stamp - _MAX_DURATION_S):
            self._entries.popleft()
        byte_count = 0
        for entry in reversed(self._entries):
            if isinstance(entry.content, np.ndarray):
                byte_count += entry.content.nbytes
                if byte_count > _MAX_UNCOMPRESSED_BYTES or stamp - entry.stamp > LEAD_TIME_S:
                    entry.compress_image()

    def take_images(self, max_count: int) -> list[JpegImage]:
        """Return the oldest images that have not been taken since `rewind_cursor`."""
        last_stamp = self._last_taken_stamp
        entries = [e for e in self._entries if last_stamp is None or e.stamp > last_stamp]
        if entries := entries[:max_count]:
            self._last_taken_stamp = entries[-1].stamp
        return [entry.compress_image() for entry in entries]

    def rewind_cursor(self) -> None:
        self._last_taken_stamp = None

    def clear_frames(self) -> None:
        self._entries.clear()
        self._track_spans, self._last_taken_stamp = {}, None
