import numpy as np
import pytest

from uav_detect.ground.sparcs import solve_sparcs


def generate_parts(seed, rank, frame_count=12, pixel_count=400, outlier_count=120):
    rng = np.random.default_rng(seed)
    low_rank = np.outer(rng.uniform(0.8, 1.2, frame_count), rng.uniform(50, 200, pixel_count))
    if rank == 2:
        low_rank += np.outer(np.linspace(-1, 1, frame_count), rng.normal(0, 40, pixel_count))
    sparse = np.zeros(frame_count * pixel_count)
    indices = rng.choice(sparse.size, outlier_count, replace=False)
    sparse[indices] = rng.uniform(40, 90, outlier_count) * rng.choice([-1, 1], outlier_count)
    return low_rank, sparse.reshape(frame_count, pixel_count)


@pytest.mark.parametrize("rank", [1, 2])
@pytest.mark.parametrize("seed", range(5))
def test_low_rank_and_sparse_parts_are_recovered(seed, rank):
    low_rank, sparse = generate_parts(seed, rank)
    estimated_low_rank, estimated_sparse = solve_sparcs(
        (low_rank + sparse).astype(np.float32), rank, 120, 1e-5
    )
    assert np.linalg.norm(estimated_low_rank - low_rank) < 0.005 * np.linalg.norm(low_rank)
    assert np.mean((estimated_sparse != 0)[sparse != 0]) > 0.97
    assert np.linalg.matrix_rank(estimated_low_rank, tol=0.1) == rank


@pytest.mark.parametrize("support_size", [1, 50, 700])
def test_support_has_at_most_k_entries(support_size):
    g = np.random.default_rng(support_size).normal(100, 3, (5, 300)).astype(np.float32)
    assert 0 < np.count_nonzero(solve_sparcs(g, 1, support_size, 0.0)[1]) <= support_size


@pytest.mark.parametrize("level", [0, 77])
def test_constant_window_has_no_sparse_part(level):
    low_rank, sparse = solve_sparcs(np.full((5, 64), level, np.float32), 1, 6, 0.001)
    assert np.allclose(low_rank, level, atol=1e-3) and np.abs(sparse).max() < 1e-3
