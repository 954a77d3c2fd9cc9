"""Compiled vector operations equal their Python definitions."""

import numpy as np
import pytest

from uav_detect.runtime.jit import kernel
from uav_detect.runtime.simd import (
    LANE_COUNT,
    broadcast_scalar,
    deinterleave_lanes,
    find_first_lane,
    load_block_sums,
    load_vector,
    reduce_max,
    reduce_sum,
    select_lanes,
    select_max,
    select_min,
    store_vector,
)


def apply_operations(values, offset, rows):
    first, second = (
        load_vector(values, offset),
        load_block_sums(values, offset + 1, 3)[offset % 2] / 4,
    )
    even, odd = deinterleave_lanes(first, second)
    total = broadcast_scalar(1.5)
    total += 2 * first - second * 0.25
    mask = ((first < second) & ~(even > odd)) | (first > values[0, 0])
    vectors = (
        first, second, even, odd, total, abs(first - second),
        select_max(first, second), select_min(first, 100), select_lanes(mask, first, -1),
    )  # fmt: skip
    for row in range(len(vectors)):
        store_vector(rows, row * LANE_COUNT, vectors[row])
    extremes = select_max(rows[0, 0], rows[0, 1]), select_min(rows[0, 0], rows[0, 1])
    return reduce_sum(first), reduce_max(second), find_first_lane(mask), extremes


compiled_operations = kernel(apply_operations)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_compiled_operations_equal_their_definitions_at_any_alignment(dtype):
    low, high = (-1000, 1000) if dtype == np.float32 else (0, np.iinfo(dtype).max + 1)
    values = np.random.default_rng(0).integers(low, high, (8, 7)).astype(dtype)
    for offset in range(values.size - 5 * LANE_COUNT):
        actual, expected = np.zeros((2, 9, LANE_COUNT), np.float32)
        assert compiled_operations(values, offset, actual) == apply_operations(
            values, offset, expected
        )
        np.testing.assert_array_equal(actual, expected)
