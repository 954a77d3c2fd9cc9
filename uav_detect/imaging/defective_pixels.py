"""Correction of dead and hot pixels, which in raw thermal counts can exceed the scene's range."""

import numpy as np

from uav_detect.runtime.jit import kernel

_MIN_DEVIATION_TO_NOISE = 8.0  # deviation: distance from the range of the eight neighbours
_MIN_DEVIATION_TO_RANGE = 4
_SCAN_INTERVAL_S = 2.0
_MAX_DEFECT_FRACTION = 0.01  # more outliers than this are image texture


class DefectivePixelCorrector:
    """Replaces single pixels far outside their neighbours' range by the neighbours' median.

    The point spread function covers several pixels, so a real target is not affected.
    """

    def __init__(self) -> None:
        self._defects = np.empty((0, 2), np.int64)
        self._last_scan_time = -np.inf

    def correct_frame(self, frame: np.ndarray, stamp: float, noise_std: float) -> np.ndarray:
        """Return a corrected read-only copy of the grey `frame`, or `frame` if it has no defects.

        `stamp` is in seconds, and `noise_std` in grey levels.
        """
        if not 0 <= stamp - self._last_scan_time < _SCAN_INTERVAL_S:
            max_count = int(_MAX_DEFECT_FRACTION * frame.size)
            self._defects = _find_defects(frame, _MIN_DEVIATION_TO_NOISE * noise_std, max_count)
            self._last_scan_time = stamp
        if len(self._defects) == 0:
            return frame
        frame = frame.copy()
        _replace_by_median(frame, self._defects)
        frame.flags.writeable = False
        return frame


@kernel
def _sort_neighbours(frame: np.ndarray, y: int, x: int, neighbours: np.ndarray) -> None:
    """Write the eight neighbours of (x, y) in ascending order. The image border is reflected."""
    height, width = frame.shape
    count = 0
    for row in (abs(y - 1), y, y + 1 if y + 1 < height else y - 1):
        for column in (abs(x - 1), x, x + 1 if x + 1 < width else x - 1):
            if row != y or column != x:
                index = count
                while index > 0 and neighbours[index - 1] > frame[row, column]:
                    neighbours[index] = neighbours[index - 1]
                    index -= 1
                neighbours[index] = frame[row, column]
                count += 1


@kernel
def _find_defects(frame: np.ndarray, min_deviation: float, max_count: int) -> np.ndarray:
    """Return the (row, column) of each defect, or no rows if there are more than `max_count`."""
    height, width = frame.shape
    defects, count = np.empty((max_count, 2), np.int64), 0
    is_candidate, neighbours = np.zeros(width, np.bool_), np.empty(8, np.float32)
    for y in range(height):
        # A vectorised pre-test on the two vertical neighbours.
        upper_y, lower_y = np.uint64(abs(y - 1)), np.uint64(y + 1 if y + 1 < height else y - 1)
        candidate_count = 0
        for x in range(width):
            upper, lower = np.float32(frame[upper_y, x]), np.float32(frame[lower_y, x])
            margin = np.float32(_MIN_DEVIATION_TO_RANGE) * abs(lower - upper)
            step = np.float32(frame[y, x]) - upper
            is_candidate[x] = abs(step) > np.float32(min_deviation) + margin
            candidate_count += is_candidate[x]
        for x in range(width if candidate_count else 0):
            if is_candidate[x]:
                _sort_neighbours(frame, y, x, neighbours)
                low, high = neighbours[0], neighbours[7]
                deviation = max(frame[y, x] - high, low - frame[y, x])
                if deviation > min_deviation and deviation > _MIN_DEVIATION_TO_RANGE * (high - low):
                    if count == max_count:
                        return defects[:0]
                    defects[count, 0], defects[count, 1] = y, x
                    count += 1
    return defects[:count].copy()


@kernel
def _replace_by_median(frame: np.ndarray, defects: np.ndarray) -> None:
    neighbours = np.empty(8, np.float32)
    for index in range(len(defects)):
        y, x = defects[index, 0], defects[index, 1]
        _sort_neighbours(frame, y, x, neighbours)
        frame[y, x] = neighbours[4]
