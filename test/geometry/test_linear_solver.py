import numpy as np
import pytest

from uav_detect.geometry.linear_solver import solve_augmented_system


@pytest.mark.parametrize("size", [1, 3, 6])
def test_solution_matches_numpy(size):
    rng = np.random.default_rng(size)
    factor, vector = rng.normal(size=(size, 2 * size)), rng.normal(size=size)
    system = np.column_stack([factor @ factor.T, vector])
    solve_augmented_system(system)
    assert system[:, -1] == pytest.approx(np.linalg.solve(factor @ factor.T, vector))
