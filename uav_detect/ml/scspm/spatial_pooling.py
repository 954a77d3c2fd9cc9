"""Max pooling of sparse codes over a spatial pyramid."""

import numpy as np

from uav_detect.runtime.jit import kernel


def count_pyramid_cells(depth: int) -> int:
    """Return 1 + 4 + 16 + ..., for `depth` levels."""
    return int(4**depth - 1) // 3


def max_pool_codes(
    atoms: np.ndarray, coefficients: np.ndarray, atom_count: int, depth: int
) -> np.ndarray:
    """Return the largest |x| of each atom in each cell of 1x1, 2x2, ... grids (equation 5).

    The codes are (crop, row, column, T0). The result is (crop, cell * `atom_count`).
    """
    pooled = np.zeros((len(atoms), count_pyramid_cells(depth) * atom_count), np.float32)
    _pool_levels(atoms, coefficients, atom_count, depth, pooled)
    return pooled


@kernel
def _pool_levels(
    atoms: np.ndarray, coefficients: np.ndarray, atom_count: int, depth: int, pooled: np.ndarray
) -> None:
    count, rows, columns, sparsity = atoms.shape
    first_cell = 0
    for level in range(depth):
        grid_size = 1 << level
        for row in range(rows):
            for column in range(columns):
                cell = (2 * row + 1) * grid_size // (2 * rows) * grid_size
                cell += (2 * column + 1) * grid_size // (2 * columns) + first_cell
                for crop in range(count):
                    for slot in range(sparsity):
                        index = cell * atom_count + atoms[crop, row, column, slot]
                        value = abs(coefficients[crop, row, column, slot])
                        pooled[crop, index] = max(pooled[crop, index], value)
        first_cell += grid_size * grid_size
