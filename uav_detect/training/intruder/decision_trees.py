"""Single trees of the forest, fitted to feature values at sampled positions.

`values` always has shape (feature, sample).
"""

from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.tree import DecisionTreeRegressor

from uav_detect.intruder.single_frame.feature_channels import CHANNEL_COUNT
from uav_detect.intruder.single_frame.structured_forest import PATCH_SIZE, find_leaves
from uav_detect.runtime.jit import kernel

CASCADE_DEPTH = 6
L2_REGULARIZATION = 20.0
"""Added to the Hessian of a leaf, so that few samples cannot make a large step."""
_CONTOUR_DEPTH = 10
_CASCADE_SAMPLE_COUNT = 30_000
_CONTOUR_SAMPLE_COUNT = 50_000
_TEST_COUNT = 200  # tried at each depth of a cascade tree, and at each node of a contour tree
_COMPONENT_COUNT = 10
_MIN_LEAF_SAMPLE_COUNT = 8
_TEST_KIND_PROBABILITIES = (0.25, 0.6, 0.15)  # one feature, two of a channel, any two


def fit_contour_tree(
    feature_offsets: np.ndarray, values: np.ndarray, contours: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes that separate dissimilar contours, and the mean contour of each leaf."""
    flat = contours.reshape(len(contours), -1).astype(np.float32)
    chosen = np.sort(rng.permutation(len(flat))[:_CONTOUR_SAMPLE_COUNT])
    components = PCA(_COMPONENT_COUNT, svd_solver="full").fit_transform(flat[chosen])
    # Only features inside the patch carry information on the position of the contour.
    patch_features = np.flatnonzero(
        (np.abs(feature_offsets[:, 1:] + 0.5) < PATCH_SIZE / 2).all(axis=1)
    )
    first, second = patch_features[
        _draw_tests(feature_offsets[patch_features], 2 * _TEST_COUNT, rng)
    ].T
    subset = values.take(chosen, axis=1)
    features = np.subtract(subset[first], subset[second], dtype=np.float32).T
    tree = DecisionTreeRegressor(
        max_depth=_CONTOUR_DEPTH,
        max_features=_TEST_COUNT // 2,
        min_samples_leaf=_MIN_LEAF_SAMPLE_COUNT,
        random_state=int(rng.integers(2**31)),
    )
    nodes = _convert_to_complete_tree(tree.fit(features, components).tree_, first, second)
    leaves = find_sample_leaves(values, nodes)
    sums = np.array([np.bincount(leaves, pixel, len(nodes)) for pixel in flat.T]).T
    means = sums / np.bincount(leaves, minlength=len(nodes)).clip(1)[:, None]
    return nodes, means.round().astype(np.uint8).reshape(-1, PATCH_SIZE, PATCH_SIZE)


def fit_cascade_tree(
    feature_offsets: np.ndarray,
    values: np.ndarray,
    residual: np.ndarray,
    hessian: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the nodes whose Newton step most lowers the loss. `residual` is minus its gradient.

    scikit-learn sorts floats at every node. Histograms of bytes are ten times faster.
    """
    probability = np.minimum(np.abs(residual) * (_CASCADE_SAMPLE_COUNT / np.abs(residual).sum()), 1)
    chosen = np.flatnonzero(rng.random(len(probability)) < probability)
    derivatives = np.column_stack([residual[chosen], hessian[chosen]]) / probability[chosen, None]
    tests = _draw_tests(feature_offsets, CASCADE_DEPTH * _TEST_COUNT, rng).reshape(
        CASCADE_DEPTH, _TEST_COUNT, 2
    )
    return _grow_tree(values.take(chosen, axis=1), derivatives.astype(np.float32), tests)


def find_sample_leaves(values: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Return the leaf of one tree for each sample. `values` has shape (features, samples)."""
    feature_count, count = values.shape
    offsets = np.arange(feature_count, dtype=np.uint32) * np.uint32(count)
    leaves = np.empty(count, np.uint32)
    find_leaves(values.reshape(-1), np.arange(count, dtype=np.uint32), offsets, nodes, leaves)
    return leaves


def _draw_tests(feature_offsets: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return pairs of features, (count, 2), whose difference a node may test."""
    first = rng.integers(1, len(feature_offsets), count)
    starts = np.searchsorted(feature_offsets[:, 0], np.arange(CHANNEL_COUNT + 1))
    same_channel = rng.integers(
        starts[feature_offsets[first, 0]], starts[feature_offsets[first, 0] + 1]
    )
    candidates = np.zeros_like(first), same_channel, rng.integers(1, len(feature_offsets), count)
    second = np.choose(rng.choice(3, count, p=_TEST_KIND_PROBABILITIES), candidates)
    return np.column_stack([first, second])


@kernel
def _grow_tree(values: np.ndarray, derivatives: np.ndarray, tests: np.ndarray) -> np.ndarray:
    size = 1 << len(tests)
    nodes, gains = np.zeros((size, 3), np.int16), np.zeros(size)
    node_indices = np.ones(len(derivatives), np.uint32)
    histograms = np.zeros((size * 256, 2), np.float32)
    for depth in range(len(tests)):
        for test in range(tests.shape[1]):
            first, second = tests[depth, test, 0], tests[depth, test, 1]
            minuends, subtrahends = values[first], values[second]
            for sample in range(len(node_indices)):
                shifted = np.int64(minuends[sample]) - np.int64(subtrahends[sample]) + 256
                slot = np.uint32(node_indices[sample] * 256 + (shifted >> 1))
                histograms[slot, 0] += derivatives[sample, 0]
                histograms[slot, 1] += derivatives[sample, 1]
            for node in range(1 << depth, 2 << depth):
                bins = histograms[node * 256 : node * 256 + 256]
                residual = hessian = left_residual = left_hessian = 0.0
                for bin_index in range(256):
                    residual += bins[bin_index, 0]
                    hessian += bins[bin_index, 1]
                for bin_index in range(256):
                    if bins[bin_index, 1] == 0:
                        continue
                    left_residual += bins[bin_index, 0]
                    left_hessian += bins[bin_index, 1]
                    bins[bin_index, 0] = bins[bin_index, 1] = 0
                    gain = left_residual**2 / (left_hessian + L2_REGULARIZATION)
                    gain += (residual - left_residual) ** 2 / (
                        hessian - left_hessian + L2_REGULARIZATION
                    )
                    if gain > gains[node]:
                        gains[node] = gain
                        nodes[node, 0], nodes[node, 1] = first, second
                        nodes[node, 2] = 2 * bin_index - 255
        for sample in range(len(node_indices)):
            split = nodes[node_indices[sample]]
            difference = np.int64(values[split[0], sample]) - np.int64(values[split[1], sample])
            node_indices[sample] = 2 * node_indices[sample] + (difference > split[2])
    return nodes


def _convert_to_complete_tree(tree: Any, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the tree in the forest's layout. Below an early leaf, 0 − 0 > 0 always goes left."""
    nodes = np.zeros((2**_CONTOUR_DEPTH, 3), np.int16)
    pending = [(0, 1)]
    while pending:
        source, target = pending.pop()
        if tree.children_left[source] >= 0:
            feature = tree.feature[source]
            nodes[target] = first[feature], second[feature], np.floor(tree.threshold[source])
            pending.append((tree.children_left[source], 2 * target))
            pending.append((tree.children_right[source], 2 * target + 1))
    return nodes
