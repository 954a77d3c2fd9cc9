"""Small linear systems inside kernels, where `np.linalg.solve` takes ten seconds to compile."""

import numpy as np

from uav_detect.runtime.jit import kernel


@kernel
def solve_augmented_system(system: np.ndarray) -> None:
    """Solve Ax = b in place, by Gauss-Jordan elimination without pivoting.

    `system` is [A | b], shape (n, n + 1), with A positive definite. x replaces its last column.
    """
    for pivot in range(len(system)):
        for row in range(len(system)):
            factor = system[row, pivot] / system[pivot, pivot] if row != pivot else 0.0
            for column in range(system.shape[1]):
                system[row, column] -= factor * system[pivot, column]
    for row in range(len(system)):
        system[row, -1] /= system[row, row]
