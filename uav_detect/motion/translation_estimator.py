"""Translation of the background in a ground camera's image: shake, slow pans and turret steps.

Gradients at a few keypoints are correlated with those of the frame in which they were chosen.
"""

import math

import cv2
import numpy as np

from uav_detect.imaging.sampling import interpolate_peak
from uav_detect.runtime.jit import kernel

_TILE_COUNT = 20  # on a side; each offers its steepest point
_TILE_SAMPLE_COUNT = 48  # along a row; a wider tile is subsampled
_MIN_KEYPOINT_COUNT, _MAX_KEYPOINT_COUNT = 14, 128
_MIN_GRADIENT_TO_NOISE = 7.0  # across two pixels
_BORDER_PX = 10
_MAX_GRADIENT_RATIO_SQUARED = 4.0  # a target that flies over a keypoint still has one vote

# Correlations.
_EXACT_MATCH, _GOOD_MATCH, _FAIR_MATCH, _LOST_MATCH = 0.97, 0.9, 0.75, 0.45
_MIN_MATCH_DROP = 0.1  # from one frame to the next
_MIN_MOVED_MATCH = 0.6  # among the keypoints that no longer match where they were
_KEYPOINT_MATCH = 0.7  # of a single keypoint
_DISTANCE_PENALTY_PER_PX = 0.01  # along a bare horizon every offset matches, so the nearest wins
_MIN_PEAK_CURVATURE = 0.02

_MIN_MOVED_FRACTION = 0.25  # of the keypoints; the rest may be an overlay
_SEARCH_RADIUS_PX = 3
_MAX_CLIMB_STEP_COUNT = 4
_THUMBNAIL_WIDTH_PX = 160
_ORIGIN_NEIGHBOURHOOD = np.ix_((-1, 0, 1), (-1, 0, 1))
_RENEWAL_INTERVAL_S, _RETRY_INTERVAL_S = 0.3, 0.1


class TranslationEstimator:
    def __init__(self) -> None:
        self.position = (0.0, 0.0)
        """The background's total translation since the first frame, in px."""
        self._origin = self.position  # when the keypoints were chosen
        self._keypoints, self._gradients = np.empty((0, 2), np.int64), np.empty((0, 2), np.float32)
        self._shift, self._match, self._has_jumped = (0.0, 0.0), 0.0, False
        self._selection_time = self._failure_time = -math.inf

    def estimate_shift(
        self, image: np.ndarray, stamp: float, noise_std: float
    ) -> tuple[float, float] | None:
        """Return the (dx, dy) in px since the previous frame, or None if the view was just lost."""
        (x, y), was_locked = self.position, self._match >= _FAIR_MATCH
        expected_match = 1.0 if self._has_jumped else self._match
        self._match, has_jumped = 0.0, False
        if len(self._keypoints):
            offset = round(x - self._origin[0]), round(y - self._origin[1])
            dx, dy, self._match = _climb_to_peak(image, self._keypoints, self._gradients, offset)
            can_retry = stamp - self._failure_time >= _RETRY_INTERVAL_S
            # An overlay and the edges along a pan still match, so a pan can stay above _FAIR_MATCH.
            has_dropped = self._match < expected_match - _MIN_MATCH_DROP
            if has_dropped or (can_retry and self._match < _FAIR_MATCH):
                if jump := self._find_jump(image, offset):
                    (dx, dy), has_jumped = jump, True
                    self._match = _correlate_gradients(
                        image, self._keypoints, self._gradients, round(dx), round(dy)
                    )
                else:
                    self._failure_time = stamp
            if has_jumped or self._match >= _LOST_MATCH:
                x, y = self._origin[0] + dx, self._origin[1] + dy
        self._shift, self.position = (x - self.position[0], y - self.position[1]), (x, y)
        self._has_jumped = has_jumped
        is_lost = was_locked and self._match < _LOST_MATCH and not has_jumped
        is_due = has_jumped or is_lost or stamp - self._selection_time >= _RENEWAL_INTERVAL_S
        if self._match < _GOOD_MATCH and is_due:
            self._keypoints, self._gradients = _select_keypoints(
                image, _MIN_GRADIENT_TO_NOISE * noise_std
            )
            self._origin, self._selection_time = self.position, stamp
            self._thumbnail = _create_thumbnail(image) if len(self._keypoints) else image
        return None if is_lost else self._shift

    def _find_jump(self, image: np.ndarray, offset: tuple[int, int]) -> tuple[float, float] | None:
        """Return the offset on which the keypoints that have left `offset` agree, if any.

        What is burnt into the image stays, and so gets no vote.
        """
        has_moved = _find_mismatches(image, self._keypoints, self._gradients, *offset)
        keypoints, gradients = self._keypoints[has_moved], self._gradients[has_moved]
        if has_moved.mean() < _MIN_MOVED_FRACTION or not _can_be_background(keypoints, image):
            return None
        prediction = offset[0] + round(self._shift[0]), offset[1] + round(self._shift[1])
        dx, dy, match = _search_offset(image, keypoints, gradients, prediction, _SEARCH_RADIUS_PX)
        if match < _MIN_MOVED_MATCH:
            prediction, stride = _correlate_phase(self._thumbnail, image)
            dx, dy, match = _search_offset(
                image, keypoints, gradients, prediction, max(stride // 2 + 1, 2)
            )
        if match < _MIN_MOVED_MATCH:
            return None
        inliers = keypoints[~_find_mismatches(image, keypoints, gradients, round(dx), round(dy))]
        return (dx, dy) if _can_be_background(inliers, image) else None


def _can_be_background(keypoints: np.ndarray, image: np.ndarray) -> bool:
    """Return whether `keypoints` are numerous and span half of `image`, unlike one vehicle's."""
    if len(keypoints) < _MIN_KEYPOINT_COUNT:
        return False
    return bool((2 * np.ptp(keypoints, axis=0) >= image.shape[::-1]).any())


def _create_thumbnail(image: np.ndarray) -> np.ndarray:
    stride = max(image.shape[1] // _THUMBNAIL_WIDTH_PX, 1)
    return image[::stride, ::stride].astype(np.float32)


def _correlate_phase(thumbnail: np.ndarray, image: np.ndarray) -> tuple[tuple[int, int], int]:
    """Return the strongest non-zero shift from `thumbnail` to `image`, and its resolution in px."""
    stride = max(image.shape[1] // _THUMBNAIL_WIDTH_PX, 1)
    pair = (cv2.Laplacian(part, -1) for part in (_create_thumbnail(image), thumbnail))
    cross_power = cv2.mulSpectrums(
        *(cv2.dft(part, flags=cv2.DFT_COMPLEX_OUTPUT) for part in pair), 0, conjB=True
    )
    scale = cv2.sqrt(cv2.magnitude(*cv2.split(cross_power)) + 1)
    cross_power /= cv2.merge([scale, scale])  # NumPy broadcasts along a short last axis slowly
    response = cv2.idft(cross_power, flags=cv2.DFT_REAL_OUTPUT)
    response[_ORIGIN_NEIGHBOURHOOD] = 0  # an overlay's peak
    size = np.array(response.shape[::-1])
    dx, dy = ((cv2.minMaxLoc(response)[3] + size // 2) % size - size // 2).tolist()
    return (dx * stride, dy * stride), stride


@kernel
def _get_gradient(image: np.ndarray, x: int, y: int) -> tuple[np.float32, np.float32]:
    row, column, one = np.uint64(y), np.uint64(x), np.uint64(1)
    gradient_x = np.float32(image[row, column + one]) - np.float32(image[row, column - one])
    return gradient_x, np.float32(image[row + one, column]) - np.float32(image[row - one, column])


@kernel
def _measure_sobel(image: np.ndarray, x: int, y: int) -> float:
    """Return the L1 norm of the Sobel gradient, on the scale of `_get_gradient`."""
    total_x = total_y = np.float32(0)
    for offset in (-1, 0, 0, 1):
        total_x += _get_gradient(image, x, y + offset)[0]
        total_y += _get_gradient(image, x + offset, y)[1]
    return float(abs(total_x) + abs(total_y)) / 4


@kernel
def _select_keypoints(image: np.ndarray, min_gradient: float) -> tuple[np.ndarray, np.ndarray]:
    """Return steep points and their gradients, or none: a few close together may be a target's."""
    height, width = image.shape[0] - 2 * _BORDER_PX, image.shape[1] - 2 * _BORDER_PX
    tile_width, tile_height = width // _TILE_COUNT, height // _TILE_COUNT
    points, count = np.empty((_TILE_COUNT**2, 2), np.int64), 0
    for tile in range(_TILE_COUNT**2 if min(height, width) >= _TILE_COUNT else 0):
        left = _BORDER_PX + tile % _TILE_COUNT * width // _TILE_COUNT
        top = _BORDER_PX + tile // _TILE_COUNT * height // _TILE_COUNT
        steepest = min_gradient
        # A cross through the tile meets most edges that run through it.
        for index in range(0, tile_width + tile_height, 1 + tile_width // _TILE_SAMPLE_COUNT):
            x = left + (index if index < tile_width else tile_width // 2)
            y = top + (tile_height // 2 if index < tile_width else index - tile_width)
            gradient_x, gradient_y = _get_gradient(image, x, y)
            if abs(gradient_x) + abs(gradient_y) > steepest:
                steepest = float(abs(gradient_x) + abs(gradient_y))
                points[count, 0], points[count, 1] = x, y
        if steepest > min_gradient:  # the Sobel gradient rejects single-pixel noise
            count += _measure_sobel(image, points[count, 0], points[count, 1]) > min_gradient
    left, top, right, bottom = image.shape[1], image.shape[0], 0, 0
    for x, y in points[:count]:
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    is_spread = right - left > width / 2 or bottom - top > height / 2
    kept_count = (
        min(count, _MAX_KEYPOINT_COUNT) if is_spread and count >= _MIN_KEYPOINT_COUNT else 0
    )
    keypoints, gradients = (
        np.empty((kept_count, 2), np.int64),
        np.empty((kept_count, 2), np.float32),
    )
    for index in range(kept_count):
        x, y = points[index * count // kept_count]
        keypoints[index, 0], keypoints[index, 1] = x, y
        gradients[index, 0], gradients[index, 1] = _get_gradient(image, x, y)
    return keypoints, gradients


@kernel
def _correlate_gradients(
    image: np.ndarray, keypoints: np.ndarray, gradients: np.ndarray, dx: int, dy: int
) -> float:
    """Return the correlation of the gradients at an offset, whatever the exposure, from −1 to 1.

    Each keypoint has one vote, so that a bright target cannot outvote a dim background.
    """
    height, width = image.shape
    product = energy = np.float32(0)
    limit = np.float32(_MAX_GRADIENT_RATIO_SQUARED)
    for index in range(len(keypoints)):
        x = min(max(keypoints[index, 0] + dx, 1), width - 2)
        y = min(max(keypoints[index, 1] + dy, 1), height - 2)
        gradient_x, gradient_y = _get_gradient(image, x, y)
        old_x, old_y = gradients[index, 0], gradients[index, 1]
        weight = np.float32(1) / (old_x * old_x + old_y * old_y)
        ratio_squared = weight * (gradient_x * gradient_x + gradient_y * gradient_y)
        damping = np.float32(1) if ratio_squared < limit else limit / ratio_squared
        product += damping * weight * (gradient_x * old_x + gradient_y * old_y)
        energy += damping * damping * ratio_squared
    return float(product / np.sqrt(energy * len(keypoints) + 1e-12))


@kernel
def _find_mismatches(
    image: np.ndarray, keypoints: np.ndarray, gradients: np.ndarray, dx: int, dy: int
) -> np.ndarray:
    """Return whether each keypoint's gradient has changed much, at an offset."""
    height, width = image.shape
    is_mismatch = np.empty(len(keypoints), np.bool_)
    for index in range(len(keypoints)):
        x = min(max(keypoints[index, 0] + dx, 1), width - 2)
        y = min(max(keypoints[index, 1] + dy, 1), height - 2)
        new_x, new_y = _get_gradient(image, x, y)
        old_x, old_y = gradients[index, 0], gradients[index, 1]
        energy = old_x**2 + old_y**2 + new_x**2 + new_y**2
        is_mismatch[index] = 2 * (old_x * new_x + old_y * new_y) < _KEYPOINT_MATCH * energy
    return is_mismatch


@kernel
def _climb_to_peak(
    image: np.ndarray, keypoints: np.ndarray, gradients: np.ndarray, start: tuple[int, int]
) -> tuple[float, float, float]:
    """Return the offset of the correlation peak that is uphill from `start`, and its height."""
    dx = dy = match = 0.0
    for _ in range(_MAX_CLIMB_STEP_COUNT):
        dx, dy, match = _search_offset(image, keypoints, gradients, start, 1)
        if max(abs(dx - start[0]), abs(dy - start[1])) <= 1:
            break
        start = round(dx), round(dy)
    return dx, dy, match


@kernel
def _search_offset(
    image: np.ndarray,
    keypoints: np.ndarray,
    gradients: np.ndarray,
    start: tuple[int, int],
    radius: int,
) -> tuple[float, float, float]:
    """Return the offset within `radius` px of `start` that matches best, and its correlation."""
    dx, dy = start
    best_match = best_score = _correlate_gradients(image, keypoints, gradients, dx, dy)
    radius = -1 if best_match >= _EXACT_MATCH else radius
    for y in range(start[1] - radius, start[1] + radius + 1):
        for x in range(start[0] - radius, start[0] + radius + 1):
            match = _correlate_gradients(image, keypoints, gradients, x, y)
            score = match - _DISTANCE_PENALTY_PER_PX * (abs(x - start[0]) + abs(y - start[1]))
            if score > best_score:
                best_score, best_match, dx, dy = score, match, x, y
    left, right = (
        _correlate_gradients(image, keypoints, gradients, dx - 1, dy),
        _correlate_gradients(image, keypoints, gradients, dx + 1, dy),
    )
    above, below = (
        _correlate_gradients(image, keypoints, gradients, dx, dy - 1),
        _correlate_gradients(image, keypoints, gradients, dx, dy + 1),
    )
    return (
        dx + interpolate_peak(left, best_match, right, _MIN_PEAK_CURVATURE),
        dy + interpolate_peak(above, best_match, below, _MIN_PEAK_CURVATURE),
        best_match,
    )
