"""The paper presets against Algorithm 1, implemented directly in NumPy."""

import cv2
import numpy as np
import pytest

from uav_detect import GroundDetector, GroundParameters
from uav_detect.ground.compressive_sensing import create_measurement_matrix
from uav_detect.ground.gaussian_mixture import INITIAL_VARIANCE_TO_FLOOR, INITIAL_WEIGHT
from uav_detect.pipelines.parameter_files import apply_values, read_parameters
from uav_detect.sim.synthetic.sky_scene import Flyer, SkyScene


def load_preset(name):
    return apply_values(GroundParameters(), read_parameters(name, "ground_detector_node"))


def extract_patches(image, p):
    """Equation 11, with one patch per row."""
    grid = image.reshape(-1, p.patch_height, image.shape[1] // p.patch_width, p.patch_width)
    return grid.swapaxes(1, 2).reshape(-1, p.bin_count).astype(float)


def train_mixture(measurements, p):
    """Equations 7 to 10. The variance floor is one grey level."""
    mean, variance, weight = np.zeros((3, p.gaussians, *measurements[0].shape))
    for y in measurements:
        is_match = np.abs(y - mean) < p.match_sigmas * np.sqrt(variance)
        tau = is_match & (np.cumsum(is_match, axis=0) == 1)
        mean = np.where(tau, (1 - p.mean_rate) * mean + p.mean_rate * y, mean)
        updated = (1 - p.mean_rate) * variance + p.mean_rate * (y - mean) ** 2
        variance = np.where(tau, np.maximum(updated, 1), variance)
        weight = (1 - (-1.0) ** tau * p.weight_rate) * weight
        is_unmatched = ~is_match.any(axis=0)
        mean[-1][is_unmatched], variance[-1][is_unmatched], weight[-1][is_unmatched] = (
            y[is_unmatched],
            INITIAL_VARIANCE_TO_FLOOR,
            INITIAL_WEIGHT,
        )
        order = np.argsort(-weight, axis=0, kind="stable")
        parts = mean, variance, weight / weight.sum(axis=0)
        mean, variance, weight = (np.take_along_axis(part, order, 0) for part in parts)
    return mean, variance


def select_largest(matrix, count):
    return np.abs(matrix) >= np.sort(np.abs(matrix), axis=None)[-count]


def solve_reference_sparcs(g, rank, support_size, epsilon):
    """Lines 11 to 24, with explicit support merging."""
    low_rank, sparse, residual = np.zeros_like(g), np.zeros_like(g), g
    atoms, support = [], np.zeros(g.shape, bool)
    for _ in range(12):
        u, _, vt = np.linalg.svd(residual, full_matrices=False)
        merged = np.array([*atoms, *(np.outer(u[:, i], vt[i]) for i in range(2 * rank))])
        basis = merged.reshape(len(merged), -1).T
        estimate = basis @ np.linalg.lstsq(basis, (g - sparse).ravel(), rcond=None)[0]
        u, values, vt = np.linalg.svd(estimate.reshape(g.shape), full_matrices=False)
        atoms = [np.outer(u[:, i], vt[i]) for i in range(rank)]
        low_rank = sum(value * atom for value, atom in zip(values, atoms, strict=False))
        estimate = (g - low_rank) * (
            support | select_largest(g - low_rank - sparse, 2 * support_size)
        )
        support = select_largest(estimate, support_size)
        sparse = estimate * support
        residual = g - low_rank - sparse
        if np.linalg.norm(residual) <= epsilon * np.linalg.norm(g):
            break
    return sparse


def run_algorithm_1(images, p):
    phi = create_measurement_matrix(p.measurement_count, p.bin_count, zero_mean=False)
    patches = np.array([extract_patches(image, p) for image in images])
    measurements = patches.astype(np.float32) @ phi.T
    mean, variance = train_mixture(measurements[: p.training_frames], p)
    yield from [[]] * p.training_frames
    for index in range(p.training_frames, len(images)):
        matched = (np.abs(measurements[index] - mean) < p.match_sigmas * np.sqrt(variance)).any(0)
        targets = np.zeros_like(patches[index])
        for patch in np.flatnonzero(matched.mean(axis=1) < p.matched_share):
            g = patches[index - p.window_frames + 1 : index + 1, patch].T
            targets[patch] = solve_reference_sparcs(
                g, p.rank, int(p.sparsity * p.bin_count), p.tolerance
            )[:, -1]
        rows = images[0].shape[0] // p.patch_height
        stitched = targets.reshape(rows, -1, p.patch_height, p.patch_width).swapaxes(1, 2)
        mask = np.abs(stitched.reshape(images[0].shape)) > p.threshold
        yield cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:, :4]


@pytest.mark.parametrize("name", ["paper_visible", "paper_infrared"])
def test_preset_matches_algorithm_1(name):
    p = load_preset(name)
    drone = Flyer("drone", (20, 25), velocity=(150, 75), length=20, level=10, start_time=0.7)
    scene = SkyScene(2 * p.patch_width, 2 * p.patch_height, flyers=[drone], cloud=0, noise=0.5)
    images = [image for image, _, _ in scene.render_frames(42)]
    detector = GroundDetector(p)
    actual_count = expected_count = match_count = 0
    for index, expected in enumerate(run_algorithm_1(images, p)):
        boxes = [item.box for item in detector.detect(images[index], index / 30)]
        actual_count, expected_count = actual_count + len(boxes), expected_count + len(expected)
        match_count += sum(
            any(np.abs(np.subtract(box, e)).max() <= 1 for e in expected) for box in boxes
        )
    # The stopping criteria differ, which can move a faint edge by one pixel.
    assert expected_count >= 15
    assert match_count >= 0.9 * max(actual_count, expected_count)


def test_presets_have_the_parameter_values_of_the_paper():
    visible, infrared = load_preset("paper_visible"), load_preset("paper_infrared")
    assert (visible.bin_count, visible.measurement_count, visible.matched_share) == (
        4800,
        2400,
        0.25,
    )
    assert (infrared.bin_count, infrared.measurement_count, infrared.matched_share) == (
        3072,
        1536,
        0.75,
    )
    for p in (visible, infrared):
        assert (p.gaussians, p.weight_rate, p.mean_rate, p.training_frames) == (3, 0.2, 0.2, 20)
        assert (p.rank, p.sparsity) == (1, 0.1)
        assert not any(value is True for value in vars(p).values())
