from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from testing import footage
from uav_detect import GroundDetector, UavDetectError
from uav_detect.imaging.validation import validate_image
from uav_detect.io.messages.image import convert_to_array

ORANGE = (30, 120, 220)


def convert_to_8_bits(image):
    return footage.convert_to_bgr(image)[:, :, :3] * {1: 1, 2: 1 / 257, 4: 255}[image.itemsize]


@pytest.mark.parametrize("encoding", footage.ENCODINGS)
def test_colours_survive_any_size_padding_and_byte_order(encoding):
    random = np.random.default_rng(0)
    for _ in range(12):
        height, width = random.integers(16, 40, 2).tolist()
        source_image = np.full((height, width, 3), ORANGE, np.uint8)
        source_image[:8, :8] = 0
        padding, big_endian = int(random.integers(0, 6)), bool(random.integers(2))
        image = convert_to_array(footage.encode_image(source_image, encoding, padding, big_endian))
        assert image.shape[:2] == (height, width)
        expected = ORANGE if image.ndim == 3 else (140,) * 3
        assert convert_to_8_bits(image)[10:-1, 10:-1] == pytest.approx(
            np.broadcast_to(expected, (height - 11, width - 11, 3)), abs=3
        )
        assert convert_to_8_bits(image)[:6, :6].max() <= 3


def test_big_endian_counts_are_exact():
    data = bytes([0x1F, 0x40, 0x1F, 0x41]) * 128
    fields = {"height": 16, "width": 16, "step": 32, "is_bigendian": 1, "data": data}
    assert (
        convert_to_array(SimpleNamespace(encoding="mono16", **fields)).tolist()
        == [[8000, 8001] * 8] * 16
    )


def detect_centres(messages):
    detector = GroundDetector()
    detections = [
        detector.detect(convert_to_array(m), index / 30) for index, m in enumerate(messages)
    ]
    return [[item.box.centre for item in items] for items in detections[20:]]


@pytest.mark.parametrize("encoding", [*footage.ENCODINGS, "png", "jpeg"])
def test_every_encoding_gives_the_same_detections(encoding):
    images = footage.render_sky_images(35, 241, 181)
    if encoding in footage.ENCODINGS:
        messages = [footage.encode_image(image, encoding, 3, big_endian=True) for image in images]
    else:
        messages = [footage.compress_image(image, encoding) for image in images]
    detections = detect_centres(messages)
    assert [len(items) for items in detections] == [1] * 15
    plain = detect_centres(footage.encode_image(image, "mono8") for image in images)
    assert np.array(detections) == pytest.approx(np.array(plain), abs=1.5)


def test_compressed_images_follow_image_transport():
    source_image = np.full((20, 20, 3), ORANGE, np.uint8)
    mosaic = footage.encode_image(source_image, "bayer_grbg8").data.reshape(20, 20)
    for format_, stored in [
        ("rgb8; png compressed bgr8", source_image),
        ("rgb8; png compressed rgb8", source_image[:, :, ::-1]),
        ("bayer_grbg8; png compressed ", mosaic),
    ]:
        message = SimpleNamespace(format=format_, data=footage.compress_image(stored).data)
        assert tuple(convert_to_array(message)[9, 9]) == ORANGE
    counts = np.arange(8000, 8400, dtype=np.uint16).reshape(20, 20)
    data = bytes(12) + cv2.imencode(".png", counts)[1].tobytes()
    assert (
        convert_to_array(SimpleNamespace(format="16UC1; compressedDepth", data=data)) == counts
    ).all()


def test_a_step_that_counts_pixels_is_forgiven():
    message = footage.encode_image(footage.render_sky_images()[0], "bgr8")
    message.step = message.width
    assert (convert_to_array(message)[:, :, 0] == footage.render_sky_images()[0]).all()


@pytest.mark.parametrize("encoding", footage.ENCODINGS)
def test_short_data_is_refused(encoding):
    message = footage.encode_image(footage.render_sky_images()[0], encoding)
    message.data = message.data[:-1]
    with pytest.raises(UavDetectError, match="too few"):
        convert_to_array(message)


def test_any_header_gives_an_image_or_our_error():
    random = np.random.default_rng(1)
    decoded = 0
    for _ in range(3000):
        height, width, step = random.choice([0, 1, 2, 3, 17, 20, 40, 160, 2**32 - 1], 3).tolist()
        message = SimpleNamespace(
            height=height,
            width=width,
            step=step,
            encoding=str(random.choice([*footage.ENCODINGS, "64FC1", "16SC1", "", "h264"])),
            is_bigendian=int(random.integers(2)),
            data=random.bytes(int(random.choice([0, 1, 400, 6400]))),
        )
        try:
            with np.errstate(all="ignore"):
                assert validate_image(convert_to_array(message)).shape[:2] == (height, width)
            decoded += 1
        except UavDetectError:
            pass
    assert decoded > 10
    for data in (b"", b"\xff\xd8 not a JPEG"):
        with pytest.raises(UavDetectError, match="compressed image"):
            convert_to_array(SimpleNamespace(format="jpeg", data=data))
