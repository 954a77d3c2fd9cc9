"""Physically plausible paths of flying objects and distractors through a background clip."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from uav_detect.motion.flow_field import invert_flow, sample_flow
from uav_detect.sim.compositing.background import Background

# For each class: the range of speeds in own lengths per second, the standard deviation of the
# velocity as a fraction of the speed, and its correlation time in seconds.
_FLIGHT_MODELS = {
    "drone": ((0.4, 70.0), 0.35, 2.5),
    "bird": ((1.5, 25.0), 0.3, 0.8),
    "airplane": ((0.05, 3.5), 0.03, 4.0),
    "helicopter": ((0.15, 3.5), 0.06, 4.0),
}
_HOVER_PROBABILITY = {"drone": 0.33, "helicopter": 0.15}
_STOP_PROBABILITY, _BRAKING_TIME_RANGE_S = 0.2, (0.1, 0.5)  # of a drone that is not hovering
_HOVER_DRIFT = (0.005, 0.5)  # own lengths per second
_OVERHEAD_PROBABILITY = 0.35  # that a ground camera sees an object in the sky from steeply below
_WANDER_PROBABILITY, _WANDER_SPEEDS_PX_S = 0.25, (4.0, 100.0)
_MAX_SPEED_PX_S = 1500.0
_ONBOARD_SPEED_RANGE_PX_S = (6.0, 300.0)  # the camera's own velocity adds to the target's
_COLLISION_TIME_RANGE_S = (1.0, 14.0)  # after the last frame
_MIN_DEPTH = 0.05  # of the range at the middle of the clip


@dataclass(frozen=True)
class Trajectory:
    """One row for each frame of the background."""

    positions: np.ndarray
    """(x, y) in px."""
    sizes: np.ndarray
    """The longest extent in px."""
    attitudes: np.ndarray
    """Yaw from the line of sight, tilt (positive when seen from above) and roll, in radians."""
    ranges: np.ndarray
    """In any unit of length."""


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sample_gauss_markov(
    rng: np.random.Generator, stamps: np.ndarray, correlation_time: float, dimensions: int
) -> np.ndarray:
    """Return a stationary process of unit variance, shape (len(stamps), dimensions)."""
    values = rng.normal(size=(len(stamps), dimensions))
    for index, decay in enumerate(np.exp(-np.diff(stamps) / correlation_time), 1):
        values[index] = decay * values[index - 1] + math.sqrt(1 - decay**2) * values[index]
    return values


def integrate_velocities(velocities: np.ndarray, stamps: np.ndarray) -> np.ndarray:
    """Return the displacements at `stamps`, for one row of `velocities` at each."""
    return np.cumsum(velocities * np.gradient(stamps)[:, None], axis=0)


def project_flight(
    background: Background, offsets: np.ndarray, extent: float, attitudes: np.ndarray
) -> Trajectory:
    """Return the image path of an object of `extent` at (n, 3) `offsets` from the camera.

    The offsets are in the optical axes of the first frame, in the same unit as `extent`.
    """
    cameras = np.array([motion.attitude for motion in background.motions])
    rays = np.einsum("nij,ni->nj", cameras, offsets)
    ranges = np.linalg.norm(rays, axis=1)
    rays[:, 2] = np.maximum(rays[:, 2], _MIN_DEPTH * ranges)
    roll = np.arctan2(cameras[:, 0, 1], cameras[:, 0, 0])
    positions = background.camera.project_rays(rays / ranges[:, None])
    sizes = background.camera.focal_length * extent / ranges
    return Trajectory(positions, sizes, attitudes + np.outer(roll, (0, 0, 1)), ranges)


def sample_flight(
    background: Background,
    kind: str,
    position: np.ndarray,
    size: float,
    is_onboard: bool,
    rng: np.random.Generator,
) -> Trajectory:
    """Return a random flight that is `size` px long at `position` in the middle frame."""
    stamps, middle = background.stamps, len(background.stamps) // 2
    speed_range, manoeuvring, correlation_time = _FLIGHT_MODELS[kind]
    speed = min(size * sample_log_uniform(rng, *speed_range), _MAX_SPEED_PX_S)
    if is_onboard and rng.random() < 0.6:
        speed, manoeuvring = sample_log_uniform(rng, *_ONBOARD_SPEED_RANGE_PX_S), 0.2
    closing_rate, heading = rng.normal(0, 0.02), rng.normal(0, 0.7) + math.pi * rng.integers(2)
    yaw = math.copysign(math.pi / 2, math.cos(heading)) + rng.normal(0, 0.7)
    if rng.random() < (0.4 if is_onboard else 0.12):
        collision_time = stamps[-1] + sample_log_uniform(rng, *_COLLISION_TIME_RANGE_S)
        closing_rate = 1 / (collision_time - stamps[middle])
        speed, yaw = size * closing_rate * sample_log_uniform(rng, 0.1, 8), rng.uniform(0, 7)
    elif rng.random() < _HOVER_PROBABILITY.get(kind, 0):
        speed, manoeuvring, correlation_time = size * sample_log_uniform(rng, *_HOVER_DRIFT), 2, 1
    velocities = manoeuvring * sample_gauss_markov(rng, stamps, correlation_time, 2)
    velocities = np.add(velocities, (math.cos(heading), math.sin(heading))) * speed
    if kind == "drone" and rng.random() < _STOP_PROBABILITY:
        # It stops at a random time; with a negative braking time, it starts then.
        braking_time = rng.uniform(*_BRAKING_TIME_RANGE_S) * rng.choice((1, 1, -1))
        velocities *= expit((rng.choice(stamps) - stamps) / braking_time)[:, None]
    lateral = integrate_velocities(velocities, stamps)
    if kind == "bird":  # the body bobs against the wings
        lateral[:, 1] += size * rng.uniform(0, 0.06) * np.sin(rng.uniform(8, 40) * stamps)
    if not is_onboard and background.is_in_sky(position) and rng.random() < _WANDER_PROBABILITY:
        # In plain sky, the camera's own motion cannot be measured, and passes for the target's.
        wander = sample_gauss_markov(rng, stamps, rng.uniform(0.1, 1), 2)
        wander *= sample_log_uniform(rng, *_WANDER_SPEEDS_PX_S)
        lateral += integrate_velocities(wander, stamps)
    focal_length = background.camera.focal_length
    ray = background.camera.unproject_pixels(position)[0]
    offsets = np.outer(1 - closing_rate * (stamps - stamps[middle]), ray)
    offsets[:, :2] += (lateral - lateral[middle]) / focal_length
    tilt = rng.normal(0.15, 0.35) if is_onboard else rng.normal(-0.25, 0.2)
    if not is_onboard and background.is_in_sky(position) and rng.random() < _OVERHEAD_PROBABILITY:
        tilt = -rng.uniform(0.4, math.pi / 2)
    is_rigid = kind in ("airplane", "helicopter")
    attitudes = sample_gauss_markov(rng, stamps, 3.0, 3) * (0.02 if is_rigid else 0.12)
    if kind == "drone":  # it leans into each acceleration
        attitudes[:, 1:] += sample_log_uniform(rng, 0.02, 0.35) * sample_gauss_markov(
            rng, stamps, 0.8, 2
        )
    attitudes += yaw, tilt, rng.normal(0, 0.4 if is_onboard else 0.12)
    attitudes[:, 0] += rng.normal(0, 0.15) * (rng.random() < 0.4) * (stamps - stamps[middle])
    offsets = offsets @ background.motions[middle].attitude.T
    return project_flight(background, offsets, size / focal_length, attitudes)


def follow_background(
    background: Background, position: np.ndarray, size: float, velocity: np.ndarray, tilt: float
) -> Trajectory:
    """Return the path of an object on the ground that passes `position` in the middle frame.

    `velocity` is in px/s over the ground. The object faces the way that it moves.
    """
    stamps, middle = background.stamps, len(background.stamps) // 2
    image_size = background.camera.width, background.camera.height
    positions = np.tile(position, (len(stamps), 1))
    for index in range(middle + 1, len(stamps)):
        shift = invert_flow(background.motions[index].flow, image_size, *positions[index - 1])
        positions[index] = positions[index - 1] + shift + velocity * np.diff(stamps)[index - 1]
    for index in range(middle, 0, -1):
        shift = sample_flow(background.motions[index].flow, image_size, *positions[index])
        positions[index - 1] = positions[index] + shift - velocity * np.diff(stamps)[index - 1]
    yaw = math.atan2(velocity[0], -velocity[1] / max(math.sin(tilt), 0.1))
    ones = np.ones(len(stamps))
    return Trajectory(positions, size * ones, np.outer(ones, (yaw, tilt, 0)), ones)
