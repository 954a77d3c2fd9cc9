"""The stack of aligned crops that the verifier sees of one track."""

import math

import numpy as np

from uav_detect.motion.flow_field import sample_flow
from uav_detect.runtime.jit import kernel

CROP_SIDE = 32
LAGS_S = (0.1, 0.2, 0.4, 0.8)
"""Ages of the earlier keyframes: shortest, short, middle and long."""
SHORTEST, SHORT, MIDDLE, LONG = range(4)

# The planes of a stack. Those named _CHANGE have the current crop subtracted.
TARGET = 0
SHAPE_CHANGE = 1  # centred on the target at the shortest lag: wingbeats
SHORT_CHANGE = 2  # aligned to the background: fast motion
EARLIER_TARGET = 3  # centred on the target at the long lag: growth
LONG_CHANGE = 4  # aligned to the background: slow motion
CONTEXT = 5
CONTEXT_CHANGE = 6  # aligned to the background at the middle lag
SCENE = 7  # sky, horizon and roads
PLANE_COUNT = 8

TARGET_SAMPLE_COUNT = 14  # across the longer side of a track's box
_MIN_STEP_PX = 0.8
CONTEXT_FACTOR = 4.0
_SCENE_FRACTION = 0.4  # of the image's longer side
_CODES_PER_STD = 30.0
_MIN_STD_TO_NOISE = 2.0  # flatter crops are not amplified further


@kernel
def get_box_unit(size: float) -> float:
    """Return the px that the middle 14 samples of the TARGET plane span, for a box of `size` px."""
    return max(size, _MIN_STEP_PX * TARGET_SAMPLE_COUNT)


@kernel
def extract_crop(
    pixels: np.ndarray,
    layout: np.ndarray,
    centre: tuple[float, float],
    axes: tuple[float, float, float, float],
    crop: np.ndarray,
) -> None:
    """Fill a square `crop` by bilinear sampling of a keyframe's pyramid, less the crop's mean.

    `axes` is the (dx, dy) in px from one column to the next, then from one row to the next.
    """
    step = math.hypot(axes[0], axes[1])
    level = min(max(int(np.log2(step) + 0.3), 0), len(layout) - 1)
    offset, width, height = layout[level, 0], layout[level, 1], layout[level, 2]
    scale, half = 0.5**level, (len(crop) - 1) / 2
    column_x, column_y = np.float32(axes[0] * scale), np.float32(axes[1] * scale)
    max_x, max_y, zero = np.float32(width - 1.01), np.float32(height - 1.01), np.float32(0)
    side, count = len(crop), crop.size
    indices, fractions = np.empty(count, np.uint32), np.empty((2, count), np.float32)
    # Three passes, so that all but the loads of the second are vectorised.
    for row in range(side):
        start_x = np.float32((centre[0] - half * axes[0] + (row - half) * axes[2]) * scale - 0.5)
        start_y = np.float32((centre[1] - half * axes[1] + (row - half) * axes[3]) * scale - 0.5)
        for column in range(side):
            x = min(max(start_x + np.float32(np.int32(column)) * column_x, zero), max_x)
            y = min(max(start_y + np.float32(np.int32(column)) * column_y, zero), max_y)
            left, top, cell = np.int32(x), np.int32(y), np.uint64(row * side + column)
            fractions[0, cell], fractions[1, cell] = x - np.float32(left), y - np.float32(top)
            indices[cell] = top * np.int32(width) + left
    corners, level_pixels = np.empty((4, count), pixels.dtype), pixels[offset:]
    one, stride = np.uint64(1), np.uint64(width)
    for index in range(count):
        source = np.uint64(indices[index])
        corners[0, index], corners[1, index] = level_pixels[source], level_pixels[source + one]
        corners[2, index], corners[3, index] = (
            level_pixels[source + stride],
            level_pixels[source + stride + one],
        )
    values, total = crop.reshape(count), np.float32(0)
    for index in range(count):
        a, b = np.float32(corners[0, index]), np.float32(corners[1, index])
        c, d = np.float32(corners[2, index]), np.float32(corners[3, index])
        upper = a + fractions[0, index] * (b - a)
        value = upper + fractions[1, index] * (c + fractions[0, index] * (d - c) - upper)
        values[index], total = value, total + value
    mean = total / np.float32(count)
    for index in range(count):
        values[index] -= mean


@kernel
def measure_contrast(crop: np.ndarray, noise_std: float) -> float:
    """Return the scale of a zero-mean crop, in grey levels. Its peak is at most 4 times that."""
    energy = peak = np.float32(0)
    values = crop.reshape(-1)
    for index in range(len(values)):
        energy += values[index] * values[index]
        peak = max(peak, abs(values[index]))
    return math.sqrt(energy / len(values) + peak**2 / 16 + (_MIN_STD_TO_NOISE * noise_std) ** 2)


@kernel
def extract_stack(
    keyframes: tuple,
    slots: np.ndarray,
    centre: tuple[float, float],
    size: float,
    earlier_centres: np.ndarray,
    noise_std: float,
    stack: np.ndarray,
) -> tuple[float, float]:
    """Fill the int8 `stack`, and return the contrast of its TARGET and CONTEXT planes.

    `keyframes` is (pixels, layout, flows, size) of a KeyframeBuffer. `slots` holds the slot of
    each lag and then the newest. `earlier_centres` is the target's (x, y) at each lag.
    """
    pixels, layout, flows, image_size = keyframes
    step = get_box_unit(size) / TARGET_SAMPLE_COUNT
    scene_step = max(_SCENE_FRACTION * max(image_size) / CROP_SIDE, 2 * CONTEXT_FACTOR * step)
    current = np.empty((CROP_SIDE, CROP_SIDE), np.float32)
    crop = np.empty((CROP_SIDE, CROP_SIDE), np.float32)
    contrasts = np.empty(PLANE_COUNT)
    contrast = 1.0
    for plane in range(PLANE_COUNT):
        if plane in (TARGET, CONTEXT, SCENE):
            step = (
                step if plane == TARGET else scene_step if plane == SCENE else step * CONTEXT_FACTOR
            )
            extract_crop(pixels[slots[-1]], layout, centre, (step, 0.0, 0.0, step), current)
            contrast = contrasts[plane] = measure_contrast(current, noise_std)
            _quantize_difference(current, current, 0.0, contrast, stack[plane])
            continue
        lag = (0, SHORTEST, SHORT, LONG, LONG, 0, MIDDLE)[plane]
        position, axes = _map_to_background(flows[slots[lag]], image_size, centre, step)
        if plane in (SHAPE_CHANGE, EARLIER_TARGET):
            # The camera's roll turns the target too, but the background's expansion is its own.
            roll = math.atan2(axes[1] - axes[2], axes[0] + axes[3])
            cosine, sine = step * math.cos(roll), step * math.sin(roll)
            position = earlier_centres[lag, 0], earlier_centres[lag, 1]
            axes = cosine, sine, -sine, cosine
        extract_crop(pixels[slots[lag]], layout, position, axes, crop)
        _quantize_difference(
            crop, current, 0.0 if plane == EARLIER_TARGET else 1.0, contrast, stack[plane]
        )
    return contrasts[TARGET], contrasts[CONTEXT]


@kernel
def _map_to_background(
    flow: np.ndarray, size: tuple[int, int], centre: tuple[float, float], step: float
) -> tuple[tuple[float, float], tuple[float, float, float, float]]:
    """Return the centre and the sampling axes of a crop's background in an earlier keyframe."""
    x, y = centre
    span = max(size) / 32  # half a node spacing
    inner_x, inner_y = min(max(x, span), size[0] - span), min(max(y, span), size[1] - span)
    dx, dy = sample_flow(flow, size, x, y)
    left, right = (
        sample_flow(flow, size, inner_x - span, y),
        sample_flow(flow, size, inner_x + span, y),
    )
    above, below = (
        sample_flow(flow, size, x, inner_y - span),
        sample_flow(flow, size, x, inner_y + span),
    )
    gain = step / (2 * span)
    return (x + dx, y + dy), (
        step + gain * (right[0] - left[0]),
        gain * (right[1] - left[1]),
        gain * (below[0] - above[0]),
        step + gain * (below[1] - above[1]),
    )


@kernel
def _quantize_difference(
    crop: np.ndarray, current: np.ndarray, weight: float, contrast: float, plane: np.ndarray
) -> None:
    """Write `crop` − `weight` · `current` to an int8 plane, in units of the contrast."""
    gain, factor, limit = np.float32(_CODES_PER_STD / contrast), np.float32(weight), np.float32(127)
    values, currents, codes = crop.reshape(-1), current.reshape(-1), plane.reshape(-1)
    for index in range(len(values)):
        value = gain * (values[index] - factor * currents[index])
        codes[index] = np.int32(np.rint(min(max(value, -limit), limit)))
