"""Selection of the image windows that SpaRCS processes."""

import math

import numpy as np

from uav_detect.ground.parameters import GroundParameters
from uav_detect.ground.sky_map import PatchGrid
from uav_detect.imaging.connected_components import COMPONENT_DTYPE, extract_component
from uav_detect.runtime.jit import kernel
from uav_detect.runtime.reductions import count_above_threshold, find_max_index
from uav_detect.runtime.simd import select_max

# The limit grows with the image's side, not its area, because targets scale with the image.
_IMAGE_SIDE_PER_WINDOW_PX = 45
_MIN_WINDOW_LIMIT = 12

# Squared Mahalanobis distances. A codec's flicker makes candidates of about 2% of all patches.
_MIN_PEAK_SCORE, _STRONG_SCORE, _PRIORITY_SCORE = 50.0, 500.0, 1e30
_REFERENCE_MEASUREMENT_COUNT = 8  # the scores are normalised to this `measurement_count`
_GROUP_SCORE_TO_PEAK = 0.25  # weaker neighbours would join a target to the clutter around it


def select_windows(
    scores: np.ndarray,
    grid_offset: tuple[int, int],
    priority_boxes: np.ndarray,
    parameters: GroundParameters,
) -> tuple[np.ndarray, int]:
    """Return a window for each candidate patch or, with `merge_patches`, each group of them.

    Args:
        scores: As in `Foreground`, shape (rows, columns).
        grid_offset: The patch grid's (dx, dy), in pixels.
        priority_boxes: (left, top, width, height) in pixels, shape (n, 4). With `merge_patches`,
            these get the first windows, whether or not their patches are candidates.
        parameters: The detector's.

    Returns:
        Integer (left, top, width, height) in pixels, shape (k, 4), and the number of strong
        candidates that the limit per frame has left without a window.
    """
    patch_size = parameters.patch_width, parameters.patch_height
    if parameters.merge_patches:
        image_side = math.isqrt(scores.size * patch_size[0] * patch_size[1])
        max_count = max(image_side // _IMAGE_SIDE_PER_WINDOW_PX, _MIN_WINDOW_LIMIT)
        scores = scores * np.float32(_REFERENCE_MEASUREMENT_COUNT / parameters.measurement_count)
        grid = (*patch_size, *grid_offset)
        fill_patches(scores, grid, priority_boxes, _PRIORITY_SCORE)
        return _group_patches(scores, grid, max_count, np.empty(1, COMPONENT_DTYPE))
    corners = np.maximum(np.argwhere(scores)[:, ::-1] * patch_size + grid_offset, 0)
    return np.hstack([corners, np.broadcast_to(patch_size, corners.shape)]), 0


@kernel
def fill_patches(values: np.ndarray, grid: PatchGrid, boxes: np.ndarray, value: float) -> None:
    """Set the `values` of the patches that `boxes`, (left, top, width, height) in pixels, touch."""
    (row_count, column_count), (patch_width, patch_height, offset_x, offset_y) = values.shape, grid
    for box in boxes:
        left, top = int(box[0] - offset_x), int(box[1] - offset_y)
        last_column = min((left + int(box[2])) // patch_width, column_count - 1)
        last_row = min((top + int(box[3])) // patch_height, row_count - 1)
        for row in range(max(top // patch_height, 0), last_row + 1):
            for column in range(max(left // patch_width, 0), last_column + 1):
                values[row, column] = value


@kernel
def _group_patches(
    scores: np.ndarray, grid: PatchGrid, max_count: int, components: np.ndarray
) -> tuple[np.ndarray, int]:
    """Grow up to `max_count` groups, each from the highest of the `scores` left, and zero them.

    The caller owns the one-record buffer `components`: a Numba record does not keep it alive.
    """
    patch_width, patch_height, offset_x, offset_y = grid
    row_peaks = np.empty(len(scores), np.float32)
    _update_row_peaks(scores, 0, len(scores), row_peaks)
    queue, group = np.empty((scores.size, 3), np.int64), components[0]
    windows = np.empty((max_count, 4), np.int64)
    for count in range(max_count):
        row = find_max_index(row_peaks)
        if row_peaks[row] <= _MIN_PEAK_SCORE:
            return windows[:count], 0
        level = min(_GROUP_SCORE_TO_PEAK * row_peaks[row], _STRONG_SCORE)
        extract_component(scores, (row, find_max_index(scores[row])), level, 1, queue, group)
        left, top, right, bottom = group["left"], group["top"], group["right"], group["bottom"]
        windows[count, 0] = left * patch_width + offset_x
        windows[count, 1] = top * patch_height + offset_y
        windows[count, 2] = (right - left) * patch_width
        windows[count, 3] = (bottom - top) * patch_height
        # Weak patches beside the group would otherwise get their own windows.
        top, bottom = max(top - 1, 0), min(bottom + 1, len(scores))
        for row in range(top, bottom):
            for column in range(max(left - 1, 0), min(right + 1, scores.shape[1])):
                scores[row, column] *= scores[row, column] > level
        _update_row_peaks(scores, top, bottom, row_peaks)
    return windows, count_above_threshold(scores.reshape(-1), np.float32(_STRONG_SCORE))


@kernel
def _update_row_peaks(scores: np.ndarray, top: int, bottom: int, row_peaks: np.ndarray) -> None:
    for row in range(top, bottom):
        peak = np.float32(0)
        for column in range(scores.shape[1]):
            peak = select_max(peak, scores[row, column])
        row_peaks[row] = peak
