"""SpaRCS: G as a low-rank matrix L plus a sparse matrix S (Algorithm 1, lines 11 to 24).

The measurement operator is the identity, so each half of an iteration has a closed form: L is the
best rank-R fit of G − S, and S is the K largest entries of G − L. Matrices are stored transposed,
with one frame per row.
"""

import numpy as np

from uav_detect.runtime.jit import kernel
from uav_detect.runtime.reductions import count_above_threshold
from uav_detect.runtime.simd import (
    LANE_COUNT,
    broadcast_scalar,
    load_vector,
    reduce_sum,
    round_up_to_lanes,
    select_lanes,
    store_vector,
)

_MAX_ITERATION_COUNT = 12
_MAX_RESIDUAL_RATIO = 0.97  # between iterations; noise keeps the residual above any small ε
_POWER_ITERATION_COUNT = 2
_MAX_BISECTION_COUNT = 20
_MIN_SUPPORT_FRACTION = 0.99  # of K: ends the bisection


@kernel
def solve_sparcs(
    g: np.ndarray, rank: int, support_size: int, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return L and S for `g`, float32 of shape (frames, pixels). R is `rank`, K `support_size`."""
    frame_count, pixel_count = g.shape
    # Rows are padded to whole vectors with zeros, which stay zero and change no other entry.
    work = np.zeros((4, frame_count, round_up_to_lanes(pixel_count)), np.float32)
    data, low_rank, sparse, residual = work[0], work[1], work[2], work[3]
    for frame in range(frame_count):
        for i in range(pixel_count):
            data[frame, i] = residual[frame, i] = g[frame, i]
    u, v = np.empty(data.shape[1], np.float32), np.empty((rank, frame_count), np.float32)
    for r in range(rank):
        for frame in range(frame_count):
            v[r, frame] = np.cos(np.pi * r * (frame + 0.5) / frame_count)
    max_error, previous_error = epsilon**2 * _multiply_rows(data, 0, data, data.size), np.inf
    for _ in range(_MAX_ITERATION_COUNT):
        # Lines 14 to 18: the residual goes from G − S to G − S − L, then to G − L.
        for r in range(rank):
            _deflate_rank_one(residual, v[r], u)
        for i in range(0, data.size, LANE_COUNT):
            values = load_vector(residual, i) + load_vector(sparse, i)
            store_vector(residual, i, values)
            store_vector(low_rank, i, load_vector(data, i) - values)
        # Lines 19 to 23.
        energy = _multiply_rows(residual, 0, residual, data.size)
        threshold = _find_support_threshold(residual.ravel(), support_size, energy)
        errors = broadcast_scalar(0)
        for i in range(0, data.size, LANE_COUNT):
            values = load_vector(residual, i)
            support = select_lanes(abs(values) > threshold, values, 0)
            errors = errors + (values - support) * (values - support)
            store_vector(sparse, i, support)
            store_vector(residual, i, load_vector(data, i) - support)
        error = np.float64(reduce_sum(errors))
        if error <= max_error or error > _MAX_RESIDUAL_RATIO**2 * previous_error:
            break
        previous_error = error
    return low_rank[:, :pixel_count], sparse[:, :pixel_count]


@kernel
def _deflate_rank_one(residual: np.ndarray, v: np.ndarray, u: np.ndarray) -> None:
    """Subtract the leading singular pair from `residual`, by power iteration starting at `v`."""
    frame_count, pixel_count = residual.shape
    for iteration in range(_POWER_ITERATION_COUNT + 1):
        for i in range(0, pixel_count, LANE_COUNT):
            total = broadcast_scalar(0)
            for frame in range(frame_count):
                total = total + v[frame] * load_vector(residual, frame * pixel_count + i)
            store_vector(u, i, total)
        if iteration == _POWER_ITERATION_COUNT:
            break
        squared_norm = 0.0
        for frame in range(frame_count):
            v[frame] = product = _multiply_rows(residual, frame * pixel_count, u, pixel_count)
            squared_norm += product**2
        if squared_norm == 0:
            v[:] = 1
            return
        for frame in range(frame_count):
            v[frame] /= np.sqrt(squared_norm)
    for frame in range(frame_count):
        weight, start = v[frame], frame * pixel_count
        for i in range(0, pixel_count, LANE_COUNT):
            store_vector(
                residual, start + i, load_vector(residual, start + i) - weight * load_vector(u, i)
            )


@kernel
def _find_support_threshold(values: np.ndarray, support_size: int, energy: float) -> float:
    """Return a magnitude that at most `support_size` values exceed, and nearly that many."""
    # Chebyshev's inequality gives the upper bound from `energy`, the sum of the squares.
    low, high = 0.0, np.sqrt(energy / support_size)
    for _ in range(_MAX_BISECTION_COUNT):
        middle = (low + high) / 2
        count = count_above_threshold(values, np.float32(middle))
        if count > support_size:
            low = middle
        else:
            high = middle
            if count >= _MIN_SUPPORT_FRACTION * support_size:
                break
    return float(high)


@kernel
def _multiply_rows(first: np.ndarray, offset: int, second: np.ndarray, count: int) -> float:
    """Return the dot product of `count` elements of `first` from `offset`, and of `second`."""
    even = odd = broadcast_scalar(0)  # two sums halve the dependency chain
    for i in range(0, count, LANE_COUNT):
        even, odd = odd, even + load_vector(first, offset + i) * load_vector(second, i)
    return np.float64(reduce_sum(even + odd))
