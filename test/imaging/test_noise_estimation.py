import cv2
import numpy as np
import pytest

from uav_detect.imaging.noise_estimation import NoiseEstimator


def estimate_from_pair(first, second, noise_std):
    rng, estimator = np.random.default_rng(0), NoiseEstimator(32)
    for scene in (first, second):
        image = (scene + rng.normal(0, noise_std, scene.shape)).round().clip(0, 255)
        estimate = estimator.estimate_noise(image.astype(np.uint8))
    return estimate


def create_smooth_scene(seed):
    levels = np.random.default_rng(seed).uniform(60, 190, (3, 4))
    return cv2.resize(levels, (640, 512), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("noise_std", [3.0, 8.0])
def test_still_scene_gives_its_noise(noise_std):
    scene = create_smooth_scene(1)
    assert estimate_from_pair(scene, scene, noise_std) == pytest.approx(noise_std, rel=0.15)


@pytest.mark.parametrize("seed", range(2, 6))
def test_change_of_view_is_not_noise(seed):
    assert estimate_from_pair(create_smooth_scene(1), create_smooth_scene(seed), 3.0) < 4.5


def test_a_known_shift_of_a_textured_scene_is_not_noise():
    rng, estimator = np.random.default_rng(0), NoiseEstimator(32)
    scene = rng.normal(128, 25, (512, 640))
    for shift in ((0, 0), (4, -2)):
        image = np.roll(scene, shift, axis=(1, 0)) + rng.normal(0, 3, scene.shape)
        estimate = estimator.estimate_noise(image.clip(0, 255).astype(np.uint8), shift)
    assert estimate == pytest.approx(3, rel=0.15)
