import numpy as np
import pytest

from uav_detect.imaging.defective_pixels import DefectivePixelCorrector
from uav_detect.imaging.validation import convert_to_grey


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_single_pixels_are_corrected_and_a_small_target_is_preserved(dtype):
    scene = np.random.default_rng(0).normal(7000, 2, (60, 80)).astype(dtype)
    scene[30, 40:42] = 7200
    raw = scene.copy()
    raw[0, 0], raw[59, 10], raw[20, 79], raw[12, 13] = 0, 16383, 0, 7100
    corrected = DefectivePixelCorrector().correct_frame(convert_to_grey(raw), 0.0, 2.0)
    assert np.abs(corrected.astype(float) - scene).max() < 10
    assert raw[12, 13] == 7100
