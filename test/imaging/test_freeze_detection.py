import numpy as np

from uav_detect.imaging.freeze_detection import DuplicateFrameDetector


def test_only_a_prompt_exact_repeat_is_a_duplicate_also_in_a_reused_buffer():
    detector, buffer = DuplicateFrameDetector(), np.zeros((32, 32), np.uint8)
    results = []
    for stamp, value in [(0.0, 0), (0.1, 0), (0.2, 1), (0.3, 2), (0.4, 2), (1.0, 2)]:
        buffer[5, 5] = value
        results.append(detector.is_duplicate(buffer, stamp))
    assert results == [False, True, False, False, True, False]
