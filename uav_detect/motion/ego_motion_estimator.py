"""Ego-motion of a flying camera between two frames: its rotation and the background's motion."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from uav_detect.geometry.camera_model import CameraModel
from uav_detect.geometry.homography import transform_points
from uav_detect.geometry.linear_solver import solve_augmented_system
from uav_detect.motion.flow_field import create_node_positions, fit_residual_flow
from uav_detect.runtime.jit import kernel

# Optical flow runs on the first pyramid level no wider than this. Other _PX values refer to it.
_MAX_FLOW_WIDTH_PX = 700
_GRID_SHAPE = (12, 17)  # rows and columns, with one keypoint per cell
_CORNER_BLOCK_SIZE_PX, _CORNER_BORDER_PX = 5, 3
_MIN_CORNER_EIGENVALUE = 1.2e-5
_TARGET_MARGIN_PX = 10
_FLOW_OPTIONS = {
    "winSize": (16, 16),
    "maxLevel": 3,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02),
    "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
    "minEigThreshold": 1e-5,
}
_MAX_FLOW_RESIDUAL = 20  # grey levels
_FLOW_STD_PX = 0.12

_MAX_FIXED_SHIFT_PX, _MIN_MOVING_SHIFT_PX = 0.15, 1.0
_MIN_MOVING_TO_FIXED_RATIO = 0.7
_MIN_INLIER_COUNT, _MIN_INLIER_FRACTION = 6, 0.15
_SIMILARITY_THRESHOLD_PX, _SIMILARITY_ITERATION_COUNT = 1.5, 100
_HOMOGRAPHY_THRESHOLD_PX, _HOMOGRAPHY_ITERATION_COUNT = 0.5, 60
_MIN_HOMOGRAPHY_INLIER_COUNT = 30
_MIN_HOMOGRAPHY_INLIER_STD_PX = 25

_COARSE_NOISE_FACTORS = (300, 20, 3)
_MAX_SPEED_TO_RANGE = 0.2  # 1/s: the camera's speed over the range of the nearest background
_ROBUST_SCALE_SQUARED = 4  # variances
_HEADING_COUNT = 64
_HEADING_DENSITY_EXPONENT = 0.85
_GOLDEN_ANGLE_RAD = 2.39996
_HEADING_TIME_CONSTANT_S = 3.0
_COST = 3  # the column of a fit that follows its rotation vector


def _sample_headings() -> np.ndarray:
    """Return candidate directions of flight: a hemisphere, densest on the optical axis."""
    index = np.arange(_HEADING_COUNT)
    polar = math.pi / 2 * (index / _HEADING_COUNT) ** _HEADING_DENSITY_EXPONENT
    azimuth, radius = index * _GOLDEN_ANGLE_RAD, np.sin(polar)
    return np.column_stack([radius * np.cos(azimuth), radius * np.sin(azimuth), np.cos(polar)])


_HEADINGS = _sample_headings()


@dataclass(frozen=True)
class EgoMotion:
    """The motion from the previous frame to the current one."""

    attitude: np.ndarray
    """The (3, 3) rotation from the current optical frame to the first one. It drifts slowly."""
    flow: np.ndarray
    """The flow field of the background, from the current frame to the previous one."""
    parallax: np.ndarray
    """The background's velocity that rotation does not explain, in px/s, shaped like `flow`."""
    image_rotation: np.ndarray | None
    """Maps a fixed direction between the two optical frames. None without texture."""
    is_valid: bool
    """False without texture and without a gyro. The flow is then zero."""


class EgoMotionEstimator:
    """Tracks a grid of keypoints, and separates rotation from the parallax of translation."""

    def __init__(self) -> None:
        self._attitude, self._homography = np.eye(3), np.eye(3)
        self._previous_pyramid: list[np.ndarray] = []
        self._stamp = -math.inf
        self._heading_costs = np.zeros(_HEADING_COUNT)

    def estimate_motion(
        self,
        pyramid: list[np.ndarray],
        stamp: float,
        camera: CameraModel,
        target_boxes: np.ndarray,
        gyro_rotation: np.ndarray | None,
    ) -> EgoMotion:
        """Return the motion since the previous call.

        Args:
            pyramid: Grey uint8 images, from full size, each half the size of the one before.
            stamp: In seconds.
            camera: The model of the full-size image.
            target_boxes: (left, top, width, height) to exclude in the previous frame, shape (n, 4).
            gyro_rotation: A measured `EgoMotion.image_rotation`, which then sets the attitude.
        """
        widths = (image.shape[1] for image in pyramid)
        level = next((n for n, width in enumerate(widths) if width <= _MAX_FLOW_WIDTH_PX), 0)
        scale, dt, self._stamp = 2**level, stamp - self._stamp, stamp
        previous_pyramid, self._previous_pyramid = self._previous_pyramid, pyramid[level:]
        nodes = create_node_positions((camera.width, camera.height))
        flow = image_rotation = homography = None
        if previous_pyramid:
            prior = self._homography  # the camera turns smoothly
            if gyro_rotation is not None:
                prior = camera.matrix @ gyro_rotation @ np.linalg.inv(camera.matrix)
            points = _track_keypoints(previous_pyramid, pyramid[level], scale, target_boxes, prior)
            points = _drop_camera_fixed_points(*points, scale)
            homography = _fit_background_homography(*points, scale)
            if homography is not None:
                flow = _fit_flow(nodes, homography, *points)
                previous_rays, rays = map(camera.unproject_pixels, points)
                ray_std = _FLOW_STD_PX * scale / camera.focal_length
                image_rotation = self._estimate_rotation(previous_rays, rays, ray_std, dt)
        self._homography = np.eye(3) if homography is None else homography
        rotation = image_rotation if gyro_rotation is None else gyro_rotation
        if rotation is None:
            return EgoMotion(self._attitude, 0 * nodes, 0 * nodes, None, False)
        self._attitude = self._attitude @ rotation.T
        rotated = camera.project_rays(camera.unproject_pixels(nodes.reshape(-1, 2)) @ rotation)
        rotation_flow = np.nan_to_num(rotated.reshape(nodes.shape) - nodes)
        flow = rotation_flow if flow is None else flow
        return EgoMotion(self._attitude, flow, (rotation_flow - flow) / dt, image_rotation, True)

    def _estimate_rotation(
        self, previous_rays: np.ndarray, rays: np.ndarray, ray_std: float, dt: float
    ) -> np.ndarray:
        rotation = np.eye(3)
        # Coarse fits remove nearly all of the rotation, so that the last fit is linear.
        for factor in _COARSE_NOISE_FACTORS:
            rotated = previous_rays @ rotation.T
            fits = _fit_rotations(rotated, rays, _HEADINGS[:1], factor * ray_std, 0.0)
            rotation = cv2.Rodrigues(fits[0, :_COST])[0] @ rotation
        rotated = previous_rays @ rotation.T
        fits = _fit_rotations(rotated, rays, _HEADINGS, ray_std, _MAX_SPEED_TO_RANGE * dt)
        decay = math.exp(-dt / _HEADING_TIME_CONSTANT_S)
        self._heading_costs = self._heading_costs * decay + fits[:, _COST]
        return np.asarray(cv2.Rodrigues(fits[self._heading_costs.argmin(), :_COST])[0] @ rotation)


def _detect_keypoints(image: np.ndarray) -> np.ndarray:
    """Return the (x, y) of the strongest corner in each grid cell that has one, shape (n, 2)."""
    border = _CORNER_BORDER_PX
    response = cv2.cornerMinEigenVal(image, _CORNER_BLOCK_SIZE_PX)[border:-border, border:-border]
    height, width = (
        max(side // count, 1) for side, count in zip(response.shape, _GRID_SHAPE, strict=True)
    )
    row_count, column_count = response.shape[0] // height, response.shape[1] // width
    cells = response[: row_count * height, : column_count * width]
    cells = cells.reshape(row_count, height, column_count, width).transpose(0, 2, 1, 3)
    cells = cells.reshape(row_count, column_count, -1)
    rows, columns = np.nonzero(cells.max(axis=2) > _MIN_CORNER_EIGENVALUE)
    offset_y, offset_x = np.divmod(cells.argmax(axis=2)[rows, columns], width)
    return np.column_stack([columns * width + offset_x, rows * height + offset_y]) + border + 0.5


def _track_keypoints(
    previous_pyramid: list[np.ndarray],
    image: np.ndarray,
    scale: int,
    target_boxes: np.ndarray,
    prior_homography: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return matching background points in the previous and current frame, in full-size pixels."""
    level = min(1, len(previous_pyramid) - 1)
    points = _detect_keypoints(previous_pyramid[level]) * scale * 2**level
    half_sizes = target_boxes[:, 2:] / 2
    distances = np.abs(points[:, None] - target_boxes[:, :2] - half_sizes)
    points = points[~(distances < half_sizes + _TARGET_MARGIN_PX * scale).all(axis=2).any(axis=1)]
    if len(points) < _MIN_INLIER_COUNT:
        return points[:0], points[:0]
    start, predicted = (
        (full_size / scale - 0.5).astype(np.float32)
        for full_size in (points, transform_points(points, prior_homography))
    )
    end, status, residuals = cv2.calcOpticalFlowPyrLK(
        previous_pyramid[0], image, start, predicted, **_FLOW_OPTIONS
    )
    is_tracked = (status.ravel() > 0) & (residuals.ravel() < _MAX_FLOW_RESIDUAL)
    return points[is_tracked], (end[is_tracked].astype(float) + 0.5) * scale


def _drop_camera_fixed_points(
    previous_points: np.ndarray, points: np.ndarray, scale: int
) -> tuple[np.ndarray, np.ndarray]:
    """Remove the points that stand still while many others move, as those of an overlay do."""
    shifts = np.hypot(*(points - previous_points).T) / scale
    is_fixed = shifts < _MAX_FIXED_SHIFT_PX
    moving_count = np.count_nonzero(shifts > _MIN_MOVING_SHIFT_PX)
    intermediate_count = len(shifts) - moving_count - is_fixed.sum()
    min_count = max(_MIN_INLIER_COUNT, _MIN_MOVING_TO_FIXED_RATIO * is_fixed.sum())
    # In forward flight the shifts fall smoothly to zero at the horizon, which is no overlay.
    if moving_count < min_count or intermediate_count > is_fixed.sum():
        return previous_points, points
    return previous_points[~is_fixed], points[~is_fixed]


def _fit_flow(
    nodes: np.ndarray, homography: np.ndarray, previous_points: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Return the homography's flow plus a smooth correction for lens, shutter and parallax."""
    inverse = np.linalg.inv(homography)
    residuals = previous_points - transform_points(points, inverse)
    flow = transform_points(nodes.reshape(-1, 2), inverse).reshape(nodes.shape) - nodes
    limit = nodes[-1, -1].max()  # a homography can diverge outside its inliers
    return np.asarray((flow + fit_residual_flow(nodes, points, residuals)).clip(-limit, limit))


def _fit_background_homography(
    previous_points: np.ndarray, points: np.ndarray, scale: int
) -> np.ndarray | None:
    """Return a homography if the inliers constrain one, else a similarity, else None."""
    if len(points) < _MIN_INLIER_COUNT:
        return None
    similarity, inlier_mask = cv2.estimateAffinePartial2D(
        previous_points,
        points,
        ransacReprojThreshold=_SIMILARITY_THRESHOLD_PX * scale,
        maxIters=_SIMILARITY_ITERATION_COUNT,
    )
    if similarity is None:
        return None
    inliers = previous_points[inlier_mask.ravel() > 0]
    if len(inliers) < max(_MIN_INLIER_COUNT, _MIN_INLIER_FRACTION * len(points)):
        return None
    if (
        len(inliers) >= _MIN_HOMOGRAPHY_INLIER_COUNT
        and inliers.std(axis=0).min() > _MIN_HOMOGRAPHY_INLIER_STD_PX * scale
    ):
        threshold = _HOMOGRAPHY_THRESHOLD_PX * scale
        homography, _ = cv2.findHomography(
            previous_points, points, cv2.RANSAC, threshold, maxIters=_HOMOGRAPHY_ITERATION_COUNT
        )
        if homography is not None:
            return np.asarray(homography)
    return np.vstack([similarity, [0, 0, 1]])


@kernel
def _fit_rotations(
    previous_rays: np.ndarray,
    rays: np.ndarray,
    headings: np.ndarray,
    ray_std: float,
    max_parallax: float,
) -> np.ndarray:
    """Return, per heading, a small rotation vector and its robust cost, shape (headings, 4).

    Translation moves a ray radially away from the heading, by an amount that depends on its
    unknown range. The tangential flow (axis a) is therefore pure rotation, and the radial flow
    (axis b) has less weight. `max_parallax` is the baseline over the nearest background's range.
    """
    fits = np.zeros((len(headings), 4))
    system = np.empty((3, 4))
    for index in range(len(headings)):
        (hx, hy, hz), fit = headings[index], fits[index]
        for _ in range(2):
            for row in range(3):
                for column in range(4):
                    system[row, column] = 1.0 if row == column else 0.0
            fit[_COST] = 0.0
            for point in range(len(rays)):
                x, y, z = previous_rays[point, 0], previous_rays[point, 1], previous_rays[point, 2]
                dx = rays[point, 0] - x - (fit[1] * z - fit[2] * y)
                dy = rays[point, 1] - y - (fit[2] * x - fit[0] * z)
                dz = rays[point, 2] - z - (fit[0] * y - fit[1] * x)
                ax, ay, az = hy * z - hz * y, hz * x - hx * z, hx * y - hy * x
                sine = math.sqrt(ax * ax + ay * ay + az * az) + 1e-9
                ax, ay, az = ax / sine, ay / sine, az / sine
                bx, by, bz = ay * z - az * y, az * x - ax * z, ax * y - ay * x
                tangential, radial = dx * ax + dy * ay + dz * az, dx * bx + dy * by + dz * bz
                # Parallax cannot move a ray towards the heading, so such flow has full weight.
                radial_std = ray_std + (max_parallax * sine if radial > 0 else 0.0)
                squared_error = (tangential / ray_std) ** 2 + (radial / radial_std) ** 2
                weight = 1 / (1 + squared_error / _ROBUST_SCALE_SQUARED)
                fit[_COST] += squared_error * weight
                terms_a, terms_b = (-bx, -by, -bz, tangential), (ax, ay, az, radial)
                for row in range(3):
                    weighted_a = terms_a[row] * weight / ray_std**2
                    weighted_b = terms_b[row] * weight / radial_std**2
                    for column in range(4):
                        system[row, column] += (
                            weighted_a * terms_a[column] + weighted_b * terms_b[column]
                        )
            solve_augmented_system(system)
            for row in range(3):
                fit[row] += system[row, 3]
    return fits
