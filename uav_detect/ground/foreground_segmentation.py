"""From windows to foreground blobs: compose G, run SpaRCS and threshold (lines 9 to 26)."""

import numpy as np

from uav_detect.ground.frame_buffer import FrameBuffer
from uav_detect.ground.parameters import GroundParameters
from uav_detect.ground.preprocessing import PreprocessedFrame
from uav_detect.ground.sparcs import solve_sparcs
from uav_detect.imaging.connected_components import extract_components, rank_by_peak
from uav_detect.imaging.sampling import compute_max_step, sample_window
from uav_detect.runtime.jit import kernel
from uav_detect.runtime.reductions import count_above_threshold
from uav_detect.runtime.simd import select_max
from uav_detect.tracking.measurement import (
    MEASUREMENT_DTYPE,
    compute_intersection_over_area,
    get_box,
    set_box_from_component,
)

# Plain tuples, because Numba dispatches on a named tuple slowly.
_Frames = tuple[np.ndarray, tuple[int, int], np.ndarray, np.ndarray]
"""The current image and its grid offset, then the earlier images and theirs."""
_SolverOptions = tuple[int, float, float, bool]
"""R, K per pixel, ε, and whether to normalise the offset of G."""

# Samples. A larger window is subsampled, so the cost is independent of the target size.
_MAX_WINDOW_SIDE = 28
_WINDOW_MARGIN_PX = 4
_MIN_MEAN_TO_STD, _MAX_MEAN_TO_STD = 4, 20  # of G
_RESIDUAL_SHAKE_PX = 0.35  # after compensation by whole pixels
_EDGE_TO_PEAK, _MIN_EDGE_TO_THRESHOLD = 0.25, 0.5  # the level at a blob's boundary
_LINK_DISTANCE = 2  # samples
_MAX_BLOBS_PER_WINDOW = 4
_MAX_BLOBS_IN_CLUTTER = 2  # of a window with more components: each costs a segmentation and a track
_MIN_DUPLICATE_OVERLAP = 0.5


def segment_foreground(
    frame: PreprocessedFrame,
    frame_buffer: FrameBuffer,
    windows: np.ndarray,
    parameters: GroundParameters,
) -> np.ndarray:
    """Return the blobs that differ from the buffered frames, as `MEASUREMENT_DTYPE` records.

    `windows` holds integer (left, top, width, height) in pixels, shape (n, 4).
    """
    p, threshold = parameters, parameters.threshold * frame.noise_std
    frames = frame.image, frame.offset, *frame_buffer.get_frames()
    options = p.rank, p.sparsity, p.tolerance, p.steady
    if p.merge_patches:
        return _segment_windows(frames, windows, options, threshold)
    target_image = np.zeros(frame.image.shape, np.float32)
    for left, top, width, height in windows.tolist():
        patch = target_image[top : top + height, left : left + width]
        g = _compose_data_matrix(frames, left, top, 1, *patch.shape)
        patch[:] = _separate_target(g, options)[0]
    return _measure_components(frame.image, extract_components(target_image, threshold, 1))


@kernel
def _segment_windows(
    frames: _Frames, windows: np.ndarray, options: _SolverOptions, threshold: float
) -> np.ndarray:
    """Separate and segment each window independently."""
    image, min_edge_level = frames[0], _MIN_EDGE_TO_THRESHOLD * threshold
    blobs = np.zeros(len(windows) * _MAX_BLOBS_PER_WINDOW, MEASUREMENT_DTYPE)
    count = 0
    for window in windows:
        left, top = max(window[0] - _WINDOW_MARGIN_PX, 0), max(window[1] - _WINDOW_MARGIN_PX, 0)
        right = min(window[0] + window[2] + _WINDOW_MARGIN_PX, image.shape[1])
        bottom = min(window[1] + window[3] + _WINDOW_MARGIN_PX, image.shape[0])
        if min(right - left, bottom - top) < 2:
            continue
        stride = 1 + int(np.sqrt((right - left) * (bottom - top) - 1)) // _MAX_WINDOW_SIDE
        height, width = (bottom - top + stride - 1) // stride, (right - left + stride - 1) // stride
        g = _compose_data_matrix(frames, left, top, stride, height, width)
        # Half of the windows contain only compression noise.
        if len(g) < 2 or not _has_changed_pixels(g, threshold):
            continue
        target, background = _separate_target(g, options)
        peak = _subtract_shake_residual(target, background, _RESIDUAL_SHAKE_PX / stride)
        if peak <= threshold:
            continue
        edge_level = max(min_edge_level, _EDGE_TO_PEAK * peak)
        components = extract_components(target, edge_level, _LINK_DISTANCE)
        ranking = rank_by_peak(components, _MAX_BLOBS_PER_WINDOW)
        is_cluttered = len(components) > _MAX_BLOBS_PER_WINDOW
        for rank in range(_MAX_BLOBS_IN_CLUTTER if is_cluttered else len(ranking)):
            component, blob = components[ranking[rank]], blobs[count]
            if component["peak"] <= threshold:
                break
            _measure_component(image, component, left, top, stride, blob)
            # A single peak indicates a target; many indicate foliage, water or illumination.
            other_peak = min_edge_level
            if len(ranking) > 1:
                other_peak = components[ranking[1 if rank == 0 else 0]]["peak"]
            blob["peak_ratio"] = blob["temporal_contrast"] / other_peak
            count += not _is_duplicate(blob, blobs[:count])
    return blobs[:count]


@kernel
def _compose_data_matrix(
    frames: _Frames, left: int, top: int, stride: int, height: int, width: int
) -> np.ndarray:
    """Return G (line 10), shape (l, height, width): one window per frame, the current one last."""
    image, (offset_x, offset_y), earlier_images, earlier_offsets = frames
    g = np.empty((len(earlier_images) + 1, height, width), np.float32)
    count = 0
    for index in range(len(earlier_images)):
        x = left - offset_x + earlier_offsets[index, 0]
        y = top - offset_y + earlier_offsets[index, 1]
        overhang_x = max(-x, x + width * stride - max(image.shape[1], left + width * stride))
        overhang_y = max(-y, y + height * stride - max(image.shape[0], top + height * stride))
        if (
            max(overhang_x, overhang_y) <= _WINDOW_MARGIN_PX
        ):  # else a pan has only since revealed it
            sample_window(earlier_images[index], x, y, stride, g[count])
            count += 1
    sample_window(image, left, top, stride, g[count])
    return g[: count + 1]


@kernel
def _has_changed_pixels(g: np.ndarray, threshold: float) -> bool:
    """Return whether a current pixel differs from the earlier frames' mean by over `threshold`."""
    columns = g.reshape(len(g), g[0].size)
    difference, weight = columns[-1].copy(), np.float32(1 / max(len(g) - 1, 1))
    for index in range(len(g) - 1):
        for i in range(len(difference)):
            difference[i] -= weight * columns[index, i]
    return count_above_threshold(difference, np.float32(threshold)) > 0


@kernel
def _separate_target(g: np.ndarray, options: _SolverOptions) -> tuple[np.ndarray, np.ndarray]:
    """Return |T| and B: the sparse and the low-rank part of the current frame in G."""
    rank, sparsity, epsilon, should_normalize = options
    _, height, width = g.shape
    if should_normalize:
        _normalize_offset(g.ravel())
    support_size = max(int(sparsity * height * width), 1)
    low_rank, sparse = solve_sparcs(g.reshape(len(g), height * width), rank, support_size, epsilon)
    target, background = np.empty(height * width, np.float32), np.empty(height * width, np.float32)
    for i in range(len(target)):
        target[i], background[i] = abs(sparse[-1, i]), low_rank[-1, i]
    return target.reshape(height, width), background.reshape(height, width)


@kernel
def _normalize_offset(values: np.ndarray) -> None:
    """Add a constant that clamps the ratio of the mean to the standard deviation.

    On a black sky the target would otherwise be the leading singular vector. On raw thermal counts
    the relative residual would reach ε before anything is separated.
    """
    mean = sum_squares = np.float32(0)
    for i in range(len(values)):
        mean += values[i]
    mean /= np.float32(len(values))
    for i in range(len(values)):
        sum_squares += (values[i] - mean) * (values[i] - mean)
    std = np.sqrt(sum_squares / len(values))
    offset = np.float32(min(max(mean, _MIN_MEAN_TO_STD * std), _MAX_MEAN_TO_STD * std) - mean)
    for i in range(len(values)):
        values[i] += offset


@kernel
def _subtract_shake_residual(target: np.ndarray, background: np.ndarray, shake: float) -> float:
    """Subtract `shake` samples times the gradient of `background`, and return the new peak."""
    height, width = target.shape
    peak = np.float32(0)
    for row in range(height):
        upper, lower = np.uint64(max(row - 1, 0)), np.uint64(min(row + 1, height - 1))
        for column in range(width):
            if target[row, column] > 0:
                left, right = np.uint64(max(column - 1, 0)), np.uint64(min(column + 1, width - 1))
                centre = background[row, column]
                gradient = select_max(
                    select_max(
                        abs(background[upper, column] - centre),
                        abs(background[lower, column] - centre),
                    ),
                    select_max(
                        abs(background[row, left] - centre), abs(background[row, right] - centre)
                    ),
                )
                target[row, column] -= shake * gradient
                peak = select_max(peak, target[row, column])
    return np.float64(peak)


@kernel
def _measure_component(
    image: np.ndarray, component: np.void, left: int, top: int, stride: int, blob: np.void
) -> None:
    """Convert a component of a window's |T| to a measurement in the pixels of `image`."""
    set_box_from_component(component, left, top, stride, blob)
    blob["temporal_contrast"] = component["peak"]
    blob["sharpness"] = compute_max_step(image, get_box(blob)) / component["peak"]


@kernel
def _measure_components(image: np.ndarray, components: np.ndarray) -> np.ndarray:
    blobs = np.zeros(len(components), MEASUREMENT_DTYPE)
    for index in range(len(components)):
        _measure_component(image, components[index], 0, 0, 1, blobs[index])
    return blobs


@kernel
def _is_duplicate(blob: np.void, earlier_blobs: np.ndarray) -> bool:
    is_covered = False
    for other in earlier_blobs:
        is_covered |= compute_intersection_over_area(blob, other, 0.0) > _MIN_DUPLICATE_OVERLAP
    return is_covered
