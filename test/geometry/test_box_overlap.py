import numpy as np

from uav_detect.geometry.box_overlap import (
    compute_intersection_over_minimum,
    compute_iou,
    suppress_non_maxima,
)


def test_intersection_over_minimum_is_symmetric_and_bounds_iou():
    first, second = np.random.default_rng(0).uniform(1, 40, (2, 50, 4))
    fractions = compute_intersection_over_minimum(first, second)
    np.testing.assert_allclose(fractions, compute_intersection_over_minimum(second, first).T)
    assert (compute_iou(first, second) <= fractions + 1e-12).all()
    nested = compute_intersection_over_minimum([(0, 0, 10, 10)], [(2, 2, 4, 4), (8, 0, 4, 4)])
    assert nested.tolist() == [[1, 0.5]]


def test_suppression_keeps_the_best_of_overlapping_boxes():
    rng = np.random.default_rng(0)
    boxes, scores = rng.uniform((0, 0, 20, 20), 60, (300, 4)), rng.random(300)
    kept = suppress_non_maxima(boxes, scores, 0.6, 300)
    ious = compute_iou(boxes, boxes[kept])
    assert (np.diff(scores[kept]) < 0).all()
    assert (np.triu(ious[kept], 1) <= 0.6).all()
    assert ((ious > 0.6) & (scores[kept] >= scores[:, None])).any(axis=1).all()
    assert suppress_non_maxima(boxes, scores, 0.6, 5).tolist() == kept[:5].tolist()
