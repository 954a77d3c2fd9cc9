from dataclasses import replace

import numpy as np
import pytest

from testing.cross_images import create_cross_frame
from uav_detect.detection import Box, Label
from uav_detect.io.datasets.discovery import LabelledFrame
from uav_detect.training.intruder.annotated_images import annotate_frame


def test_loose_labels_are_tightened_or_ignored():
    rng = np.random.default_rng(1)
    image, (label,), _ = create_cross_frame(rng)
    labels = [Label(1, Box(*np.add(label.box, (-6, -8, 14, 15))))]
    np.testing.assert_array_equal(
        annotate_frame(LabelledFrame(image, labels), True).boxes, [label.box]
    )
    noise = rng.integers(0, 255, image.shape, np.uint8)
    cluttered = annotate_frame(LabelledFrame(noise, labels), True)
    assert (len(cluttered.aircraft), len(cluttered.ignored_boxes)) == (0, 1)


@pytest.mark.parametrize(
    "changes",
    [{"label": "bird"}, {"score": 0}, {"box": Box(50, 50, 4, 3)}, {"box": Box(-50, 900, 20, 20)}],
)
def test_birds_and_ignored_tiny_or_outside_labels_are_not_targets(changes):
    image, (label,), _ = create_cross_frame(np.random.default_rng(0))
    annotated = annotate_frame(LabelledFrame(image, [replace(label, **changes)]))
    assert (len(annotated.aircraft), len(annotated.ignored_boxes)) == (0, 1)


def test_an_aircraft_against_plain_sky_gives_a_cutout_without_a_mask():
    image, (label,), mask = create_cross_frame(np.random.default_rng(2))
    (aircraft,) = annotate_frame(LabelledFrame(image, [label])).aircraft
    left, top, width, height = label.box
    expected_alpha = 255 * mask[top : top + height, left : left + width]
    np.testing.assert_allclose(aircraft.cutout[..., 3], expected_alpha, atol=15)
