"""Accuracy regression test on real clips, one per held-out view."""

import pytest

from testing import halmstad
from uav_detect import GroundDetector
from uav_detect.evaluation.metrics import MatchCounts, count_matches


@pytest.mark.parametrize(("band", "min_f1"), [("infrared", 0.94), ("visible", 0.82)])
def test_f1_meets_the_minimum(shared_data, band, min_f1):
    clips = [
        clip
        for clip in halmstad.subsample_clips(halmstad.list_held_out_clips(), 1)
        if clip.band == band
    ]
    total = MatchCounts()
    for clip in clips:
        detections = halmstad.run_detector(GroundDetector(), clip.read_images())
        total += count_matches(detections, clip.read_labels(), skip=halmstad.SKIPPED_FRAME_COUNT)
    assert total.f1 >= min_f1, total
