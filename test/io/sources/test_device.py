import cv2
import pytest

from uav_detect import UavDetectError
from uav_detect.io.sources.device import configure_device
from uav_detect.io.sources.parameters import CameraParameters

UNCOMPRESSED = {(640, 480): 30, (1280, 720): 10, (1920, 1080): 5}
WEBCAM = {"YUYV": UNCOMPRESSED, "MJPG": dict.fromkeys([*UNCOMPRESSED, (3840, 2160)], 30)}
THERMAL = {"YU12": {(640, 512): 9}, "Y16 ": {(640, 512): 9, (640, 514): 9}}


class FakeCapture:
    """Like OpenCV's V4L2 capture: it ignores an unknown format, and picks the nearest size."""

    def __init__(self, modes):
        self.modes, self.format = modes, next(iter(modes))
        self.values = {cv2.CAP_PROP_FRAME_WIDTH: 640, cv2.CAP_PROP_FRAME_HEIGHT: 480}
        self.values |= {cv2.CAP_PROP_CONVERT_RGB: 1, cv2.CAP_PROP_FPS: 30}

    @property
    def mode(self):
        width, height = (self.values[cv2.CAP_PROP_FRAME_WIDTH + axis] for axis in (0, 1))
        rates = self.modes[self.format]
        size = min(rates, key=lambda size: abs(size[0] - width) + abs(size[1] - height))
        return self.format, *size, min(rates[size], self.values[cv2.CAP_PROP_FPS])

    def set(self, property_id, value):
        self.values[property_id] = value
        if property_id == cv2.CAP_PROP_FOURCC:
            name = value.to_bytes(4, "little").decode()
            self.format = name if name in self.modes else self.format

    def get(self, property_id):
        name, width, height, fps = self.mode
        return {
            cv2.CAP_PROP_FOURCC: int.from_bytes(name.encode(), "little"),
            cv2.CAP_PROP_FRAME_WIDTH: width,
            cv2.CAP_PROP_FRAME_HEIGHT: height,
            cv2.CAP_PROP_FPS: fps,
        }[property_id]


@pytest.mark.parametrize(
    ("modes", "requested", "expected"),
    [
        (WEBCAM, {}, ("MJPG", 1920, 1080, 30)),
        (WEBCAM, {"width": 640, "height": 480}, ("YUYV", 640, 480, 30)),
        (WEBCAM, {"width": 3840, "height": 2160, "fps": 5}, ("MJPG", 3840, 2160, 5)),
        (WEBCAM, {"width": 1280, "height": 720, "pixel_format": "YUYV"}, ("YUYV", 1280, 720, 10)),
        ({"YUYV": UNCOMPRESSED}, {}, ("YUYV", 640, 480, 30)),
        ({"YUYV": UNCOMPRESSED}, {"fps": 10}, ("YUYV", 1280, 720, 10)),
        (THERMAL, {}, ("Y16 ", 640, 512, 9)),
        (THERMAL, {"pixel_format": "y16"}, ("Y16 ", 640, 512, 9)),
        (THERMAL, {"pixel_format": "YU12"}, ("YU12", 640, 512, 9)),
    ],
)
def test_mode_selection(modes, requested, expected):
    capture = FakeCapture(modes)
    configure_device(capture, CameraParameters(**requested))
    assert capture.mode == expected
    assert capture.values[cv2.CAP_PROP_CONVERT_RGB] == (expected[0] != "Y16 ")


def test_an_unsupported_format_is_an_error():
    with pytest.raises(UavDetectError, match="no format Y16"):
        configure_device(FakeCapture(WEBCAM), CameraParameters(pixel_format="Y16"))
