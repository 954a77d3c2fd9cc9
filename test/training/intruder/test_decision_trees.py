import numpy as np

from uav_detect.training.intruder.decision_trees import find_sample_leaves, fit_cascade_tree


def test_a_cascade_tree_finds_a_planted_difference():
    rng = np.random.default_rng(4)
    values = rng.integers(0, 256, (6, 4000), np.uint8)
    values[0] = 0
    feature_offsets = np.array([(0, 0, 0), *((1, 0, n) for n in range(5))])
    labels = values[2].astype(int) - values[4] > 31
    nodes = fit_cascade_tree(feature_offsets, values, labels - 0.5, np.full(4000, 0.25), rng)
    assert np.mean((find_sample_leaves(values, nodes) >= len(nodes) // 2) == labels) in (0, 1)
