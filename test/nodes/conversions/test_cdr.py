import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from testing import footage
from testing.graph import build_image_message, get_stamp_ns
from uav_detect import Box, Detection, UavDetectError
from uav_detect.io.messages.detection import DETECTIONS, build_detection_array, build_header
from uav_detect.io.messages.image import convert_to_array
from uav_detect.io.messages.image_decoder import COMPRESSED_IMAGE, IMAGE, ImageDecoder
from uav_detect.io.messages.typestore import load_typestore
from uav_detect.nodes.conversions.cdr import create_message, serialize_image

PIXELS = np.random.default_rng(0).integers(0, 256, (17, 19, 3), np.uint8)
ARRAYS = {
    "mono8": PIXELS[:, :, 0],
    "bgr8": PIXELS,
    "bgra8": cv2.cvtColor(PIXELS, cv2.COLOR_BGR2BGRA),
    "mono16": PIXELS[:, :, 0] * np.uint16(201),
    "32FC1": PIXELS[:, :, 0] / np.float32(3),
}


def decode_frame(serialized, type_name=IMAGE):
    (frame,) = ImageDecoder().decode_message(serialized, type_name)
    return frame


@pytest.mark.parametrize("encoding", ARRAYS)
@pytest.mark.parametrize("frame_id", ["", "a", "ab", "abc", "caméra"])
def test_our_wire_format_is_rclpys(encoding, frame_id):
    message = deserialize_message(serialize_image(ARRAYS[encoding], 5 * 10**9 + 7, frame_id), Image)
    assert (message.encoding, message.header.frame_id) == (encoding, frame_id)
    assert get_stamp_ns(message) == 5 * 10**9 + 7
    parsed = decode_frame(serialize_message(message))
    assert (parsed.nanoseconds, parsed.frame_id) == (5 * 10**9 + 7, frame_id)
    assert (parsed.image == ARRAYS[encoding]).all()


def test_a_message_truncated_anywhere_gives_our_error():
    for fields in (footage.encode_image(PIXELS, "mono8"), footage.compress_image(PIXELS)):
        serialized = serialize_message(build_image_message(fields, 1))
        type_name = COMPRESSED_IMAGE if hasattr(fields, "format") else IMAGE
        assert decode_frame(serialized, type_name).image.shape[:2] == (17, 19)
        for length in range(70):
            with pytest.raises(UavDetectError):
                decode_frame(serialized[:length], type_name)


class OldArray(np.ndarray):
    """cv_bridge calls a method that NumPy 2.3 dropped."""

    tostring = np.ndarray.tobytes


@pytest.fixture
def bridge(monkeypatch):
    cv_bridge = pytest.importorskip("cv_bridge")
    if pure := sys.modules.get("cv_bridge.boost.cv_bridge_boost"):
        # The build on PyPI unpacks OpenCV's type codes by hand, and OpenCV 5 has moved the bits.
        monkeypatch.setattr(pure, "CV_MAT_CNWrap", lambda code: code // cv2.CV_8UC2 + 1)
    return cv_bridge.CvBridge()


@pytest.mark.parametrize("encoding", ARRAYS)
def test_cv_bridge_round_trip(bridge, encoding):
    image = ARRAYS[encoding]
    message = deserialize_message(serialize_image(image, 1, ""), Image)
    assert (bridge.imgmsg_to_cv2(message) == image).all()
    for name in (encoding, "passthrough"):
        bridge_message = bridge.cv2_to_imgmsg(image.view(OldArray), name)
        assert (decode_frame(serialize_message(bridge_message)).image == image).all()


@pytest.mark.parametrize("encoding", ["rgb8", "rgba8", "bayer_rggb8", "bayer_bggr8", "bayer_gbrg8"])
def test_colours_are_converted_as_cv_bridge_does(bridge, encoding):
    message = build_image_message(footage.encode_image(PIXELS, encoding), 1)
    assert (convert_to_array(message) == bridge.imgmsg_to_cv2(message, "bgr8")).all()


@pytest.mark.parametrize(
    ("name", "upstream"),
    [
        ("Detection2DArray", "214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"),
        ("Detection3DArray", "793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018"),
    ],
)
def test_generated_vision_msgs_match_upstream(name, upstream):
    description = Path(sys.prefix, "share", "vision_msgs", "msg", f"{name}.json")
    if not description.exists():
        pytest.skip("vision_msgs is the ROS install's own")
    assert f"RIHS01_{upstream}" in description.read_text()


def test_rclpy_reads_the_detections_that_bags_hold():
    detections = [Detection(7, Box(10, 20, 4, 6), 0.9, "bird", (("bird", 0.7), ("drone", 0.3)))]
    store = load_typestore()

    def create_bag_message(type_name, **fields):
        return store.types[type_name](**fields)

    bag_message = build_detection_array(
        create_bag_message, build_header(create_bag_message, 3, "eye"), detections
    )
    read = deserialize_message(
        bytes(store.serialize_cdr(bag_message, DETECTIONS)), Detection2DArray
    )
    assert read == build_detection_array(
        create_message, build_header(create_message, 3, "eye"), detections
    )
    (item,) = read.detections
    assert (item.id, item.bbox.center.position.x, item.bbox.size_y) == ("7", 12, 6)
    assert [result.hypothesis.class_id for result in item.results] == ["bird", "drone"]
