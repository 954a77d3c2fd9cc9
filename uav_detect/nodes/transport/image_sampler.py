"""Images from a plain image topic, for a station that runs a third-party detector."""

import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from uav_detect.console.inputs import JpegImage, Scan
from uav_detect.console.media.jpeg import IMAGE_RATE_HZ, encode_jpeg
from uav_detect.errors import UavDetectError
from uav_detect.imaging.validation import validate_image
from uav_detect.io.messages.image_decoder import ImageDecoder
from uav_detect.nodes.transport.image_subscriber import ImageSubscriber

_DETECTION_TIMEOUT_S = 0.5
_MAX_STAMP_DIFFERENCE_S = 0.2
_MAX_QUEUED_COUNT = 30
_MATCH_PERIOD_S = 0.5


class ImageSampler:
    def __init__(self, node: Any, topic: str) -> None:
        self._decoder, self._last_tick, self._match_time = ImageDecoder(), -1, 0.0
        self._jpeg_images: deque[tuple[float, JpegImage]] = deque(maxlen=_MAX_QUEUED_COUNT)
        self._scans: deque[Scan] = deque(maxlen=_MAX_QUEUED_COUNT)
        self._images = ImageSubscriber(
            node, self._on_image, self._decoder.report_loss, is_replay=False, topic=topic
        )

    def match_publishers(self) -> None:
        """Call it periodically."""
        if time.monotonic() - self._match_time > _MATCH_PERIOD_S:
            self._match_time = time.monotonic()
            if not self._images.is_open and self._images.has_publisher:
                self._images.open_subscription()
            self._images.match_publishers()

    def close(self) -> None:
        self._images.close()

    def take_images(self, new_scans: Sequence[Scan]) -> list[JpegImage]:
        """Return the images whose detections have arrived or timed out, with their boxes."""
        self._scans += new_scans
        images = []
        while self._jpeg_images:
            arrival_time, jpeg_image = self._jpeg_images[0]
            has_result = self._scans and self._scans[-1].stamp >= jpeg_image.stamp
            if not has_result and time.monotonic() - arrival_time < _DETECTION_TIMEOUT_S:
                break
            self._jpeg_images.popleft()
            scan = min(
                self._scans, key=lambda scan: abs(scan.stamp - jpeg_image.stamp), default=None
            )
            if scan and abs(scan.stamp - jpeg_image.stamp) < _MAX_STAMP_DIFFERENCE_S:
                images.append(jpeg_image._replace(detections=scan.detections))
            else:
                images.append(jpeg_image._replace(has_detections=False))
        return images

    def _on_image(self, serialized: bytes, type_name: str) -> None:
        with suppress(UavDetectError):
            for frame in self._decoder.decode_message(serialized, type_name):
                stamp = frame.stamp or time.time()
                if (tick := int(stamp * IMAGE_RATE_HZ)) != self._last_tick:
                    self._last_tick = tick
                    jpeg_image = encode_jpeg(validate_image(frame.image), stamp, [])
                    self._jpeg_images.append((time.monotonic(), jpeg_image))
