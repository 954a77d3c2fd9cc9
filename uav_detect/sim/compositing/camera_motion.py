"""The motion of a random camera, as a view that moves inside a background's images."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from uav_detect.detection import Box, Label
from uav_detect.sim.compositing.trajectories import (
    integrate_velocities,
    sample_gauss_markov,
    sample_log_uniform,
)

LabelledImage = tuple[np.ndarray, list[Label]]

_MIN_VIEW_FRACTION = 0.62  # of each side that a moving view still shows
_SPAN_FRACTION, _HAND_HELD_SPAN_FRACTION = 0.08, 0.15  # of the longer side: the largest shift
_HAND_HELD_PROBABILITY = 0.3
_TREMOR_STDS_PX, _TREMOR_CORRELATION_TIME_S = (0.3, 4.0), 0.2
_MAX_HAND_HELD_ROLL_RATE = 0.04  # rad/s


@dataclass(frozen=True)
class CameraMotion:
    transforms: np.ndarray
    """Shape (n, 2, 3): the map from each image to the view."""
    size: tuple[int, int]
    """The view's."""
    pan: np.ndarray | None = None
    """Shape (n, 2): the px by which an operator has aimed the view, without the tremor."""


def sample_camera_motion(
    size: tuple[int, int], stamps: np.ndarray, is_onboard: bool, rng: np.random.Generator
) -> CameraMotion:
    """Return the motion of a view inside images of `size`.

    An aircraft's view sways and banks. A ground camera is fixed, shakes, pans, steps or is held.
    """
    shifts, rolls, pan = np.zeros((len(stamps), 2)), np.zeros(len(stamps)), None
    mode, span = rng.random(), _SPAN_FRACTION * max(size)
    if is_onboard and mode < 0.75:
        path = integrate_velocities(
            sample_gauss_markov(rng, stamps, rng.uniform(0.15, 1.5), 3), stamps
        )
        shifts = path[:, :2] * span * sample_log_uniform(rng, 0.05, 2)
        rolls = path[:, 2] * rng.uniform(0, 0.12) + rng.normal(0, 0.25) * (mode < 0.25)
    elif not is_onboard and mode < 0.15:
        shifts = sample_gauss_markov(rng, stamps, 0.15, 2) * rng.uniform(0.3, 3)
    elif not is_onboard and mode < 0.25:
        shifts = np.outer(stamps, rng.normal(0, (0.4 * span, 0.1 * span)))
    elif not is_onboard and mode < 0.35:
        progress = ((stamps - rng.choice(stamps)) / rng.uniform(0.1, 0.4)).clip(0, 1)
        shifts = np.outer(progress, rng.normal(0, (span, 0.5 * span)))
    elif not is_onboard and mode > 1 - _HAND_HELD_PROBABILITY:
        span = _HAND_HELD_SPAN_FRACTION * max(size)
        path = integrate_velocities(
            sample_gauss_markov(rng, stamps, rng.uniform(0.5, 3), 3), stamps
        )
        extents = np.multiply(size, _HAND_HELD_SPAN_FRACTION * 2 * rng.uniform(0.15, 1, 2))
        pan = path[:, :2] * extents / np.ptp(path[:, :2], axis=0)
        tremor = sample_gauss_markov(rng, stamps, _TREMOR_CORRELATION_TIME_S, 2)
        shifts = pan + tremor * sample_log_uniform(rng, *_TREMOR_STDS_PX)
        rolls = (path[:, 2] - path[:, 2].mean()) * rng.uniform(0, _MAX_HAND_HELD_ROLL_RATE)
    shifts = (shifts - (shifts.max(axis=0) + shifts.min(axis=0)) / 2).clip(-span, span)
    sine, cosine = math.sin(abs(rolls).max()), math.cos(abs(rolls).max())
    available_size = np.array(size) - 2 * abs(shifts).max(axis=0)
    fraction = min(available_size / (cosine * np.array(size) + sine * np.array(size[::-1])))
    view = (np.array(size) * max(fraction, _MIN_VIEW_FRACTION)).astype(int) // 2 * 2
    transforms = np.array([cv2.getRotationMatrix2D((0, 0), math.degrees(r), 1) for r in rolls])
    centres = np.array(size) // 2 + shifts
    transforms[:, :, 2] = view // 2 - np.einsum("nij,nj->ni", transforms[:, :, :2], centres)
    return CameraMotion(transforms, (int(view[0]), int(view[1])), pan)


def transform_view(
    frame: LabelledImage, transform: np.ndarray, size: tuple[int, int]
) -> LabelledImage:
    image, labels = frame

    def transform_box(box: Box) -> Box:
        centre = transform @ (*np.subtract(box.centre, 0.5), 1) + 0.5
        sides = np.sqrt(transform[:, :2] ** 2 @ np.square(box[2:]))  # those of an ellipse
        return Box(*(centre - sides / 2).tolist(), *sides.tolist())

    view = cv2.warpAffine(image, transform, size, borderMode=cv2.BORDER_REPLICATE)
    return view, [replace(label, box=transform_box(label.box)) for label in labels]
