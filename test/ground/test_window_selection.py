import numpy as np

from uav_detect import GroundParameters
from uav_detect.ground.window_selection import select_windows

NO_BOXES = np.empty((0, 4))


def test_priority_boxes_rank_first_and_the_input_is_unchanged():
    scores = np.zeros((10, 10), np.float32)
    scores[1, 1], scores[4, 2:4] = 300, 500
    original, priority_boxes = scores.copy(), np.array([[66.0, 67, 3, 3]])
    windows, skipped_count = select_windows(scores, (1, 2), priority_boxes, GroundParameters())
    assert windows.tolist() == [[65, 66, 8, 8], [17, 34, 16, 8], [9, 10, 8, 8]]
    assert skipped_count == 0
    assert np.array_equal(scores, original)


def test_weak_candidates_neither_displace_a_strong_one_nor_count_as_skipped():
    scores = np.zeros((60, 60), np.float32)
    scores[:54:3, ::3], scores[58, 58] = 70, 200
    windows, skipped_count = select_windows(scores, (0, 0), NO_BOXES, GroundParameters())
    assert windows[0].tolist() == [464, 464, 8, 8]
    assert (len(windows), skipped_count) == (12, 0)


def test_a_strong_candidate_is_separated_from_the_clutter_around_it():
    scores = np.full((20, 20), 80, np.float32)
    scores[5, 6:8] = 900
    windows, _ = select_windows(scores, (0, 0), NO_BOXES, GroundParameters())
    assert windows.tolist() == [[48, 40, 16, 8], [0, 0, 160, 160]]


def test_strong_candidates_beyond_the_limit_count_as_skipped():
    scores = np.zeros((30, 30), np.float32)
    scores[::3, ::3] = 1000
    windows, skipped_count = select_windows(scores, (0, 0), NO_BOXES, GroundParameters())
    assert (len(windows), skipped_count) == (12, 88)
