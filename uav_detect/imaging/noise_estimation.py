"""Temporal noise estimation. Thresholds are multiples of it, so none depends on the bit depth."""

import cv2
import numpy as np

_SAMPLES_PER_SIDE = 48
_MAX_LEVEL_COUNT = 400  # across the scene's range: bounds the quantisation step from below
_MIN_STEP_COUNT = 4  # with fewer distinct levels, their gaps are contrasts, not quantisation
_OUTLIER_DIVISOR = 50  # the scene's range omits 1/50 of the samples at each end
_FLOAT_RESOLUTION = 1e-6
# Of the central half of the difference of two normal samples, over the standard deviation of one.
_INTERQUARTILE_STD_RATIO = 0.534
# Interpolation correlates the noise of neighbours, hence the distance and the margin.
_NEIGHBOUR_DISTANCE_PX, _MAX_TEMPORAL_TO_SPATIAL = 3, 1.25
_EMA_WEIGHT = 0.2
_RESET_RATIO = 2  # an estimate this many times the average replaces it


def _sample_grid(frame: np.ndarray, shift: tuple[float, float] = (0, 0)) -> np.ndarray:
    """Return the pixels of a sparse grid, which is moved by `shift` (dx, dy) and wraps around."""
    rows, columns = (
        (np.arange(0, side, max(side // _SAMPLES_PER_SIDE, 1) | 1) + round(offset)) % side
        for side, offset in zip(frame.shape, shift[::-1], strict=True)
    )
    return np.asarray(frame[rows].take(columns, axis=1), np.float32).ravel()


def _estimate_std(differences: np.ndarray) -> float:
    """Return the noise of one sample. Targets and edges lie outside the interquartile range."""
    central = np.sort(differences)[len(differences) // 4 : -len(differences) // 4]
    return float(cv2.meanStdDev(central)[1][0, 0]) / _INTERQUARTILE_STD_RATIO


def _estimate_quantization_step(frame: np.ndarray, samples: np.ndarray) -> float:
    """Return one grey level of the sensor, which a driver may have scaled by any factor."""
    if frame.dtype == np.uint8:
        return 1.0
    ordered = np.sort(samples)
    steps = np.diff(ordered)
    steps = steps[steps > 0]
    min_step = float(steps.min()) if len(steps) >= _MIN_STEP_COUNT else 0.0
    low, high = (
        ordered[len(ordered) // _OUTLIER_DIVISOR],
        ordered[-len(ordered) // _OUTLIER_DIVISOR],
    )
    magnitude = max(abs(float(ordered[-1])), _FLOAT_RESOLUTION)
    resolution = 1.0 if frame.dtype.kind == "u" else _FLOAT_RESOLUTION * magnitude
    return max(min_step, float(high - low) / _MAX_LEVEL_COUNT, resolution)


class NoiseEstimator:
    """Estimates the noise from a pixel grid in a pair of frames, once in `interval` frames."""

    def __init__(self, interval: int) -> None:
        self._interval = interval
        self._frame_count = 0
        self.noise_std = 0.0
        self.quantization_step = 0.0
        """One grey level of the sensor, in the image's units."""
        self._previous_samples: np.ndarray | None = None

    def estimate_noise(self, frame: np.ndarray, shift: tuple[float, float] = (0, 0)) -> float:
        """Take the next grey frame, and return the noise's standard deviation in its units.

        `shift` is the background's (dx, dy) in px since the previous frame. The result is at least
        one quantisation step.
        """
        if self._previous_samples is not None:
            self._update_average(frame, _sample_grid(frame, shift) - self._previous_samples)
            self._previous_samples = None
        if self._frame_count % self._interval == 0:
            samples = self._previous_samples = _sample_grid(frame)
            self.quantization_step = _estimate_quantization_step(frame, samples)
            self.noise_std = self.noise_std or self.quantization_step
        self._frame_count += 1
        return self.noise_std

    def request_update(self) -> None:
        """Start a pair at the next frame."""
        self._frame_count = 0

    def _update_average(self, frame: np.ndarray, differences: np.ndarray) -> None:
        estimate = _estimate_std(differences)
        # A turret's step or a jump in gain changes every pixel, but leaves neighbours alike.
        gap = _NEIGHBOUR_DISTANCE_PX
        spatial = _estimate_std(_sample_grid(frame[gap:, gap:]) - _sample_grid(frame[:-gap, :-gap]))
        estimate = max(min(estimate, _MAX_TEMPORAL_TO_SPATIAL * spatial), self.quantization_step)
        weight = 1.0 if estimate > _RESET_RATIO * self.noise_std else _EMA_WEIGHT
        self.noise_std += (estimate - self.noise_std) * weight
