"""V4L2 devices and GStreamer pipelines, read with OpenCV."""

import logging
import os
from pathlib import Path

import cv2

from uav_detect.errors import UavDetectError
from uav_detect.io.frame import MAX_FPS
from uav_detect.io.sources.live import Connection
from uav_detect.io.sources.parameters import CameraParameters

_THERMAL_FORMAT, _JPEG_FORMAT = (int.from_bytes(code, "little") for code in (b"Y16 ", b"MJPG"))
_DEFAULT_SIZES = ((1920, 1080), (1280, 720), (640, 480))  # a driver picks its nearest mode
_MIN_DEFAULT_FPS = 20.0
_SENSOR_ROW_MULTIPLE = 8  # Boson and Lepton cores have a taller mode with two telemetry rows
_SETTING_TOLERANCE = 0.5
_SIZE_PROPERTIES = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT

_log = logging.getLogger(__name__)


def read_pipeline(pipeline: str) -> Connection:
    if "appsink" not in pipeline:
        pipeline += " ! videoconvert ! appsink drop=true max-buffers=1"
    capture = cv2.VideoCapture(pipeline, cv2.CAP_GSTREAMER)
    if not capture.isOpened():
        raise UavDetectError("the pipeline does not start; try it with gst-launch-1.0")
    yield from _read_capture(capture)


def read_device(path: Path, requested: CameraParameters) -> Connection:
    if not path.exists():
        raise UavDetectError("there is no such device")
    os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", "3")  # OpenCV has no other setting
    capture = cv2.VideoCapture(str(path), cv2.CAP_V4L2)
    if not capture.isOpened():
        raise UavDetectError("it is busy, or no camera, or you are not in the group 'video'")
    yield from _read_capture(capture, requested)


def _read_capture(
    capture: cv2.VideoCapture, requested: CameraParameters | None = None
) -> Connection:
    try:
        if requested:
            configure_device(capture, requested)
        fps = capture.get(cv2.CAP_PROP_FPS)
        while (image := capture.read()[1]) is not None:
            yield image, fps if 0 < fps <= MAX_FPS else 0.0
    finally:
        capture.release()


def configure_device(capture: cv2.VideoCapture, requested: CameraParameters) -> None:
    """Set the requested mode, or else the largest one up to 1080p that has a video rate."""
    formats = _select_formats(capture, requested.pixel_format)
    size = requested.width, requested.height
    modes = [
        (code, *item) for item in ([size] if any(size) else _DEFAULT_SIZES) for code in formats
    ]
    min_fps = requested.fps or _MIN_DEFAULT_FPS
    # USB 2 carries uncompressed 1080p at only 5 frames/s, so large sizes often need MJPG.
    rates = []
    for mode in modes:
        _set_mode(capture, *mode, requested.fps)
        has_size = capture.get(cv2.CAP_PROP_FRAME_WIDTH) == requested.width or not requested.width
        rates.append((has_size, capture.get(cv2.CAP_PROP_FPS)))
        if rates[-1] >= (True, min_fps - _SETTING_TOLERANCE):
            break
    else:
        _set_mode(capture, *modes[rates.index(max(rates))], requested.fps)
    width, height = (round(capture.get(item)) for item in _SIZE_PROPERTIES)
    if formats == [_THERMAL_FORMAT]:
        if not any(size) and height % _SENSOR_ROW_MULTIPLE:
            _set_mode(capture, formats[0], width, height - height % _SENSOR_ROW_MULTIPLE, 0)
        capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
    for name, actual in (
        ("width", width),
        ("height", height),
        ("fps", capture.get(cv2.CAP_PROP_FPS)),
    ):
        if (value := getattr(requested, name)) and abs(actual - value) > _SETTING_TOLERANCE:
            _log.warning("the device gives %s %g, not %g", name, actual, value)


def _select_formats(capture: cv2.VideoCapture, pixel_format: str) -> list[int]:
    """Return the FourCC codes to try, in order of preference."""

    def is_supported(code: int) -> bool:
        capture.set(cv2.CAP_PROP_FOURCC, code)
        return int(capture.get(cv2.CAP_PROP_FOURCC)) == code

    if pixel_format:
        code = int.from_bytes(pixel_format.upper().ljust(4).encode(), "little")
        if not is_supported(code):
            raise UavDetectError(f"it has no format {pixel_format}; see v4l2-ctl")
        return [code]
    default_code = int(capture.get(cv2.CAP_PROP_FOURCC))
    # A thermal camera offers raw counts as Y16, beside an image with automatic gain.
    if is_supported(_THERMAL_FORMAT):
        return [_THERMAL_FORMAT]
    return [default_code, _JPEG_FORMAT] if is_supported(_JPEG_FORMAT) else [default_code]


def _set_mode(capture: cv2.VideoCapture, code: int, width: int, height: int, fps: float) -> None:
    """The format comes first, because it determines the available sizes and rates."""
    properties = cv2.CAP_PROP_FOURCC, *_SIZE_PROPERTIES, cv2.CAP_PROP_FPS
    for property_id, value in zip(properties, (code, width, height, fps), strict=True):
        if value:
            capture.set(property_id, value)
