import numpy as np
import pytest

from uav_detect.imaging.sampling import interpolate_peak, reconstruct_from_border, sample_window


@pytest.mark.parametrize(("vertex", "expected"), [(-0.3, -0.3), (0, 0), (0.45, 0.45), (2, 0.5)])
def test_the_vertex_of_a_parabola_is_recovered_within_half_a_sample(vertex, expected):
    samples = [-(float(x - vertex) ** 2) for x in (-1, 0, 1)]
    assert interpolate_peak(*samples, 0.0) == pytest.approx(expected, abs=1e-6)


def test_a_peak_below_the_minimum_curvature_is_not_interpolated():
    assert interpolate_peak(0.99, 1.0, 0.999, 0.02) == 0


def test_a_window_equals_numpy_indexing_with_a_replicated_border():
    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, (30, 40), np.uint8)
    image.flags.writeable = False
    for _ in range(300):
        left, top, stride = rng.integers((-5, -5, 1), (40, 30, 4)).tolist()
        window = np.empty(rng.integers(1, 26, 2), np.float32)
        sample_window(image, left, top, stride, window)
        rows, columns = np.indices(window.shape) * stride
        expected = image[(top + rows).clip(0, 29), (left + columns).clip(0, 39)]
        np.testing.assert_array_equal(window, expected)


@pytest.mark.parametrize("width", [5, 9, 10, 11, 27])
def test_reconstruction_removes_only_the_extrema_that_are_off_the_border(width):
    expected = np.full((9, width), 50, np.float32)
    expected[6:, 2] = 90  # a pole
    values = expected.copy()
    values[1, -2], values[3, 1] = 80, 20
    dilated, eroded = reconstruct_from_border(values)
    np.testing.assert_array_equal(dilated, np.minimum(values, expected))
    np.testing.assert_array_equal(eroded, np.maximum(values, expected))
