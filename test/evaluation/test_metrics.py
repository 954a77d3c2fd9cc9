import numpy as np
import pytest

from uav_detect import Box
from uav_detect.detection import Label
from uav_detect.evaluation.matching import match_boxes
from uav_detect.evaluation.metrics import MatchCounts, count_matches, count_matches_by_iou
from uav_detect.geometry.box_overlap import compute_iou, is_centre_in_box


def test_iou_and_centre_in_box():
    assert compute_iou([(0, 0, 10, 10)], [(5, 0, 10, 10), (20, 20, 1, 1)]).tolist() == [[1 / 3, 0]]
    detections = [(4, 4, 2, 2), (-5, -5, 20, 20), (-6, -5, 21, 20), (9, 9, 4, 4)]
    assert is_centre_in_box(detections, [(0, 0, 10, 10)]).ravel().tolist() == [
        True,
        True,
        False,
        False,
    ]


def test_matching_makes_as_many_pairs_as_it_can():
    detections, labels = [(8, 0, 10, 10), (3, 3, 2, 2)], [(0, 0, 14, 10), (12, 0, 30, 10)]
    assert sorted(match_boxes(detections, labels)) == [(0, 1), (1, 0)]


def test_counts_skip_frames_and_excuse_ignored_labels():
    target, distractor = Box(0, 0, 10, 10), Box(50, 50, 10, 10)
    detections = {
        1: [Label(1, distractor)],
        2: [Label(1, target), Label(2, target), Label(3, distractor)],
    }
    labels = {
        1: [Label(1, target)],
        2: [Label(1, target), Label(2, distractor, score=0)],
        3: [Label(1, target)],
    }
    assert count_matches(detections, labels, skip=1) == MatchCounts(1, 1, 1)
    assert MatchCounts(3, 1, 3).f1 == pytest.approx(0.6)


@pytest.mark.parametrize("seed", range(5))
def test_a_stricter_iou_never_matches_more(seed):
    rng = np.random.default_rng(seed)
    clip = [
        {n: [Label(0, Box(*box)) for box in rng.uniform(5, 20, (4, 4))] for n in (1, 2)}
        for _ in "ab"
    ]
    rights = [counts.true_positives for counts in count_matches_by_iou([clip])]
    assert rights == sorted(rights, reverse=True) and rights[0] > rights[-1]
    assert count_matches_by_iou([(clip[0], clip[0])])[-1] == MatchCounts(true_positives=8)
