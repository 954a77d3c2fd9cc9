"""Reading a serialised Detection2DArray. rclpy would build ten objects for each box."""

import math
import struct

from uav_detect.detection import UNKNOWN
from uav_detect.errors import UavDetectError
from uav_detect.fusion.station import MAX_LABEL_LENGTH
from uav_detect.nodes.conversions.cdr import CdrReader

DetectionRow = tuple[str, str, float, float, float, float, float]
"""Track id, label, score, and the box's centre x, centre y, width and height."""

_POSE_WITH_COVARIANCE_SIZE = (7 + 36) * 8  # bytes


def read_detection_rows(raw: bytes) -> tuple[float, list[DetectionRow]]:
    """Return the stamp in seconds, and the detections whose centre is finite."""
    rows = []
    try:
        reader = CdrReader(raw)
        stamp, _ = reader.read_number("i") + reader.read_number() / 1e9, reader.read_bytes()
        for _ in range(reader.read_number()):
            reader.read_number(), reader.read_number(), reader.read_bytes()
            label, score = UNKNOWN, 0.0
            for index in range(reader.read_number()):
                if index:
                    reader.read_bytes()
                    reader.read_doubles(1)
                else:
                    label, (score,) = reader.read_string(), reader.read_doubles(1)
                reader.skip_bytes(_POSE_WITH_COVARIANCE_SIZE)
            x, y, _, width, height = reader.read_doubles(5)
            track_id = reader.read_string()[:MAX_LABEL_LENGTH]
            label = label[:MAX_LABEL_LENGTH] or UNKNOWN
            if math.isfinite(x + y):
                rows.append((track_id, label, score, x, y, width, height))
    except (struct.error, IndexError):
        raise UavDetectError("the message is truncated") from None
    return stamp, rows
