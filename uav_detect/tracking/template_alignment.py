"""Sub-pixel Lucas-Kanade alignment of a template in translation and scale.

A patch is a float32 array of shape (PATCH_SIZE, PATCH_SIZE), resampled from a region of interest
(ROI) with a blur proportional to the ROI's size. A target then has the same appearance at every
range, and thin wings do not bias the scale estimate.
"""

import math

import numpy as np

from uav_detect.geometry.linear_solver import solve_augmented_system
from uav_detect.runtime.jit import kernel

PATCH_SIZE = 16  # samples
_PATCH_CENTRE = (PATCH_SIZE - 1) / 2

# An ROI is a float64 array of its centre and size, in pixels.
ROI_X, ROI_Y, ROI_WIDTH, ROI_HEIGHT = range(4)

_BLUR_VARIANCE_PER_SAMPLE = 0.5  # samples²
_IMAGE_BLUR_VARIANCE_PX2 = 0.3  # already present in the image
_MIN_BLUR_VARIANCE_PX2 = 0.25
_TAPS_PER_STD = 4.4
_TRIWEIGHT_RADIUS_SQUARED = 9  # variances
_OUTSIDE_IMAGE_WEIGHT = 1e-3
_NCC_VARIANCE_FLOOR = 0.1  # grey levels²

# The unknowns of the alignment, then the right-hand side. Roll, bias and gain are nuisance terms.
_DX, _DY, _SCALE, _ROLL, _BIAS, _GAIN, _RESIDUAL = range(7)
_UNKNOWN_COUNT = _RESIDUAL
# Background in the template's gradient biases the scale up, and in the patch's gradient down.
_TEMPLATE_GRADIENT_WEIGHT, _PATCH_GRADIENT_WEIGHT = 0.7, 0.3
_MIN_DAMPING, _DAMPING_PER_TRACE = 4, 0.005
_PHOTOMETRIC_DAMPING = 0.01  # relative to that of the translation
_MAX_SHIFT_STEP = 2.0  # samples
_MAX_SCALE_STEP = 0.1
_CONVERGENCE_TOLERANCE = 0.15  # samples
_MAX_ITERATION_COUNT = 4


@kernel
def _compute_filter_taps(
    centre: float, extent: float, image_extent: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixel indices and near-Gaussian weights on one axis, shape (PATCH_SIZE, taps)."""
    step = extent / PATCH_SIZE
    variance = _BLUR_VARIANCE_PER_SAMPLE * step * step - _IMAGE_BLUR_VARIANCE_PX2
    variance = max(variance, _MIN_BLUR_VARIANCE_PX2)
    tap_count = int(_TAPS_PER_STD * math.sqrt(variance)) + 2
    pixels = np.empty((PATCH_SIZE, tap_count), np.int64)
    weights = np.empty((PATCH_SIZE, tap_count), np.float32)
    for index in range(PATCH_SIZE):
        position = centre + (index - _PATCH_CENTRE) * step - 0.5
        first, total = math.floor(position - tap_count / 2 + 1), 0.0
        for tap in range(tap_count):
            pixels[index, tap] = min(max(first + tap, 0), image_extent - 1)
            falloff = (first + tap - position) ** 2 / (_TRIWEIGHT_RADIUS_SQUARED * variance)
            weights[index, tap] = max(1 - falloff, 0.0) ** 3
            total += weights[index, tap]
        for tap in range(tap_count):
            weights[index, tap] /= total
    return pixels, weights


@kernel
def extract_patch(image: np.ndarray, roi: np.ndarray, patch: np.ndarray) -> None:
    """Resample `roi` of the grey `image` into `patch`. The image border is replicated."""
    rows, row_weights = _compute_filter_taps(roi[ROI_Y], roi[ROI_HEIGHT], image.shape[0])
    columns, column_weights = _compute_filter_taps(roi[ROI_X], roi[ROI_WIDTH], image.shape[1])
    left, right = columns[0, 0], columns[-1, -1] + 1
    line = np.empty(right - left, np.float32)
    for row in range(PATCH_SIZE):
        for x in range(len(line)):
            line[x] = 0
        for tap in range(rows.shape[1]):
            source, weight = image[rows[row, tap], left:right], row_weights[row, tap]
            for x in range(len(line)):
                line[x] += weight * source[x]
        for column in range(PATCH_SIZE):
            total = np.float32(0)
            for tap in range(columns.shape[1]):
                total += column_weights[column, tap] * line[np.uint64(columns[column, tap] - left)]
            patch[row, column] = total


@kernel
def mask_outside_image(image: np.ndarray, roi: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a copy of a patch's `weights`, near zero where `roi` lies outside `image`."""
    masked = weights.copy()
    for row in range(PATCH_SIZE):
        y = roi[ROI_Y] + (row - _PATCH_CENTRE) * roi[ROI_HEIGHT] / PATCH_SIZE
        for column in range(PATCH_SIZE):
            x = roi[ROI_X] + (column - _PATCH_CENTRE) * roi[ROI_WIDTH] / PATCH_SIZE
            if not (0 <= x <= image.shape[1] and 0 <= y <= image.shape[0]):
                masked[row, column] *= _OUTSIDE_IMAGE_WEIGHT
    return masked


@kernel
def compute_ncc(
    template: np.ndarray, patch: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Return the weighted normalised cross-correlation, and the standard deviation of `patch`."""
    total = sum_t = sum_p = sum_tt = sum_pp = sum_tp = 0.0
    for row in range(PATCH_SIZE):
        for column in range(PATCH_SIZE):
            weight, t, p = weights[row, column], template[row, column], patch[row, column]
            total += weight
            sum_t, sum_p = sum_t + weight * t, sum_p + weight * p
            sum_tt, sum_pp = sum_tt + weight * t * t, sum_pp + weight * p * p
            sum_tp += weight * t * p
    template_variance = sum_tt / total - (sum_t / total) ** 2
    patch_variance = sum_pp / total - (sum_p / total) ** 2
    covariance = sum_tp / total - sum_t * sum_p / total**2
    product = (template_variance + _NCC_VARIANCE_FLOOR) * (patch_variance + _NCC_VARIANCE_FLOOR)
    return covariance / math.sqrt(product), math.sqrt(max(patch_variance, 0.0))


@kernel
def align_template(
    image: np.ndarray,
    template: np.ndarray,
    weights: np.ndarray,
    scale_damping: float,
    roi: np.ndarray,
    patch: np.ndarray,
) -> float:
    """Translate and scale `roi` in place until it matches `template`, by damped Gauss-Newton.

    Args:
        image: Grey, shape (height, width).
        template: The reference patch.
        weights: A weight for each sample of the patch, from 0 to 1.
        scale_damping: The damping of scale and roll, relative to that of the translation.
        roi: The initial estimate, and the result.
        patch: Output: the image in `roi` before the last step.

    Returns:
        The root of the structure tensor's smaller eigenvalue, in grey levels per sample: the
        gradient in the least constrained direction.
    """
    # The weighted Jacobian, transposed, with the residual as its last row.
    terms = np.empty((_UNKNOWN_COUNT + 1, (PATCH_SIZE - 2) ** 2), np.float32)
    system = np.empty((_UNKNOWN_COUNT, _UNKNOWN_COUNT + 1))
    blend = np.empty((PATCH_SIZE, PATCH_SIZE), np.float32)
    aspect, min_gradient = roi[ROI_HEIGHT] / roi[ROI_WIDTH], 0.0
    for _ in range(_MAX_ITERATION_COUNT):
        extract_patch(image, roi, patch)
        for row in range(PATCH_SIZE):
            for column in range(PATCH_SIZE):
                blend[row, column] = (
                    _TEMPLATE_GRADIENT_WEIGHT * template[row, column]
                    + _PATCH_GRADIENT_WEIGHT * patch[row, column]
                )
        index = 0
        for row in range(1, PATCH_SIZE - 1):
            for column in range(1, PATCH_SIZE - 1):
                root_weight = math.sqrt(weights[row, column])
                gradient_x = root_weight * (blend[row, column + 1] - blend[row, column - 1]) / 2
                gradient_y = root_weight * (blend[row + 1, column] - blend[row - 1, column]) / 2
                u, v = column - _PATCH_CENTRE, row - _PATCH_CENTRE
                terms[_DX, index], terms[_DY, index] = gradient_x, gradient_y
                terms[_SCALE, index] = gradient_x * u + gradient_y * v
                terms[_ROLL, index] = gradient_y * u / aspect - gradient_x * v * aspect
                terms[_BIAS, index] = root_weight
                terms[_GAIN, index] = root_weight * (template[row, column] - template[1, 1])
                terms[_RESIDUAL, index] = root_weight * (template[row, column] - patch[row, column])
                index += 1
        for row in range(_UNKNOWN_COUNT):
            for column in range(_UNKNOWN_COUNT + 1):
                total = np.float32(0)
                for index in range(terms.shape[1]):
                    total += terms[row, index] * terms[column, index]
                system[row, column] = total
        trace = system[_DX, _DX] + system[_DY, _DY]
        half_gap = math.hypot((system[_DX, _DX] - system[_DY, _DY]) / 2, system[_DX, _DY])
        min_gradient = math.sqrt(max(trace / 2 - half_gap, 0.0) / system[_BIAS, _BIAS])
        damping = _MIN_DAMPING + _DAMPING_PER_TRACE * trace
        for row in range(_UNKNOWN_COUNT):
            factor = 1.0 if row <= _DY else scale_damping if row <= _ROLL else _PHOTOMETRIC_DAMPING
            system[row, row] += damping * factor
        solve_augmented_system(system)
        dx = min(max(system[_DX, _RESIDUAL], -_MAX_SHIFT_STEP), _MAX_SHIFT_STEP)
        dy = min(max(system[_DY, _RESIDUAL], -_MAX_SHIFT_STEP), _MAX_SHIFT_STEP)
        scale_step = min(max(system[_SCALE, _RESIDUAL], -_MAX_SCALE_STEP), _MAX_SCALE_STEP)
        roi[ROI_X] += dx * roi[ROI_WIDTH] / PATCH_SIZE
        roi[ROI_Y] += dy * roi[ROI_HEIGHT] / PATCH_SIZE
        roi[ROI_WIDTH] *= 1 + scale_step
        roi[ROI_HEIGHT] *= 1 + scale_step
        if max(abs(dx), abs(dy), PATCH_SIZE / 2 * abs(scale_step)) < _CONVERGENCE_TOLERANCE:
            break
    return min_gradient
