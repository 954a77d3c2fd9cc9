"""Segmentation of a target in a single frame, by local contrast.

The residual contrast of a window is its difference from its morphological reconstruction from the
border. An airborne target is not connected to the border, so it remains in the residual. Poles,
branches, horizons and cloud edges are connected, so they are removed.
"""

import math

import numpy as np

from uav_detect.detection import BoxTuple
from uav_detect.imaging.connected_components import COMPONENT_DTYPE, extract_component
from uav_detect.imaging.sampling import compute_max_step, reconstruct_from_border, sample_window
from uav_detect.runtime.jit import kernel
from uav_detect.runtime.simd import (
    LANE_COUNT,
    LANE_INDICES,
    allocate_padded,
    broadcast_scalar,
    load_vector,
    reduce_max,
    reduce_sum,
    select_lanes,
    select_max,
    store_vector,
)
from uav_detect.tracking.measurement import get_box, get_size, set_box_from_component

# Samples per side. A larger window is subsampled, so the cost is independent of the target size.
_MIN_WINDOW_SIDE, _MAX_WINDOW_SIDE = 4, 40
_DEFAULT_BORDER_WIDTH_PX = 7.0
_BORDER_WIDTH_PER_SIZE = 0.4
_MAX_RADIUS_WITHOUT_PADDING_PX = 3

_MIN_CONTRAST_TO_NOISE = 4.0
_DISTANCE_PENALTY = 0.5  # fraction of a peak's score that is lost at the search radius
_THRESHOLD_TO_PEAK = 0.3
_MIN_THRESHOLD_TO_NOISE = 0.6 * _MIN_CONTRAST_TO_NOISE
_LINK_DISTANCE = 2  # samples: thin arms and wings fragment

_GUARD_WIDTH = 3  # samples around the target that do not count as clutter
_CLUTTER_PER_BORDER_CURVATURE = 1 / 6
_MIN_SECOND_PEAK_TO_NOISE = 2
_MIN_CLUTTER_TO_NOISE = 0.5

_MAX_ITERATION_COUNT = 4
_CONVERGENCE_TOLERANCE = 0.3  # fraction of the border width
_MAX_CONVERGED_RADIUS_PX = 4
_REFINEMENT_RADIUS_PX = 2.0


@kernel
def segment_target(
    image: np.ndarray,
    initial_box: BoxTuple,
    search_radius: float,
    noise_std: float,
    measurement: np.void,
    border_width: float = _DEFAULT_BORDER_WIDTH_PX,
) -> bool:
    """Segment the strongest target near `initial_box`, and return whether there is one.

    Args:
        image: Grey, shape (height, width).
        initial_box: The expected box, in pixels.
        search_radius: The largest distance of the target's peak from `initial_box`, in pixels.
        noise_std: In grey levels.
        measurement: Output: every field but `temporal_contrast`. Invalid if there is no target.
        border_width: Pixels of background around the box, plus a fraction of the target's size.
    """
    m = measurement
    m["left"], m["top"], m["width"], m["height"] = initial_box
    components = np.empty(1, COMPONENT_DTYPE)
    for _ in range(_MAX_ITERATION_COUNT):
        x, y, size = m["left"] + m["width"] / 2, m["top"] + m["height"] / 2, get_size(m)
        margin = border_width + _BORDER_WIDTH_PER_SIZE * size
        if not _segment_window(image, margin, search_radius, noise_std, components, m):
            return False
        # The ratios depend on the window, so iterate until the window fits the target.
        shift = max(abs(m["left"] + m["width"] / 2 - x), abs(m["top"] + m["height"] / 2 - y))
        box_error = shift + abs(get_size(m) - size) / 2
        excess_radius = search_radius - _MAX_CONVERGED_RADIUS_PX
        if max(box_error, excess_radius) <= _CONVERGENCE_TOLERANCE * margin:
            break
        search_radius = _REFINEMENT_RADIUS_PX
    m["sharpness"] = compute_max_step(image, get_box(m)) / abs(m["contrast"])
    return True


@kernel
def is_salient(measurement: np.void, min_ratios: tuple[float, float]) -> bool:
    """Return whether the measurement's (peak ratio, signal-to-clutter ratio) reach `min_ratios`."""
    return bool(
        measurement["peak_ratio"] >= min_ratios[0]
        and measurement["signal_to_clutter_ratio"] >= min_ratios[1]
    )


@kernel
def _segment_window(
    image: np.ndarray,
    margin: float,
    search_radius: float,
    noise_std: float,
    components: np.ndarray,
    measurement: np.void,
) -> bool:
    """Replace `measurement` by the strongest target within `search_radius` px of its box.

    `components` is a work buffer of one record. The caller owns it because, in Numba, a record
    does not keep its array alive.
    """
    box_left, box_top, box_width, box_height = get_box(measurement)
    margin += max(search_radius - _MAX_RADIUS_WITHOUT_PADDING_PX, 0.0)
    left, top = max(int(box_left - margin), 0), max(int(box_top - margin), 0)
    right = min(int(box_left + box_width + margin) + 1, image.shape[1])
    bottom = min(int(box_top + box_height + margin) + 1, image.shape[0])
    if min(right - left, bottom - top) < _MIN_WINDOW_SIDE:  # a negative size would flip the stride
        return False
    stride = 1 + (max(right - left, bottom - top) - 1) // _MAX_WINDOW_SIDE
    height, width = (bottom - top + stride - 1) // stride, (right - left + stride - 1) // stride
    if min(height, width) < _MIN_WINDOW_SIDE:
        return False
    window = allocate_padded(height, width)
    sample_window(image, left, top, stride, window)

    centre_x = (box_left + box_width / 2 - left - 0.5) / stride
    centre_y = (box_top + box_height / 2 - top - 0.5) / stride
    radii = (box_width / 2 + search_radius) / stride, (box_height / 2 + search_radius) / stride
    residual_contrast, seed, contrast = _find_residual_peak(window, (centre_x, centre_y), radii)
    if abs(contrast) < _MIN_CONTRAST_TO_NOISE * noise_std:
        return False

    component, queue = components[0], np.empty((height * width, 3), np.int64)
    threshold = max(_THRESHOLD_TO_PEAK * abs(contrast), _MIN_THRESHOLD_TO_NOISE * noise_std)
    extract_component(residual_contrast, seed, threshold, _LINK_DISTANCE, queue, component)
    second_peak, clutter = _measure_clutter(window, residual_contrast, component)
    set_box_from_component(component, left, top, stride, measurement)
    peak = component["peak"]
    measurement["contrast"] = math.copysign(peak, contrast)
    measurement["peak_ratio"] = peak / max(second_peak, _MIN_SECOND_PEAK_TO_NOISE * noise_std)
    measurement["signal_to_clutter_ratio"] = peak / max(clutter, _MIN_CLUTTER_TO_NOISE * noise_std)
    return True


@kernel
def _find_residual_peak(
    window: np.ndarray, centre: tuple[float, float], radii: tuple[float, float]
) -> tuple[np.ndarray, tuple[int, int], float]:
    """Return the absolute residual contrast, and its best peak's (row, column) and signed value.

    The peak lies within `radii` of `centre`. Both are (x, y), in samples. `window` and the
    residual are from `allocate_padded`.
    """
    dilated, eroded = reconstruct_from_border(window)
    height, width = window.shape
    residual_contrast = allocate_padded(height, width)
    for offset in range(0, window.size, LANE_COUNT):
        values = load_vector(window, offset)
        brights, darks = values - load_vector(dilated, offset), load_vector(eroded, offset) - values
        store_vector(residual_contrast, offset, select_max(brights, darks))
    best_score, position = 0.0, (0, 0)
    left, right = max(int(centre[0] - radii[0]), 0), min(int(centre[0] + radii[0]) + 2, width)
    top, bottom = max(int(centre[1] - radii[1]), 0), min(int(centre[1] + radii[1]) + 2, height)
    for row in range(top, bottom):
        for column in range(left, right):
            residual = residual_contrast[row, column]
            if residual > best_score:
                distance = max(abs(column - centre[0]) / radii[0], abs(row - centre[1]) / radii[1])
                score = residual * (1 - _DISTANCE_PENALTY * distance * distance)
                if distance <= 1 and score > best_score:
                    best_score, position = score, (row, column)
    bright, dark = window[position] - dilated[position], eroded[position] - window[position]
    contrast = np.float64(bright if bright > dark else -dark)  # 0 at the border, without a peak
    return residual_contrast, position, contrast


@kernel
def _measure_clutter(
    window: np.ndarray, residual_contrast: np.ndarray, component: np.void
) -> tuple[float, float]:
    """Return the highest residual and the clutter around `component`, in grey levels.

    Clutter is the gradient's standard deviation. A single pole or branch barely raises that, so
    the largest second difference along the window's border also counts.
    """
    height, width = window.shape
    # The loops below index the 3x3 neighbourhood by its top-left corner.
    left, right = component["left"] - _GUARD_WIDTH - 1, component["right"] + _GUARD_WIDTH - 1
    top, bottom = component["top"] - _GUARD_WIDTH - 1, component["bottom"] + _GUARD_WIDTH - 1
    peaks = counts = sums_x = sums_y = sums_squares = broadcast_scalar(0)
    for column in range(0, width - 2, LANE_COUNT):
        columns = load_vector(LANE_INDICES, 0) + column
        is_inside = columns < width - 2
        is_beside_guard = is_inside & ((columns < left) | (columns > right - 1))
        for row in range(height - 2):
            is_clutter = is_beside_guard if top <= row < bottom else is_inside
            centre = (row + 1) * width + column + 1
            residuals = load_vector(residual_contrast, centre)
            dx = load_vector(window, centre + 1) - load_vector(window, centre - 1)
            dy = load_vector(window, centre + width) - load_vector(window, centre - width)
            dx, dy = select_lanes(is_clutter, dx, 0), select_lanes(is_clutter, dy, 0)
            peaks = select_max(peaks, select_lanes(is_clutter, residuals, 0))
            sums_x, sums_y, sums_squares = (
                sums_x + dx,
                sums_y + dy,
                sums_squares + (dx * dx + dy * dy),
            )
            counts = counts + select_lanes(is_clutter, 1, 0)
    second_peak, count = np.float64(reduce_max(peaks)), np.float64(reduce_sum(counts))
    sum_x, sum_y, sum_squares = reduce_sum(sums_x), reduce_sum(sums_y), reduce_sum(sums_squares)
    curvature, two = np.float32(0), np.float32(2)
    for x in range(width - 2):
        upper = window[0, x] + window[0, x + 2] - two * window[0, x + 1]
        lower = window[-1, x] + window[-1, x + 2] - two * window[-1, x + 1]
        curvature = select_max(curvature, select_max(abs(upper), abs(lower)))
    for y in range(height - 2):
        first = window[y, 0] + window[y + 2, 0] - two * window[y + 1, 0]
        last = window[y, -1] + window[y + 2, -1] - two * window[y + 1, -1]
        curvature = select_max(curvature, select_max(abs(first), abs(last)))
    if count == 0:
        return component["peak"], component["peak"]
    gradient_std = math.sqrt(max(sum_squares - (sum_x**2 + sum_y**2) / count, 0.0) / (4 * count))
    return second_peak, max(gradient_std, float(_CLUTTER_PER_BORDER_CURVATURE * curvature))
