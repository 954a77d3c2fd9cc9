"""The inputs of a format-1 classifier: a normalised crop, and statistics of per-frame moments.

The motion features are invariant to mirroring, polarity and gain. Model files depend on their
order and on every constant here.
"""

import math

import numpy as np

from uav_detect.detection import Box, BoxTuple
from uav_detect.imaging.sampling import sample_window
from uav_detect.runtime.jit import kernel

CROP_SIZE = 20  # samples
_MAX_TARGET_SAMPLES = 13  # a larger target is subsampled
_SIZE_EMA_WEIGHT = 0.2  # keeps the crop's scale constant through a wing beat
_MIN_SIZE_FRACTION = 0.75  # of the current size: bounds the lag of the average
_BORDER_SAMPLES = 2  # on each side of a row: the background
_MAX_CROP_VALUE = 2.0  # times the peak
_TARGET_THRESHOLD = 0.2  # times the peak
_MIN_VARIANCE = 0.1  # samples²
_NOISE_EPSILON = 0.005

_HISTORY_LENGTH = 64  # frames
_MIN_FRAME_INTERVAL_S = 0.025  # a faster stream is decimated to the rates of the training data
MIN_FRAME_COUNT = 5

# The columns of one frame's moments. Those from _LOG_MASS to _LOG_PEAK describe the shape.
_TIME, _X, _Y, _LOG_MASS, _LOG_STD_X, _LOG_STD_Y, _CORRELATION, _LOG_PEAK = range(8)
_SIZE, _LOG_NOISE, _MOMENT_COUNT = 8, 9, 10

_WINDOWS_S = (0.5, 2.0)  # a few wing beats, and a manoeuvre
_WINDOW_TOLERANCE_S = 0.01
_HALF_WING_BEAT_S = 0.1

# The features of one window. All but _VERTICAL_DIRECTION are logarithms.
_RELATIVE_SPEED = 0  # x and y, in target sizes per second
_LINE_RESIDUAL = 2  # x and y
_PARABOLA_RESIDUAL = 4  # x and y
_SPEED, _VERTICAL_DIRECTION, _RESIDUAL_TO_SPEED = 6, 7, 8
_SHAPE_VARIATION = 9  # per shape moment: change in a frame, in half a wing beat, and line residual
_MEAN_CORRELATION, _MEAN_STD_X, _MEAN_STD_Y, _MEAN_AREA = 24, 25, 26, 27
_WINDOW_FEATURE_COUNT = 28
# After the windows: three logarithms that describe the longest one.
_FRAME_INTERVAL, _DURATION, _MEAN_NOISE = -3, -2, -1
MOTION_FEATURE_COUNT = len(_WINDOWS_S) * _WINDOW_FEATURE_COUNT + 3

# Offsets that keep logarithms and ratios finite.
_COARSE_EPSILON, _FINE_EPSILON = 0.02, 0.003
_LOG_SPEED_EPSILON, _DIRECTION_EPSILON, _RESIDUAL_RATIO_EPSILON = 0.2, 0.3, 0.5  # px/s
_DURATION_EPSILON_S = 0.1
_FRAME_INTERVAL_LIMITS_S = (0.02, 0.2)


class TrackFeatureHistory:
    """The recent image moments of one track."""

    def __init__(self) -> None:
        self.crop = np.zeros((CROP_SIZE, CROP_SIZE), np.float32)
        """The latest view of the target, with a background of 0 and a peak of 1."""
        self.frame_count = 0
        self._moments = np.zeros((_HISTORY_LENGTH, _MOMENT_COUNT))

    @property
    def is_ready(self) -> bool:
        """Whether there are enough frames for `compute_motion_features`."""
        return self.frame_count >= MIN_FRAME_COUNT

    def add_frame(
        self, image: np.ndarray, box: Box, stamp: float, background_shift: tuple[float, float]
    ) -> None:
        """Measure `box` in the grey `image`, taken at `stamp` seconds.

        `background_shift` is the background's total translation (dx, dy), in pixels.
        """
        if self.frame_count == 0 or stamp - self._moments[-1, _TIME] >= _MIN_FRAME_INTERVAL_S:
            _extract_moments(image, (*box,), stamp, background_shift, self._moments, self.crop)
            self.frame_count += 1

    def compute_motion_features(self) -> np.ndarray:
        """Return speed, straightness, wing beat and shape, of shape (MOTION_FEATURE_COUNT,)."""
        return _compute_motion_features(self._moments[-self.frame_count :])


@kernel
def _extract_moments(
    image: np.ndarray,
    box: BoxTuple,
    stamp: float,
    background_shift: tuple[float, float],
    history: np.ndarray,
    crop: np.ndarray,
) -> None:
    """Shift `history` by one row, write the moments of `box` to its last row, and fill `crop`."""
    for row in range(len(history) - 1):
        for column in range(_MOMENT_COUNT):
            history[row, column] = history[row + 1, column]
    moments, size = history[-1], max(box[2], box[3])
    moments[_SIZE] += (_SIZE_EMA_WEIGHT if moments[_SIZE] else 1.0) * (size - moments[_SIZE])
    stride = 1 + int(max(moments[_SIZE], _MIN_SIZE_FRACTION * size)) // _MAX_TARGET_SAMPLES
    left = int(box[0] + box[2] / 2) - CROP_SIZE * stride // 2
    top = int(box[1] + box[3] / 2) - CROP_SIZE * stride // 2
    sample_window(image, left, top, stride, crop)
    radius = int(max(moments[_SIZE], size) / stride / 2) + _BORDER_SAMPLES
    radius = min(radius, CROP_SIZE // 2 - _BORDER_SAMPLES)
    start, stop = CROP_SIZE // 2 - radius, CROP_SIZE // 2 + radius + 1
    peak, noise = _normalize_crop(crop, start, stop)

    mass, x, y, xx, yy, xy = 1e-3, 0.0, 0.0, 0.0, 0.0, 0.0
    for row in range(start, stop):
        for column in range(start, stop):
            weight = max(abs(crop[row, column]) - _TARGET_THRESHOLD, 0.0)
            mass += weight
            x, y = x + weight * column, y + weight * row
            xx, yy = xx + weight * column * column, yy + weight * row * row
            xy += weight * column * row
    x, y = x / mass, y / mass
    xx = max(xx / mass - x * x, 0.0) + _MIN_VARIANCE
    yy = max(yy / mass - y * y, 0.0) + _MIN_VARIANCE
    moments[_TIME] = stamp
    moments[_X] = left + x * stride - background_shift[0]
    moments[_Y] = top + y * stride - background_shift[1]
    moments[_LOG_PEAK] = math.log(peak)
    moments[_LOG_MASS] = math.log(mass * stride * stride) + moments[_LOG_PEAK]
    moments[_LOG_STD_X] = math.log(xx * stride**2) / 2
    moments[_LOG_STD_Y] = math.log(yy * stride**2) / 2
    moments[_CORRELATION] = (xy / mass - x * y) / math.sqrt(xx * yy)
    moments[_LOG_NOISE] = math.log(min(noise / peak, 1.0) + _NOISE_EPSILON)


@kernel
def _normalize_crop(crop: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    """Subtract the background, and divide by the signed peak of `crop[start:stop, start:stop]`.

    Returns the absolute peak and the mean difference of adjacent border samples, in grey levels.
    """
    noise = 0.0
    for row in range(CROP_SIZE):
        # The sky varies mostly with elevation, so each row has its own linear background.
        left, right = (crop[row, 0] + crop[row, 1]) / 2, (crop[row, -2] + crop[row, -1]) / 2
        noise += abs(crop[row, 0] - crop[row, 1]) + abs(crop[row, -2] - crop[row, -1])
        for column in range(CROP_SIZE):
            background = left + (right - left) * (column - 0.5) / (CROP_SIZE - _BORDER_SAMPLES)
            crop[row, column] -= np.float32(background)
    peak = 1e-30
    for row in range(start, stop):
        for column in range(start, stop):
            if abs(crop[row, column]) > abs(peak):
                peak = crop[row, column]
    for row in range(CROP_SIZE):
        for column in range(CROP_SIZE):
            value = crop[row, column] / peak
            crop[row, column] = min(max(value, -_MAX_CROP_VALUE), _MAX_CROP_VALUE)
    return abs(peak), noise / (2 * CROP_SIZE)


@kernel
def _compute_mean(moments: np.ndarray, column: int) -> float:
    total = 0.0
    for row in range(len(moments)):
        total += moments[row, column]
    return total / len(moments)


@kernel
def _fit_trend(moments: np.ndarray, column: int) -> tuple[float, float, float]:
    """Return a column's slope per second, and its RMS residuals from a line and a parabola."""
    count = len(moments)
    mean_time, mean = _compute_mean(moments, _TIME), _compute_mean(moments, column)
    tt = ttt = tttt = vt = vtt = vv = 0.0
    for row in range(count):
        t, v = moments[row, _TIME] - mean_time, moments[row, column] - mean
        tt, ttt, tttt = tt + t * t, ttt + t**3, tttt + t**4
        vt, vtt, vv = vt + v * t, vtt + v * t * t, vv + v * v
    tt += 1e-9
    line_error = max(vv - vt * vt / tt, 0.0)
    reduction = (vtt - vt * ttt / tt) ** 2 / max(tttt - tt * tt / count - ttt * ttt / tt, 1e-9)
    parabola_error = max(line_error - reduction, 0.0)
    return vt / tt, math.sqrt(line_error / count), math.sqrt(parabola_error / count)


@kernel
def _compute_mean_change(moments: np.ndarray, column: int, lag: int) -> float:
    total = 0.0
    for row in range(len(moments) - lag):
        total += abs(moments[row + lag, column] - moments[row, column])
    return total / max(len(moments) - lag, 1)


@kernel
def _compute_window_features(moments: np.ndarray, interval: float, features: np.ndarray) -> None:
    """Fill `features` from `moments`, whose rows are `interval` seconds apart on average."""
    trend_x, trend_y = _fit_trend(moments, _X), _fit_trend(moments, _Y)
    speed, size = math.hypot(trend_x[0], trend_y[0]), _compute_mean(moments, _SIZE) + 1
    for axis, (velocity, line_residual, parabola_residual) in enumerate((trend_x, trend_y)):
        features[_RELATIVE_SPEED + axis] = math.log(abs(velocity) / size + _COARSE_EPSILON)
        features[_LINE_RESIDUAL + axis] = math.log(line_residual + _COARSE_EPSILON)
        features[_PARABOLA_RESIDUAL + axis] = math.log(parabola_residual + _COARSE_EPSILON)
    features[_SPEED] = math.log(speed + _LOG_SPEED_EPSILON)
    features[_VERTICAL_DIRECTION] = trend_y[0] / (speed + _DIRECTION_EPSILON)
    residual_ratio = math.hypot(trend_x[1], trend_y[1]) / (speed + _RESIDUAL_RATIO_EPSILON)
    features[_RESIDUAL_TO_SPEED] = math.log(residual_ratio + _FINE_EPSILON)
    lag = min(max(round(_HALF_WING_BEAT_S / interval), 2), len(moments) - 1)
    for column in range(_LOG_MASS, _LOG_PEAK + 1):
        index = _SHAPE_VARIATION + 3 * (column - _LOG_MASS)
        features[index] = math.log(_compute_mean_change(moments, column, 1) + _FINE_EPSILON)
        features[index + 1] = math.log(_compute_mean_change(moments, column, lag) + _FINE_EPSILON)
        features[index + 2] = math.log(_fit_trend(moments, column)[1] + _FINE_EPSILON)
    correlation = _compute_mean(moments, _CORRELATION)
    features[_MEAN_CORRELATION] = math.log(abs(correlation) + _COARSE_EPSILON)
    features[_MEAN_STD_X] = _compute_mean(moments, _LOG_STD_X)
    features[_MEAN_STD_Y] = _compute_mean(moments, _LOG_STD_Y)
    features[_MEAN_AREA] = _compute_mean(moments, _LOG_MASS) - _compute_mean(moments, _LOG_PEAK)


@kernel
def _compute_motion_features(history: np.ndarray) -> np.ndarray:
    """Return the features of `history`, which has at least three rows."""
    features = np.empty(MOTION_FEATURE_COUNT, np.float32)
    for index, window in enumerate(_WINDOWS_S):
        start, max_age = len(history) - 3, window + _WINDOW_TOLERANCE_S
        while start > 0 and history[-1, _TIME] - history[start - 1, _TIME] <= max_age:
            start -= 1
        moments = history[start:]
        duration = moments[-1, _TIME] - moments[0, _TIME]
        interval = max(duration, 1e-3) / (len(moments) - 1)
        _compute_window_features(moments, interval, features[index * _WINDOW_FEATURE_COUNT :])
    min_interval, max_interval = _FRAME_INTERVAL_LIMITS_S
    features[_FRAME_INTERVAL] = math.log(min(max(interval, min_interval), max_interval))
    features[_DURATION] = math.log(min(duration, _WINDOWS_S[-1]) + _DURATION_EPSILON_S)
    features[_MEAN_NOISE] = _compute_mean(moments, _LOG_NOISE)
    return features
