"""A generated site of three colour cameras, which a multirotor visits once a minute."""

import math
from dataclasses import replace

import cv2
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from uav_detect.fusion.station import Station
from uav_detect.geometry.camera_model import CameraModel
from uav_detect.sim.synthetic.multirotor import draw_multirotor
from uav_detect.sim.synthetic.sky_scene import SkyScene
from uav_detect.sim.synthetic.station_network import create_station

DRONE_SPAN_M = 1.2
VISIT_PERIOD_S = 60.0

_POSITIONS = {"gate": (-8, -42, 4), "roof": (40, 18, 8), "mast": (-34, 26, 6)}
_LENS = CameraModel.from_field_of_view(1280, 720, math.radians(60))
# Time, east, north and up. It descends into all three views, and climbs out of them.
_WAYPOINTS = np.array(
    [
        (0, 6, 16, 62), (6, 4, 11, 29), (11, -8, 5, 22), (16, -7, -7, 20), (21, 7, -8, 21),
        (26, 9, 4, 24), (30, 0, 7, 31), (36, -8, 14, 62),
    ]
)  # fmt: skip
_PATH = CubicSpline(_WAYPOINTS[:, 0], _WAYPOINTS[:, 1:])
_GRAVITY_M_S2, _DRAG_RATE_HZ = 9.81, 0.3
_NOISE_STD, _NOISE_ROW_COUNT = 0.9, 64
_MAX_LAND_LEVEL = 135
# Grey level to BGR: land, then sky, then cloud.
_PALETTE = {40: (28, 44, 32), 135: (92, 132, 118), 150: (208, 164, 122), 250: (250, 248, 246)}


def create_stations() -> list[Station]:
    return [
        replace(create_station(name, position, (0, 0, position[2] + 11)), lens=_LENS)
        for name, position in _POSITIONS.items()
    ]


def compute_drone_pose(time: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the position and the rotation matrix at `time` in seconds, or None between visits."""
    if time < 0 or (time := time % VISIT_PERIOD_S) > _WAYPOINTS[-1, 0]:
        return None
    thrust = _PATH(time, 2) + _DRAG_RATE_HZ * _PATH(time, 1) + (0, 0, _GRAVITY_M_S2)
    tilt = Rotation.from_rotvec(np.cross((0, 0, 1), thrust / np.linalg.norm(thrust)))
    return _PATH(time), (tilt * Rotation.from_euler("z", 0.2 * time)).as_matrix()


class StationCamera:
    def __init__(self, station: Station, seed: int) -> None:
        self._station, self._rng = station, np.random.default_rng(seed)
        width, height = station.lens.width, station.lens.height
        scene = SkyScene(width, height, seed=seed, flyers=[], land=0.12, cloud=18, noise=0)
        grey = next(scene.render_frames(1))[0]
        is_land = np.minimum.accumulate(grey) < _MAX_LAND_LEVEL  # below the first dark pixel
        grey = np.where(is_land, np.minimum(grey, _MAX_LAND_LEVEL), grey)
        levels, colours = list(_PALETTE), np.transpose(list(_PALETTE.values()))
        self._background = np.dstack([np.interp(grey, levels, c) for c in colours]).astype(np.uint8)
        noise = self._rng.normal(4 * _NOISE_STD, _NOISE_STD, (height + _NOISE_ROW_COUNT, width))
        self._noise = np.dstack([noise.clip(0).astype(np.uint8)] * 3)
        self._row_offset = 0

    def render_image(self, time: float) -> np.ndarray:
        """Return the 8-bit BGR image at `time` in seconds. The first visit starts at 0."""
        # Never the previous offset: a repeated frame would look like a frozen camera.
        self._row_offset += int(self._rng.integers(1, _NOISE_ROW_COUNT))
        noise = self._noise[self._row_offset % _NOISE_ROW_COUNT :][: len(self._background)]
        image = cv2.add(self._background, noise)
        if pose := compute_drone_pose(time):
            draw_multirotor(image, self._station, *pose, DRONE_SPAN_M)
        return image
