"""Locations, and poses in their east-north-up (ENU) frames, whose origins are at sea level."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from uav_detect.geometry.geodesy import Origin

# Columns: the optical frame's right, down and forward, for a level camera that faces north.
_LEVEL_NORTH = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


@dataclass(frozen=True)
class Location:
    name: str
    latitude: float
    longitude: float
    held_out: bool = False

    def convert_to_geodetic(self, position: np.ndarray) -> list[float]:
        """Return the latitude, longitude (degrees) and height (metres) of a (3,) ENU position."""
        return Origin(self.latitude, self.longitude, 0).convert_to_geodetic(position)[0].tolist()


# Iceland's finer mesh takes three times as long to render, so it has fewer locations.
LOCATIONS = (
    Location("honolulu", 21.34, -157.93),
    Location("reykjavik", 64.12, -21.85),
    Location("north-oahu", 21.57, -158.08),
    Location("hvalfjordur", 64.38, -21.60),
    Location("maui", 20.87, -156.46),
    Location("hilo", 19.72, -155.10),
    Location("kaneohe", 21.42, -157.77),
    Location("kona", 19.68, -156.00),
    Location("ewa", 21.35, -158.06),
    Location("waimea", 20.02, -155.70),
    Location("lahaina", 20.90, -156.68),
    Location("keflavik", 63.97, -22.52),
    Location("kauai", 21.98, -159.38, held_out=True),
    Location("borgarnes", 64.56, -21.90, held_out=True),
    Location("molokai", 21.12, -157.05, held_out=True),
    Location("lanai", 20.80, -156.94, held_out=True),
    Location("hanapepe", 21.92, -159.60, held_out=True),
)


class Pose(NamedTuple):
    """An ENU position in metres, and aeronautical Euler angles in degrees."""

    position: np.ndarray
    heading: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0

    @classmethod
    def from_axes(cls, position: np.ndarray, axes: np.ndarray) -> "Pose":
        """Build from a (3,) position and a (3, 3) matrix as in the property `axes`."""
        yaw, pitch, roll = Rotation.from_matrix(axes @ _LEVEL_NORTH.T).as_euler("ZXY", degrees=True)
        return cls(position, -yaw, pitch, roll)

    @property
    def axes(self) -> np.ndarray:
        """Columns: the body's right, down and forward, in east-north-up."""
        rotation = Rotation.from_euler("ZXY", [-self.heading, self.pitch, self.roll], degrees=True)
        return rotation.as_matrix() @ _LEVEL_NORTH

    def transform_to_optical(self, position: np.ndarray) -> np.ndarray:
        """Return a (3,) ENU position in this pose's optical frame, in metres."""
        return (position - self.position) @ self.axes
