import cv2
import numpy as np
import pytest

from uav_detect.geometry.homography import transform_points


@pytest.mark.parametrize("seed", range(3))
def test_transform_points_matches_opencv(seed):
    rng = np.random.default_rng(seed)
    homography, points = np.eye(3) + rng.normal(0, 0.01, (3, 3)), rng.uniform(0, 10, (5, 2))
    expected = cv2.perspectiveTransform(points[None], homography)[0]
    assert transform_points(points, homography) == pytest.approx(expected)
