"""Array reductions for use inside kernels."""

import numpy as np

from uav_detect.runtime.jit import kernel


@kernel
def find_max_index(values: np.ndarray) -> int:
    """Like `argmax`, whose kernel would import scipy.linalg when it is loaded."""
    best = 0
    for index in range(len(values)):
        best = index if values[index] > values[best] else best
    return best


@kernel
def count_above_threshold(values: np.ndarray, threshold: np.float32) -> int:
    """Return the number of 1-D `values` whose magnitude exceeds `threshold`."""
    count = np.int32(0)
    for i in range(len(values)):
        count = np.int32(count + (abs(values[i]) > threshold))
    return int(count)
