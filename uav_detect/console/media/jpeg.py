"""Images as self-describing JPEG: a comment segment holds the stamp, size and boxes as JSON."""

import json
import math
import struct
from collections.abc import Sequence

import cv2
import numpy as np

from uav_detect.console.inputs import CameraDetection, JpegImage
from uav_detect.detection import Box
from uav_detect.errors import UavDetectError
from uav_detect.io.writers.overlay import create_canvas

IMAGE_RATE_HZ = 12
"""Training needs at least 10 frames/s, and jitter must not take the rate below that."""

_RECORDING_QUALITY, _PREVIEW_QUALITY = 92, 75
_MAX_PREVIEW_WIDTH_PX = 1280
_MAX_DETECTION_COUNT = 100  # a JPEG segment holds 64 kB
_COMMENT_OFFSET = 20  # after the start marker and the JFIF segment
_COMMENT_HEADER = struct.Struct(">2sH")
_COMMENT_MARKER = b"\xff\xfe"


class InvalidJpegError(UavDetectError):
    """The bytes are not an image."""


def encode_jpeg(
    image: np.ndarray, stamp: float, detections: Sequence[CameraDetection], is_preview: bool = False
) -> JpegImage:
    """Compress a grey, BGR or BGRA image of any depth. A preview is smaller and coarser."""
    height, width = image.shape[:2]
    if image.dtype != np.uint8:
        image = create_canvas(image)
    if is_preview and (divisor := math.ceil(width / _MAX_PREVIEW_WIDTH_PX)) > 1:
        size = width // divisor, max(height // divisor, 1)
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    quality = _PREVIEW_QUALITY if is_preview else _RECORDING_QUALITY
    jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
    return JpegImage(stamp, (width, height), list(detections), jpeg)


def decode_jpeg(jpeg_image: JpegImage) -> np.ndarray:
    """Return the 8-bit BGR image."""
    image = cv2.imdecode(np.frombuffer(jpeg_image.jpeg, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise InvalidJpegError("an image is not a valid JPEG")
    return image


def format_detections(detections: Sequence[CameraDetection]) -> list[list]:
    """Return rows of id, label, score, left, top, width and height."""
    return [
        [item.id, item.label, round(item.score, 2), *(round(value, 1) for value in item.box)]
        for item in detections[:_MAX_DETECTION_COUNT]
    ]


def serialize_jpeg(jpeg_image: JpegImage) -> bytes:
    metadata = [jpeg_image.stamp, jpeg_image.size, format_detections(jpeg_image.detections)]
    comment = json.dumps(metadata, ensure_ascii=False).encode()
    header = _COMMENT_HEADER.pack(_COMMENT_MARKER, len(comment) + 2)
    return b"".join(
        (jpeg_image.jpeg[:_COMMENT_OFFSET], header, comment, jpeg_image.jpeg[_COMMENT_OFFSET:])
    )


def parse_jpeg(data: bytes) -> JpegImage:
    try:
        _, length = _COMMENT_HEADER.unpack_from(data, _COMMENT_OFFSET)
        start, end = _COMMENT_OFFSET + _COMMENT_HEADER.size, _COMMENT_OFFSET + 2 + length
        stamp, (width, height), rows = json.loads(data[start:end])
        detections = [
            CameraDetection(str(row[0]), str(row[1]), float(row[2]), Box(*map(float, row[3:])))
            for row in rows
        ]
        size = max(int(width), 1), max(int(height), 1)
        return JpegImage(float(stamp), size, detections, data[:_COMMENT_OFFSET] + data[end:])
    except (struct.error, ValueError, TypeError, LookupError, OverflowError):
        raise InvalidJpegError("an image has no valid comment segment") from None
