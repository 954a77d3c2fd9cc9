"""The results of fusion. The fields of Target and Bearing are the keys of `fuse --details`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from uav_detect.detection import UNKNOWN


@dataclass(frozen=True)
class Target:
    """A track with a 3D position."""

    id: int
    position: np.ndarray
    """(3,) ENU, in metres."""
    velocity: np.ndarray
    """(3,) ENU, in m/s."""
    covariance: np.ndarray
    """(3, 3) position covariance, in m²."""
    stations: tuple[str, ...]
    class_scores: tuple[tuple[str, float], ...]
    """Each class's fraction of the stations' votes, in descending order; empty without votes."""

    @property
    def label(self) -> str:
        return self.class_scores[0][0] if self.class_scores else UNKNOWN


@dataclass(frozen=True)
class Bearing:
    """A direction from one station, with no range."""

    id: int | None
    """The id of its track, if it has had a position."""
    station: str
    direction: np.ndarray
    """(3,) ENU unit vector."""
    label: str


@dataclass(frozen=True)
class FusionResult:
    """The tracks and bearings at one time, in seconds on the site's clock."""

    time: float
    targets: tuple[Target, ...]
    bearings: tuple[Bearing, ...]
    left_out: Mapping[str, str]
    """The reason for each excluded station, by name."""
