"""Images of one intruder from a camera in any attitude, in front of a panorama.

The panorama is one image, mirrored around the horizon's circle. It has no parallax.
"""

import json
import math

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from uav_detect.geometry.camera_model import CameraModel
from uav_detect.motion.imu_sample import OPTICAL_TO_BODY
from uav_detect.sim.compositing.sprites import MeshAppearance, blend_layer, render_layer

_HFOV_RAD = math.radians(60)
_MAX_AZIMUTH_RAD, _MAX_ELEVATION_RAD = math.radians(150), math.radians(60)
_GRID_STEP_PX = 8  # the projection is interpolated between these nodes
_EXTINCTION_RANGE_M = (3000.0, 10000.0)  # at which haze leaves 1/e of the contrast
_HELICOPTER_FRACTION = 0.2
_BLUR_STD_PX, _NOISE_STD = 0.5, 1.5
_INPAINT_MARGIN_PX = 6


def create_panorama(image, pitch_deg=0.0, roll_deg=0.0):
    """Return the equirectangular panorama of a BGR `image` with a field of view of 60 degrees."""
    camera = CameraModel.from_field_of_view(*image.shape[1::-1], _HFOV_RAD)
    step = 1 / camera.focal_length
    azimuths = np.arange(_MAX_AZIMUTH_RAD, -_MAX_AZIMUTH_RAD, -step)
    azimuths = np.arcsin(np.sin(azimuths * math.pi / _HFOV_RAD)) * _HFOV_RAD / math.pi
    slopes = np.tan(np.arange(_MAX_ELEVATION_RAD, -_MAX_ELEVATION_RAD, -step))[:, None]
    attitude = Rotation.from_euler("YX", [-pitch_deg, roll_deg], degrees=True).as_matrix()
    x, y, depth = (
        np.float32(forward * np.cos(azimuths) + left * np.sin(azimuths)) + np.float32(up * slopes)
        for forward, left, up in camera.matrix @ (attitude @ OPTICAL_TO_BODY).T
    )
    rows = (y / depth - 0.5).clip(0)  # a reflection would put land into the sky
    return cv2.remap(image, x / depth - 0.5, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def read_panoramas(directory):
    """Return a panorama of the first frame, without its intruders, of each FlightGear flight."""
    panoramas = []
    for path in sorted(directory.glob("*.json")):
        frame = json.loads(path.read_text())["frames"][0]
        image = cv2.VideoCapture(str(path.with_suffix(".mp4"))).read()[1]
        mask = np.zeros(image.shape[:2], np.uint8)
        for box in filter(None, (intruder["box"] for intruder in frame["intruders"])):
            cv2.rectangle(mask, np.add(box, _INPAINT_MARGIN_PX * np.array([-1, -1, 2, 2])), 1, -1)
        image = cv2.inpaint(image, mask, _INPAINT_MARGIN_PX, cv2.INPAINT_TELEA)
        panoramas.append(create_panorama(image, frame["camera"]["pitch"], frame["camera"]["roll"]))
    return panoramas


class PanoramaScene:
    """Positions are in metres, in a frame with x forward, y left and z up."""

    def __init__(self, panorama, camera, extent, rng):
        self._panorama = cv2.cvtColor(panorama, cv2.COLOR_BGR2BGRA)  # remaps twice as fast
        self._camera, self._extent, self._rng = camera, extent, rng
        kind = "helicopter" if rng.random() < _HELICOPTER_FRACTION else "airplane"
        self._appearance = MeshAppearance.create_random(kind, False, rng)
        self._extinction_range = rng.uniform(*_EXTINCTION_RANGE_M)
        self._azimuth_offset = rng.uniform(0, 2 * _HFOV_RAD)
        rows, columns = np.mgrid[: camera.height : _GRID_STEP_PX, : camera.width : _GRID_STEP_PX]
        nodes = np.column_stack([columns.ravel(), rows.ravel()]) + _GRID_STEP_PX / 2
        self._rays = camera.unproject_pixels(nodes).reshape(*rows.shape, 3)
        noise = rng.normal(0, _NOISE_STD, 2 * camera.height * camera.width).round()
        self._noise_parts = [np.uint8((sign * noise).clip(0)).repeat(3) for sign in (1, -1)]

    def render_image(self, attitude, offset, velocity, stamp):
        """Return the BGR image of an intruder at `offset` from the camera, flying at `velocity`.

        `attitude` is the (3, 3) rotation from the body, along whose x axis the camera looks.
        """
        axes, camera = attitude @ OPTICAL_TO_BODY, self._camera
        image = self._render_background(axes)
        ray, distance = offset @ axes, np.linalg.norm(offset)
        if camera.is_in_view(ray)[0]:
            position, size = (
                camera.project_rays(ray)[0],
                camera.focal_length * self._extent / distance,
            )
            yaw = math.atan2(offset[1], offset[0]) - math.atan2(velocity[1], velocity[0])
            angles = yaw, -math.asin(offset[2] / distance), math.atan2(axes[2, 0], -axes[2, 1])
            layer, corner, _ = render_layer(
                self._appearance, position, min(size, camera.height), np.array(angles), stamp,
                blur_std=_BLUR_STD_PX, smear=np.zeros(2),
            )  # fmt: skip
            haze = cv2.getRectSubPix(image, (9, 9), tuple(position)).mean(axis=(0, 1))
            opacity = 1 - math.exp(-distance / self._extinction_range)
            layer[..., :3] += opacity * (haze * layer[..., 3:] - layer[..., :3])
            blend_layer(image, layer, corner)
        start = 3 * self._rng.integers(camera.height * camera.width)
        positive, negative = (
            part[start : start + image.size].reshape(image.shape) for part in self._noise_parts
        )
        return cv2.subtract(cv2.add(image, positive, image), negative, image)

    def _render_background(self, axes):
        heading = math.atan2(axes[1, 2], axes[0, 2])
        x, y, z = np.moveaxis(
            self._rays @ (Rotation.from_euler("z", -heading).as_matrix() @ axes).T, 2, 0
        )
        azimuths = np.arctan2(y, x) + (heading + self._azimuth_offset) % (2 * _HFOV_RAD) - _HFOV_RAD
        scale = self._panorama.shape[1] / (2 * _MAX_AZIMUTH_RAD)
        maps = (
            cv2.resize(np.float32(scale * angles), (self._camera.width, self._camera.height))
            for angles in (_MAX_AZIMUTH_RAD - azimuths, _MAX_ELEVATION_RAD - np.arcsin(z))
        )
        image = cv2.remap(self._panorama, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.cvtColor(image, cv2.COLOR_BGRA2BGR)
