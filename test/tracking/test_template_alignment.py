import cv2
import numpy as np
import pytest

from uav_detect.tracking.template_alignment import (
    PATCH_SIZE,
    align_template,
    compute_ncc,
    extract_patch,
)


@pytest.mark.parametrize("seed", range(5))
def test_shift_and_scale_are_recovered(seed):
    rng = np.random.default_rng(seed)
    image = cv2.GaussianBlur(rng.normal(128, 300, (120, 120)), (0, 0), 3).clip(0, 255)
    shift, scale = rng.uniform(-2, 2, 2), rng.uniform(0.95, 1.05)
    warp = np.column_stack([scale * np.eye(2), shift + 59.5 * (1 - scale)])
    warped = cv2.warpAffine(image + 5, warp, (120, 120), flags=cv2.INTER_CUBIC).clip(0, 255)
    template, patch, weights = np.ones((3, PATCH_SIZE, PATCH_SIZE), np.float32)
    roi = np.array([60.0, 60, 40, 30])
    extract_patch(image.astype(np.uint8), roi, template)
    align_template(warped.astype(np.uint8), template, weights, 8.0, roi, patch)
    assert roi[:2] - 60 == pytest.approx(shift, abs=0.1)
    assert roi[2] / 40 == pytest.approx(scale, abs=0.006)
    assert compute_ncc(template, patch, weights)[0] > 0.98
