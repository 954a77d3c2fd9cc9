import math

import cv2
import numpy as np
import pytest

from uav_detect.geometry.camera_model import CameraModel
from uav_detect.motion.ego_motion_estimator import EgoMotionEstimator

CAMERA = CameraModel.from_field_of_view(640, 360, math.radians(60))
NO_TARGETS = np.zeros((0, 4))
TERRAIN = cv2.GaussianBlur(np.random.default_rng(0).normal(120, 250, (1200, 1200)), (0, 0), 2.5)


def render_pyramid(rotation, distance):
    """Return a pyramid of flat terrain from 300 m up, after `distance` metres and `rotation`."""
    terrain_to_camera = np.array([[5, 0, -3000], [0, 0, 300], [0, 5, 500 - distance]])
    image = cv2.warpPerspective(
        TERRAIN, CAMERA.matrix @ rotation @ terrain_to_camera, (640, 360), borderValue=200
    )
    image = image.clip(0, 255).astype(np.uint8)
    return [image, cv2.pyrDown(image)]


def test_rotation_is_separated_from_parallax():
    estimator = EgoMotionEstimator()
    for step in range(21):
        rotation = cv2.Rodrigues(np.array([0.02, 0.03, 0.05]) * math.sin(step / 3))[0]
        motion = estimator.estimate_motion(
            render_pyramid(rotation, 4 * step), step / 10, CAMERA, NO_TARGETS, None
        )
    # The nearest terrain has moved down by 30 px in this time.
    assert np.abs(cv2.Rodrigues(motion.attitude @ rotation)[0][:2]).max() * CAMERA.focal_length < 3


def test_motion_without_texture_is_valid_only_with_a_gyro():
    estimator, sky = EgoMotionEstimator(), [np.full((360, 640), 180, np.uint8)]
    rotation = cv2.Rodrigues(np.array([0, 0.01, 0.0]))[0]
    assert not any(
        estimator.estimate_motion(sky, stamp, CAMERA, NO_TARGETS, None).is_valid
        for stamp in (0, 0.1)
    )
    motion = estimator.estimate_motion(sky, 0.2, CAMERA, NO_TARGETS, rotation)
    assert motion.is_valid
    assert motion.attitude == pytest.approx(rotation.T)
