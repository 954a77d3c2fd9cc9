from itertools import combinations

import numpy as np
import pytest

from uav_detect import Box
from uav_detect.io.writers.overlay import RED, CaptionedBox, Overlay, format_stamp


class RecordingOverlay(Overlay):
    def __init__(self):
        super().__init__(np.full((360, 640, 3), 150, np.uint8))
        self.label_areas = []

    def draw_text(self, *arguments):
        self.label_areas.append(super().draw_text(*arguments))


@pytest.mark.parametrize("centre", [(320, 180), (10, 10), (635, 355)])
def test_labels_stay_inside_the_image_and_never_overlap(centre):
    random = np.random.default_rng(0)
    for _ in range(20):
        overlay = RecordingOverlay()
        boxes = [Box(*random.normal(centre, 10), 4, 3) for _ in range(6)]
        overlay.draw_banner("gate  0:00:01.0", boxes)
        overlay.draw_boxes([CaptionedBox(box, "12 drone", RED) for box in boxes])
        assert len(overlay.label_areas) == 7
        assert (np.clip(overlay.label_areas, 0, (640, 360) * 2) == overlay.label_areas).all()
        for first, second in combinations(overlay.label_areas, 2):
            assert (np.maximum(first[:2], second[:2]) >= np.minimum(first[2:], second[2:])).any()


def test_stamps_are_dates_or_offsets():
    assert format_stamp(1_700_000_000.25) == "2023-11-14 22:13:20.2 UTC"
    assert [format_stamp(stamp) for stamp in (0, 3719.96)] == ["0:00:00.0", "1:02:00.0"]
