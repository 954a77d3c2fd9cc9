import cv2
import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp

from uav_detect.errors import UavDetectError
from uav_detect.ml.scspm.dense_sift import compute_dense_sift
from uav_detect.ml.scspm.features import ScSpm
from uav_detect.ml.scspm.ksvd import learn_dictionary
from uav_detect.ml.scspm.sparse_coding import SparseCoder
from uav_detect.ml.scspm.spatial_pooling import max_pool_codes


def create_unit_rows(rng, count, length):
    rows = rng.normal(size=(count, length))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def create_textures(rng, count, height=32, width=32):
    noise = rng.uniform(0, 255, (count, height, width)).astype(np.float32)
    return np.array([cv2.GaussianBlur(crop, (0, 0), 1.5) for crop in noise])


@pytest.mark.parametrize("sparsity", [1, 3, 8])
def test_the_coder_equals_scikit_learns_pursuit(sparsity):
    rng = np.random.default_rng(sparsity)
    dictionary, signals = create_unit_rows(rng, 200, 64), rng.normal(size=(100, 64))
    atoms, coefficients = SparseCoder(dictionary, sparsity).encode_signals(signals)
    codes = np.zeros((100, 200))
    np.put_along_axis(codes, atoms, coefficients, axis=1)
    expected = orthogonal_mp(dictionary.T, signals.T, n_nonzero_coefs=sparsity).T
    np.testing.assert_allclose(codes, expected, atol=1e-4)


def test_the_coder_stops_at_a_zero_residual():
    dictionary = create_unit_rows(np.random.default_rng(0), 20, 8)
    atoms, coefficients = SparseCoder(dictionary, 3).encode_signals(
        np.array([np.zeros(8), 2 * dictionary[7]])
    )
    assert atoms[1, 0] == 7
    np.testing.assert_allclose(coefficients, [[0, 0, 0], [2, 0, 0]], atol=1e-5)


def test_ksvd_recovers_a_planted_dictionary():
    rng = np.random.default_rng(1)
    planted = create_unit_rows(rng, 50, 20)
    indices = np.argsort(rng.random((2000, 50)), axis=1)[:, :3]
    signals = np.einsum("nk,nkd->nd", rng.normal(size=(2000, 3)), planted[indices])
    learnt = learn_dictionary(
        signals + rng.normal(0, 0.01, signals.shape), 50, 3, rng, iteration_count=50
    )
    assert (np.abs(planted @ learnt.T).max(axis=1) > 0.99).mean() >= 0.9


def test_ksvd_refuses_blank_patches():
    with pytest.raises(UavDetectError, match="patches with detail"):
        learn_dictionary(np.zeros((100, 8)), 16, 2, np.random.default_rng(0))


@pytest.mark.parametrize("bin_", range(8))
def test_a_ramp_fills_the_bin_of_its_direction(bin_):
    y, x = np.mgrid[:16, :16]
    ramp = 10 * (x * np.cos(bin_ * np.pi / 8) + y * np.sin(bin_ * np.pi / 8))
    histogram = compute_dense_sift(ramp[None], 4).reshape(16, 8).sum(axis=0)
    assert histogram[bin_] > 0.999 * histogram.sum()


def test_sift_ignores_polarity_brightness_and_contrast():
    crops = 4 * create_textures(np.random.default_rng(2), 3)
    np.testing.assert_allclose(
        compute_dense_sift(crops, 4), compute_dense_sift(900 - 2 * crops, 4), atol=2e-3
    )
    assert not compute_dense_sift(np.full((1, 16, 16), 80), 4).any()


def test_pooling_keeps_the_largest_magnitude_of_each_cell():
    rng = np.random.default_rng(3)
    atoms = rng.integers(0, 6, (2, 8, 4, 1), np.int32)
    coefficients = rng.normal(size=atoms.shape).astype(np.float32)
    codes = np.abs(coefficients) * (atoms == np.arange(6))
    levels = [codes.reshape(2, n, 8 // n, n, 4 // n, 6).max(axis=(2, 4)) for n in (1, 2, 4)]
    expected = np.hstack([level.reshape(2, -1) for level in levels])
    np.testing.assert_array_equal(max_pool_codes(atoms, coefficients, 6, 3), expected)


def test_features_survive_storage_at_any_crop_size():
    rng = np.random.default_rng(4)
    crops = create_textures(rng, 20, 17, 26)
    learnt = ScSpm.learn_from_crops(crops, rng, atoms=24, cell=3, span=2, depth=2)
    features = ScSpm.from_arrays(learnt.to_arrays()).extract_features(crops)
    assert features.shape == (20, learnt.length) == (20, 5 * 24)
    np.testing.assert_array_equal(features, learnt.extract_features(crops))
    assert learnt.extract_features(crops[:0]).shape == (0, learnt.length)
