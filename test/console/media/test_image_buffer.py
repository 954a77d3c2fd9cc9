import numpy as np
import pytest

from testing.console import create_detection, render_jpeg
from uav_detect.console.media import image_buffer
from uav_detect.console.media.image_buffer import ImageBuffer
from uav_detect.console.media.jpeg import (
    InvalidJpegError,
    decode_jpeg,
    encode_jpeg,
    parse_jpeg,
    serialize_jpeg,
)

IMAGE = np.zeros((32, 48), np.uint8)


def test_an_empty_sky_is_not_compressed(monkeypatch):
    monkeypatch.setattr(image_buffer, "encode_jpeg", lambda *_: pytest.fail("compressed"))
    buffer = ImageBuffer()
    for index in range(200):
        buffer.add_frame(IMAGE, index / 12, [])


@pytest.mark.parametrize(("track_duration", "first_stamp"), [(1, 7.5), (12, 7.5), (40, 30)])
def test_a_recording_starts_before_its_track_within_a_limit(track_duration, first_stamp):
    buffer = ImageBuffer()
    for index in range(10 * (10 + track_duration) + 1):
        buffer.add_frame(IMAGE, index / 10, [create_detection()] * (index >= 100))
    stamps = [jpeg_image.stamp for jpeg_image in buffer.take_images(3) + buffer.take_images(999)]
    assert stamps == pytest.approx(np.arange(first_stamp, 10.05 + track_duration, 0.1))
    assert buffer.take_images(1) == []


def test_a_serialized_image_is_a_jpeg_with_its_boxes():
    jpeg_image = render_jpeg(12.5, [create_detection(label="鳥")])
    data = serialize_jpeg(jpeg_image)
    assert parse_jpeg(data) == jpeg_image
    assert decode_jpeg(jpeg_image._replace(jpeg=data)).shape == (180, 320, 3)
    for invalid in (b"", jpeg_image.jpeg, data[:40]):
        with pytest.raises(InvalidJpegError):
            parse_jpeg(invalid)


@pytest.mark.parametrize(
    ("dtype", "channels"), [(np.uint8, (4,)), (np.uint16, ()), (np.float32, ())]
)
def test_any_image_gives_a_preview_that_states_its_full_size(dtype, channels):
    jpeg_image = encode_jpeg(np.ones((40, 2000, *channels), dtype), 0, [], is_preview=True)
    assert jpeg_image.size == (2000, 40) and decode_jpeg(jpeg_image).shape == (20, 1000, 3)
