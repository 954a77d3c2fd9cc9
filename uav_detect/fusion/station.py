"""A camera with a known pose, and its measurements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from uav_detect.detection import UNKNOWN
from uav_detect.geometry.camera_model import CameraModel

MAX_STATION_COUNT = 64
MAX_DETECTIONS_PER_SCAN = 100
"""A frame with more detections shows precipitation or noise, and is ignored."""
MAX_LABEL_LENGTH = 64
MAX_TIME_S = 2.0**32
"""A larger time is in milliseconds or a smaller unit."""

_MIN_WALL_CLOCK_S = 1e8
_IMAGE_MARGIN_PX = 8.0  # the box of a target at the border may extend beyond the image


def is_wall_clock(stamp: float) -> bool:
    """Return whether a stamp in seconds counts from 1970, not from the start of a recording."""
    return bool(stamp > _MIN_WALL_CLOCK_S)


def count_outside_image(lens: CameraModel, pixels: np.ndarray) -> int:
    """Return how many of (n, 2) box centres cannot come from an image of the lens's size."""
    half_size = np.array([lens.width, lens.height]) / 2
    return int((np.abs(pixels - half_size) > half_size + _IMAGE_MARGIN_PX).any(axis=1).sum())


class BearingScan(NamedTuple):
    """The bearings of one frame's detections."""

    station: str
    time: float
    """Seconds on the site's clock."""
    rays: np.ndarray
    """(n, 3) ENU unit vectors."""
    labels: Sequence[str]


class Observations(NamedTuple):
    """One station's recorded detections, one in each row."""

    stamps: np.ndarray
    """(n,) seconds on the station's clock."""
    pixels: np.ndarray
    """(n, 2) box centres in the distorted image."""
    labels: np.ndarray


@dataclass(frozen=True)
class Station:
    name: str
    lens: CameraModel
    position: tuple[float, ...]
    """East, north and up, in metres."""
    orientation_xyzw: tuple[float, ...]
    """The rotation from the optical frame to ENU."""
    time_offset: float = 0.0
    """Seconds added to the station's stamps."""

    @cached_property
    def rotation(self) -> np.ndarray:
        return np.asarray(Rotation.from_quat(self.orientation_xyzw).as_matrix())

    def unproject_pixels(self, pixels: ArrayLike) -> np.ndarray:
        """Return the (n, 3) ENU unit vectors through (n, 2) pixels."""
        return np.asarray(self.lens.unproject_pixels(pixels) @ self.rotation.T)

    def project_points(self, points: ArrayLike) -> np.ndarray:
        """Return the (n, 2) pixels of (n, 3) ENU points; NaN behind the camera."""
        return self.lens.project_rays(np.subtract(points, self.position) @ self.rotation)

    def is_in_view(self, points: ArrayLike) -> np.ndarray:
        """Return which of (n, 3) ENU points project into the image."""
        return self.lens.is_in_view(np.subtract(points, self.position) @ self.rotation)

    def report(self, stamp: float, pixels: ArrayLike, labels: Sequence[str] = ()) -> BearingScan:
        """Return the scan of one frame, from its stamp in seconds and (n, 2) box centres."""
        rays, time = self.unproject_pixels(pixels), stamp + self.time_offset
        return BearingScan(self.name, time, rays, labels or [UNKNOWN] * len(rays))

    def create_scans(self, observations: Observations) -> Iterator[BearingScan]:
        """Yield one scan for each distinct stamp, in time order."""
        order = np.argsort(observations.stamps, kind="stable")
        stamps, starts = np.unique(observations.stamps[order], return_index=True)
        rays = self.unproject_pixels(observations.pixels[order])
        labels = observations.labels[order].tolist()
        spans = pairwise([*starts.tolist(), len(order)])
        for time, (start, end) in zip((stamps + self.time_offset).tolist(), spans, strict=True):
            yield BearingScan(self.name, time, rays[start:end], labels[start:end])
