import cv2
import numpy as np
import pytest

from uav_detect.motion.translation_estimator import TranslationEstimator

OVERLAY = ("2026-05-17 14:02:55 Sunday", "AZ 213.63 EL -1.77", "FOV 0.73 IR white hot")


@pytest.mark.parametrize("has_overlay", [False, True])
@pytest.mark.parametrize("steps", [[3] * 20, [0] * 5 + [47, 62] + [0] * 5, [2, -4, 3, -2, 1] * 4])
def test_pans_steps_and_shake_are_followed(steps, has_overlay):
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(128, 300, (300, 700)), (0, 0), 2)
    texture, estimator = texture.clip(0, 255).astype(np.uint8), TranslationEstimator()
    for index, offset in enumerate(np.cumsum([0, *steps])):
        image = texture[:, 20 + offset : 420 + offset].copy()
        for row, text in enumerate(OVERLAY if has_overlay else ()):
            cv2.putText(image, text, (5, 20 + 24 * row), 0, 0.7, (255,), 2)
        assert estimator.estimate_shift(image, index / 25, 1.0) is not None
    assert estimator.position == pytest.approx((-offset, 0), abs=2.5)


def test_a_pan_along_roofs_behind_an_overlay_is_measured_in_every_frame():
    rng, estimator = np.random.default_rng(0), TranslationEstimator()
    scene = np.full((300, 800), 100, np.uint8)
    scene[150:] = rng.integers(0, 256, (10, 1)).repeat(15, axis=0)  # these edges lie along the pan
    texture = cv2.GaussianBlur(rng.normal(128, 500, (70, 800)), (0, 0), 2)
    scene[230:] = texture.clip(0, 255)
    shifts = []
    for index in range(20):
        image = scene[:, 12 * index : 400 + 12 * index].copy()
        for row, text in enumerate(OVERLAY):
            cv2.putText(image, text, (5, 20 + 24 * row), 0, 0.7, (255,), 2)
        shifts.append(estimator.estimate_shift(image, index / 25, 1.0))
    assert shifts[2:] == [pytest.approx((-12, 0), abs=1)] * 18


def test_sensor_noise_gives_no_shift():
    rng, estimator = np.random.default_rng(0), TranslationEstimator()
    for index in range(20):
        image = rng.normal(128, 4, (300, 400)).astype(np.uint8)
        assert estimator.estimate_shift(image, index / 25, 4.0) == (0, 0)
