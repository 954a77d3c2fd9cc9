"""Plateau histogram equalisation of 16-bit and floating-point images.

The tone curve is linear over populated intensity ranges, and nearly flat over empty ones. A hot
spot, a telemetry row or a black corner therefore takes grey levels by its area, however far its
values lie from the scene's. The curve is continuous in the histogram, so video does not flicker.
"""

import math

import cv2
import numpy as np

from uav_detect.runtime.jit import kernel

_LEVEL_COUNT = 65536
_SAMPLE_COUNT = 16_000
_FLOAT_PERCENTILES = (0.5, 99.5)  # of a floating-point image, which map to `_FLOAT_SPAN` counts
_FLOAT_SPAN = 16_384
_QUANTILE_COUNT = 64
_INLIER_FRACTION = 0.75  # of quantile gaps and of pixel differences: the largest are ignored
_NOISE_TO_SPAN = 150  # the smallest span over the noise, so that noise does not become edges
_MIN_SPAN = 64.0  # counts
_PLATEAU = 1 / 8  # of the typical density, below which an intensity range is compressed
_SHOULDER_WIDTH = 1 / 24  # of the span: how far the linear part extends beyond a populated range
_TAIL_WIDTH = 0.7  # of the span: the same for a flatter part, the headroom for a small hot target
_TAIL_SLOPE = 0.15


def equalize_to_uint8(image: np.ndarray) -> np.ndarray:
    """Return a grey or BGR image of uint16 or finite float32 in uint8, by one tone curve."""
    step = max(round(math.sqrt(image.size / _SAMPLE_COUNT)), 1)
    rows = slice(min(step // 2, len(image) - 1), None, step)
    if image.dtype != np.uint16:
        low, high = np.percentile(image[rows, ::step].astype(float), _FLOAT_PERCENTILES)
        gain = _FLOAT_SPAN / max(high - low, 1e-12)
        counts = (image - np.float32(low)) * np.float32(gain) + (_LEVEL_COUNT - _FLOAT_SPAN) // 2
        image = counts.clip(0, _LEVEL_COUNT - 1, out=counts).astype(np.uint16)
    samples = np.sort(image[rows, ::step], axis=None, kind="stable")
    quantiles = samples[np.linspace(0, len(samples) - 1, _QUANTILE_COUNT + 1).astype(int)]
    noise = _compute_inlier_mean(cv2.absdiff(image[rows, :-1:step], image[rows, 1::step]))
    typical_span = _QUANTILE_COUNT * _compute_inlier_mean(np.diff(quantiles))
    tone_curve = _build_tone_curve(samples, max(typical_span, _NOISE_TO_SPAN * noise, _MIN_SPAN))
    return _apply_lookup_table(image.flatten(), tone_curve).reshape(image.shape)


def _compute_inlier_mean(values: np.ndarray) -> float:
    """Unlike a median of integers, this does not jump between frames."""
    ranked = np.sort(values, axis=None, kind="stable")
    return float(ranked[: math.ceil(_INLIER_FRACTION * len(ranked))].mean())


@kernel
def _build_tone_curve(sorted_samples: np.ndarray, span: float) -> np.ndarray:
    """Return the grey level of each count. At least `span` counts map to the 256 grey levels."""
    histogram = np.zeros(_LEVEL_COUNT)
    for value in sorted_samples:
        histogram[value] += span / _PLATEAU / len(sorted_samples)
    narrow = _smooth_histogram(histogram, _SHOULDER_WIDTH * span)
    wide = _smooth_histogram(histogram, _TAIL_WIDTH * span)
    curve = histogram  # reused, to spare an allocation
    total = 0.0
    for level in range(_LEVEL_COUNT):
        total += max(min(narrow[level], 1.0), _TAIL_SLOPE * min(wide[level], 1.0))
        curve[level] = total
    gain = 255 / max(total, span)
    table = np.empty(_LEVEL_COUNT, np.uint8)
    for level in range(_LEVEL_COUNT):
        table[level] = np.int32(128 + gain * (curve[level] - total / 2))
    return table


@kernel
def _smooth_histogram(histogram: np.ndarray, width: float) -> np.ndarray:
    """Return the convolution with exp(−|x| / `width`), normalised to unit gain."""
    decay = math.exp(-1 / width)
    gain = (1 - decay) / (1 + decay)
    result = np.zeros(len(histogram), np.float32)
    forward = backward = 0.0
    for level in range(len(histogram)):
        mirrored = len(histogram) - 1 - level
        # The tiny term keeps the filter clear of slow, denormal numbers.
        forward = decay * forward + max(histogram[level], 1e-12)
        result[level] += gain * forward
        result[mirrored] += gain * decay * backward
        backward = decay * backward + max(histogram[mirrored], 1e-12)
    return result


@kernel
def _apply_lookup_table(values: np.ndarray, table: np.ndarray) -> np.ndarray:
    result = np.empty(len(values), np.uint8)
    for index in range(len(values)):
        result[index] = table[values[index]]
    return result
