"""A generated site: stations on a ring, and targets that fly over it. ENU metres and seconds."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from uav_detect.detection import UNKNOWN
from uav_detect.fusion.station import Observations, Station
from uav_detect.geometry.camera_model import CameraModel

Trajectory = Callable[[np.ndarray], np.ndarray]
"""Maps (n,) times to (n, 3) positions."""


def create_station(name: str, position: Sequence[float], look_at: Sequence[float]) -> Station:
    """Return an upright 1080p camera with a 70 degree lens and slight barrel distortion."""
    forward = np.subtract(look_at, position) / math.dist(look_at, position)
    right = np.cross(forward, (0, 0, 1)) / math.hypot(*forward[:2])
    rotation = Rotation.from_matrix(np.column_stack([right, np.cross(forward, right), forward]))
    matrix = CameraModel.from_field_of_view(1920, 1080, math.radians(70)).camera_matrix
    lens = CameraModel(1920, 1080, matrix, (-0.12, 0.03, 0, 0, 0))
    return Station(name, lens, tuple(map(float, position)), tuple(rotation.as_quat().tolist()))


def create_station_ring(count: int, rng: np.random.Generator, radius: float = 90) -> list[Station]:
    """Return unevenly spaced stations that face the centre."""
    stations = []
    for index in range(count):
        angle = 2 * math.pi * (index + rng.uniform(-0.3, 0.3)) / max(count, 3)
        distance = radius * rng.uniform(0.8, 1.2)
        position = distance * math.cos(angle), distance * math.sin(angle), rng.uniform(1, 8)
        look_at = radius * (rng.normal(0, 0.05, 3) + np.array([0, 0, 0.3]))
        stations.append(create_station(f"cam{index}", position, look_at.tolist()))
    return stations


def create_random_trajectory(
    rng: np.random.Generator, radius: float = 90, speed: float = 8
) -> Trajectory:
    """Return a sum of sinusoids that stays in view of a station ring of `radius`."""
    amplitudes = radius * np.array([0.13, 0.13, 0.05]) * rng.uniform(0.6, 1.2, (3, 3))
    rates = speed / (0.2 * radius) * rng.uniform(0.3, 1.3, (3, 3))
    phases = rng.uniform(0, 2 * math.pi, (3, 3))
    centre = radius * (rng.uniform(-0.08, 0.08, 3) + np.array([0, 0, 0.32]))
    return lambda times: (
        centre + (amplitudes * np.sin(times[:, None, None] * rates + phases)).sum(1)
    )


def simulate_observations(
    station: Station,
    trajectories: Sequence[Trajectory],
    duration: float,
    rng: np.random.Generator,
    *,
    fps: float = 30,
    noise_std: float = 1,
    miss_probability: float = 0.05,
) -> Observations:
    """Return detections with `noise_std` pixels of white noise, and as much correlated noise."""
    times = np.arange(rng.uniform(0, 1 / fps), duration, 1 / fps)
    stamps, pixels = [np.empty(0)], [np.empty((0, 2))]
    for trajectory in trajectories:
        points = trajectory(times)
        is_detected = station.is_in_view(points) & (rng.random(len(times)) >= miss_probability)
        drift = np.sin(times[:, None] * rng.uniform(0.2, 0.8, 2) + rng.uniform(0, 7, 2))
        errors = noise_std * (rng.normal(size=(len(times), 2)) + 1.4 * drift)
        stamps.append(times[is_detected] - station.time_offset)
        pixels.append((station.project_points(points) + errors)[is_detected])
    return _sort_observations(np.concatenate(stamps), np.concatenate(pixels))


def add_false_positives(
    observations: Observations, lens: CameraModel, fraction: float, rng: np.random.Generator
) -> Observations:
    """Return a copy with a uniformly distributed false positive in `fraction` of the frames."""
    frame_stamps = np.unique(observations.stamps)
    stamps = frame_stamps[rng.random(len(frame_stamps)) < fraction]
    pixels = rng.uniform((0, 0), (lens.width, lens.height), (len(stamps), 2))
    return _sort_observations(
        np.r_[observations.stamps, stamps], np.r_[observations.pixels, pixels]
    )


def _sort_observations(stamps: np.ndarray, pixels: np.ndarray) -> Observations:
    # By x within a frame, so that the order does not reveal the identity.
    order = np.lexsort((pixels[:, 0], stamps))
    return Observations(stamps[order], pixels[order], np.full(len(order), UNKNOWN))
