import cv2
import numpy as np
import pytest

from uav_detect.imaging.pyramid import convert_to_uint8

SCENE_REGION = np.s_[100:250, 100:310]
TARGET_REGION = np.s_[180:186, 200:212]


def create_scene(seed=0):
    """Return 400 counts of smooth texture with sensor noise, far from either end of 16 bits."""
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(256, 320)), (0, 0), 12)
    texture = cv2.normalize(texture, None, 22_000, 22_400, cv2.NORM_MINMAX)
    return (texture + np.random.default_rng(seed).normal(0, 2, texture.shape)).astype(np.uint16)


def add_hot_spot(image, radius=30):
    return cv2.circle(image, (50, 50), radius, 65535, -1)


def add_telemetry_rows(image):
    image[:4] = np.random.default_rng(1).integers(0, 65536, image[:4].shape)
    return image


def add_black_corner(image):
    image[:90, :90] = 0
    return image


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize("add_outliers", [add_hot_spot, add_telemetry_rows, add_black_corner])
def test_outliers_leave_the_scene_its_contrast(add_outliers, dtype):
    expected = convert_to_uint8(create_scene())[SCENE_REGION]
    actual = convert_to_uint8(add_outliers(create_scene()).astype(dtype))[SCENE_REGION]
    assert np.ptp(expected) > 120
    assert actual.std() > 0.7 * expected.std()
    assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.99


def test_a_ramp_stays_linear_beside_dead_pixels():
    image = np.tile(np.arange(7000, 7256, dtype=np.uint16), (32, 1))
    image[10, 10], image[20, 20] = 0, 65535
    row = convert_to_uint8(image)[0]
    np.testing.assert_allclose(row, np.linspace(row[0], row[-1], 256), atol=1.5)
    assert row[-1] - row[0] > 150


@pytest.mark.parametrize("excess", [300, 3000, 30_000])
def test_a_small_hot_target_is_brighter_than_the_whole_scene(excess):
    image = create_scene()
    scene_maximum = int(convert_to_uint8(image).max())
    image[TARGET_REGION] = image.max() + excess
    assert convert_to_uint8(image)[TARGET_REGION].min() > scene_maximum + 15


def test_a_target_in_cold_sky_keeps_its_contrast_above_warm_ground():
    image = create_scene()
    image[:200] = image[:200] // 4 + 9000
    image[TARGET_REGION] += 2000
    converted = convert_to_uint8(image).astype(int)
    assert converted[TARGET_REGION].min() > converted[:170].max() + 15


def test_a_growing_hot_spot_does_not_make_the_scene_flicker():
    frames = [
        convert_to_uint8(add_hot_spot(create_scene(r), r) if r else create_scene())
        for r in range(40)
    ]
    changes = np.diff(
        [cv2.blur(frame[SCENE_REGION].astype(float), (9, 9)) for frame in frames], axis=0
    )
    assert np.abs(changes).max() < 3


@pytest.mark.parametrize("shape", [(16, 16), (16, 4001), (4001, 17), (50, 60, 3)])
@pytest.mark.parametrize("value", [np.uint16(0), np.uint16(65535), np.float32(-3.5)])
def test_a_constant_image_stays_constant(shape, value):
    converted = convert_to_uint8(np.full(shape, value))
    assert (converted.shape, converted.dtype, np.ptp(converted)) == (shape, np.uint8, 0)
