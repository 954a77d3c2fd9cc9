"""A camera's intrinsics and distortion: from pixels to rays, and back.

Rays are unit vectors in the optical frame: x right, y down, z forward.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from uav_detect.errors import UavDetectError, format_name_hint

# CameraInfo's models, and how many coefficients OpenCV takes for each.
_COEFFICIENT_COUNTS = {
    "plumb_bob": (4, 5, 8, 12, 14),
    "rational_polynomial": (4, 5, 8, 12, 14),
    "equidistant": (4,),
}
_MAX_ANGLE_RAD = math.radians(89)
_ANGLE_SAMPLE_COUNT = 891
_STABLE_RADIUS_FRACTION = 0.995  # the inverse is unstable where the distortion's slope is zero
_SIZE_ROUNDING_PX = 1.5
_ZERO = np.zeros(3)
# OpenCV's default of five iterations leaves errors of many pixels at the edge of a wide lens.
_UNDISTORT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-8)
# OpenCV 5 folded the function that takes criteria into the plain one.
_undistort: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)


def parse_finite_numbers(name: str, values: Any) -> tuple[float, ...]:
    """Return a flat or nested list as finite floats. An error names the key `name`."""
    try:
        numbers = np.asarray(values, float).ravel()
    except (TypeError, ValueError):
        raise UavDetectError(f"'{name}' must be a list of numbers, not {values!r}") from None
    if not np.isfinite(numbers).all():
        raise UavDetectError(f"'{name}' must hold finite numbers, not {values!r}")
    return tuple(numbers.tolist())


def compute_ray_angles(rays: np.ndarray) -> np.ndarray:
    """Return azimuth and elevation in radians, right and up positive, of (3,) or (n, 3) rays."""
    x, y, z = rays.T
    return np.array([np.arctan2(x, z), np.arctan2(-y, np.hypot(x, z))]).T


@dataclass(frozen=True)
class CameraModel:
    """The intrinsics and distortion of images of one size. An instance is always valid."""

    width: int
    height: int
    camera_matrix: tuple[float, ...]
    """Nine numbers, row by row."""
    distortion: tuple[float, ...] = ()
    """In OpenCV's order."""
    model: str = "plumb_bob"

    def __post_init__(self) -> None:
        size = parse_finite_numbers("size", (self.width, self.height))
        matrix = parse_finite_numbers("camera_matrix", self.camera_matrix)
        distortion = parse_finite_numbers("distortion", self.distortion)
        if len(size) != 2 or not all(side >= 1 and side.is_integer() for side in size):
            raise UavDetectError(f"a camera model cannot be {self.width}x{self.height} pixels")
        if len(matrix) != 9 or min(matrix[0], matrix[4]) <= 0 or matrix[6:] != (0, 0, 1):
            raise UavDetectError(
                "'camera_matrix' must be [fx, 0, cx, 0, fy, cy, 0, 0, 1] with fx and fy above 0, "
                f"not {list(matrix)}"
            )
        if not isinstance(self.model, str) or self.model not in _COEFFICIENT_COUNTS:
            hint = format_name_hint(str(self.model), _COEFFICIENT_COUNTS)
            raise UavDetectError(f"unknown distortion model '{self.model}'; {hint}")
        counts = _COEFFICIENT_COUNTS[self.model]
        # Drivers pad the coefficients with zeros, or leave them out.
        if not any(distortion[counts[-1] :]):
            distortion = distortion[: counts[-1]] or (0.0,) * counts[0]
        if len(distortion) not in counts:
            raise UavDetectError(
                f"the {self.model} model takes {' or '.join(map(str, counts))} distortion "
                f"coefficients, not {len(distortion)}"
            )
        object.__setattr__(self, "width", int(size[0]))
        object.__setattr__(self, "height", int(size[1]))
        object.__setattr__(self, "camera_matrix", matrix)
        object.__setattr__(self, "distortion", distortion)

    @classmethod
    def from_field_of_view(cls, width: int, height: int, hfov_rad: float) -> "CameraModel":
        """Build a pinhole model with square pixels that spans `hfov_rad` radians."""
        if not 0 < hfov_rad < math.pi:
            raise UavDetectError(
                "the field of view must be above 0 and under 180 degrees, "
                f"not {math.degrees(hfov_rad):g}"
            )
        focal_length = width / 2 / math.tan(hfov_rad / 2)
        return cls(
            width, height, (focal_length, 0, width / 2, 0, focal_length, height / 2, 0, 0, 1)
        )

    @classmethod
    def from_camera_info(cls, info: Any, is_rectified: bool = False) -> "CameraModel | None":
        """Build from CameraInfo's fields, with its ROI and binning. None if it is uncalibrated.

        A raw image has the matrix K and the distortion D. A rectified one has P and no distortion.
        """
        # ROS 1 spells these fields in capitals.
        k, d, p = (getattr(info, name if hasattr(info, "k") else name.upper()) for name in "kdp")
        matrix, model = np.array(k, float).reshape(3, 3), info.distortion_model or "plumb_bob"
        if is_rectified:
            d, model = (), "plumb_bob"
            matrix = np.array(p, float).reshape(3, 4)[:, :3] if p[0] else matrix
        if matrix[0, 0] == 0:
            return None
        matrix[:2, 2] -= info.roi.x_offset, info.roi.y_offset
        binning_x, binning_y = max(info.binning_x, 1), max(info.binning_y, 1)
        matrix /= [[binning_x], [binning_y], [1]]
        width, height = info.roi.width or info.width, info.roi.height or info.height
        return cls(width // binning_x, height // binning_y, tuple(matrix.ravel()), d, model)

    def scale_to_size(self, width: int, height: int) -> "CameraModel":
        """Return the model of the same view at another resolution, with the same aspect ratio."""
        if (width, height) == (self.width, self.height):
            return self
        scale_x, scale_y = width / self.width, height / self.height
        # Another aspect ratio is a crop at an unknown position, or padding.
        shortest_side = min(width, height, self.width, self.height)
        if abs(scale_x / scale_y - 1) > _SIZE_ROUNDING_PX / shortest_side:
            raise UavDetectError(
                f"the calibration is for {self.width}x{self.height} images, whose aspect ratio "
                f"differs from {width}x{height}; calibrate at that size, or give its 'roi'"
            )
        matrix = self.matrix * [[scale_x], [scale_y], [1]]
        return replace(self, width=width, height=height, camera_matrix=tuple(matrix.ravel()))

    @cached_property
    def matrix(self) -> np.ndarray:
        return np.reshape(self.camera_matrix, (3, 3))

    @property
    def focal_length(self) -> float:
        """Pixels per radian at the centre."""
        return math.sqrt(self.camera_matrix[0] * self.camera_matrix[4])

    def unproject_pixels(self, pixels: ArrayLike) -> np.ndarray:
        """Return the (n, 3) unit rays through (n, 2) pixels, clamped to the model's valid range."""
        offsets = np.asarray(pixels, float).reshape(-1, 2) - self._principal_point
        points = offsets / self._focal_lengths
        if not len(points):
            return np.empty((0, 3))
        max_radius = self._valid_range[1]
        points *= max_radius / np.maximum(np.hypot(points[:, :1], points[:, 1:]), max_radius)
        if self.model == "equidistant":
            points = cv2.fisheye.undistortPoints(points[:, None], np.eye(3), self._coefficients)
        elif any(self.distortion):
            points = _undistort(
                points[:, None],
                np.eye(3),
                self._coefficients,
                R=None,
                P=None,
                criteria=_UNDISTORT_CRITERIA,
            )
        rays = np.ones((len(points), 3))
        rays[:, :2] = points.reshape(-1, 2)
        return np.asarray(rays / np.linalg.norm(rays, axis=1, keepdims=True))

    def project_rays(self, rays: ArrayLike) -> np.ndarray:
        """Return the (n, 2) pixels of (n, 3) rays of any length; NaN outside the valid range."""
        rays = np.asarray(rays, float).reshape(-1, 3)
        is_valid = rays[:, 2] > math.cos(self._valid_range[0]) * np.linalg.norm(rays, axis=1)
        pixels = np.full((len(rays), 2), np.nan)
        if is_valid.any():
            points = self._project_normalized(rays[is_valid])
            pixels[is_valid] = points * self._focal_lengths + self._principal_point
        return pixels

    def is_in_view(self, rays: ArrayLike) -> np.ndarray:
        """Return which of (n, 3) rays fall inside the image."""
        pixels = self.project_rays(rays)
        return np.asarray(((pixels >= 0) & (pixels <= (self.width, self.height))).all(axis=1))

    def compute_angles(self, pixels: ArrayLike) -> np.ndarray:
        """Return (n, 2) azimuth and elevation in radians, right and up positive."""
        return compute_ray_angles(self.unproject_pixels(pixels))

    @cached_property
    def _focal_lengths(self) -> np.ndarray:
        return self.matrix.diagonal()[:2]

    @cached_property
    def _principal_point(self) -> np.ndarray:
        return self.matrix[:2, 2]

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return np.array(self.distortion)

    def _project_normalized(self, rays: np.ndarray) -> np.ndarray:
        """Return the distorted (n, 2) image points of (n, 3) rays, at a focal length of 1."""
        project: Any = cv2.projectPoints
        if self.model == "equidistant":
            project = cv2.fisheye.projectPoints
        points = project(
            np.ascontiguousarray(rays[:, None]), _ZERO, _ZERO, np.eye(3), self._coefficients
        )[0]
        return np.asarray(points).reshape(-1, 2)

    @cached_property
    def _valid_range(self) -> tuple[float, float]:
        """The off-axis angle and normalised radius up to which the distortion is monotonic."""
        angles = np.linspace(0, _MAX_ANGLE_RAD, _ANGLE_SAMPLE_COUNT)
        rays = np.column_stack([np.sin(angles), np.zeros_like(angles), np.cos(angles)])
        # Averaging both sides cancels the tangential terms.
        right, left = self._project_normalized(rays), self._project_normalized(rays * (-1, 1, 1))
        radii = (right - left)[:, 0] / 2
        decreasing_indices = np.flatnonzero(~(np.diff(radii) > 0))
        last_index = decreasing_indices[0] if len(decreasing_indices) else -1
        return float(angles[last_index]), _STABLE_RADIUS_FRACTION * float(radii[last_index])
