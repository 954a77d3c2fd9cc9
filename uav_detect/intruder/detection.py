"""The onboard detector's result type."""

from dataclasses import dataclass

import numpy as np

from uav_detect.detection import UNKNOWN, Box, Detection
from uav_detect.geometry.camera_model import CameraModel, compute_ray_angles

_FINITE_DIFFERENCE_STEP_S = 1e-3


@dataclass(frozen=True)
class Intruder(Detection):
    """A detection with its geometry. Angles are in radians, right and up positive."""

    azimuth: float | None = None
    """None without a camera model, like the elevation and both rates."""
    elevation: float | None = None
    azimuth_rate: float | None = None
    """In rad/s, compensated for the camera's rotation. None until it can be estimated."""
    elevation_rate: float | None = None
    time_to_collision: float | None = None
    """In seconds. None while there is no significant expansion."""
    threat: bool = False


def create_intruder(
    track_id: int,
    box: Box,
    score: float,
    camera: CameraModel | None,
    line_of_sight_rate: np.ndarray | None = None,
) -> Intruder:
    """Return an intruder with the bearing of the centre of `box`.

    `line_of_sight_rate` is the derivative of its unit ray in the optical frame, in 1/s, shape (3,).
    """
    if camera is None:
        return Intruder(track_id, box, score)
    ray = camera.unproject_pixels(box.centre)[0]
    azimuth, elevation = angles = compute_ray_angles(ray).tolist()
    if line_of_sight_rate is None:
        return Intruder(track_id, box, score, azimuth=azimuth, elevation=elevation)
    next_angles = compute_ray_angles(ray + _FINITE_DIFFERENCE_STEP_S * line_of_sight_rate)
    rates = ((next_angles - angles) / _FINITE_DIFFERENCE_STEP_S).tolist()
    return Intruder(track_id, box, score, UNKNOWN, (), azimuth, elevation, *rates)
