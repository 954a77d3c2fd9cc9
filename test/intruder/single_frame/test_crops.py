import numpy as np
import pytest

from uav_detect.imaging.pyramid import ImagePyramid
from uav_detect.intruder.single_frame.crops import (
    decode_box_deltas,
    encode_box_deltas,
    extract_network_inputs,
)


def test_decoding_inverts_encoding():
    boxes, targets = np.random.default_rng(3).uniform(20, 50, (2, 30, 4))
    np.testing.assert_allclose(decode_box_deltas(boxes, encode_box_deltas(boxes, targets)), targets)


@pytest.mark.parametrize("box", [(200, 150, 8, 6), (160, 128, 96, 32)])
def test_both_crops_are_centred_on_the_box_and_the_context_is_wider(box):
    left, top, width, height = box
    image = np.zeros((320, 480), np.uint8)
    image[top : top + height, left : left + width] = 200
    detail, context = extract_network_inputs(ImagePyramid(image), np.array([box], float))
    for crop in (detail[0], context[0]):
        np.testing.assert_allclose(crop, crop[::-1, ::-1].astype(int), atol=8)
    assert detail.mean() > 4 * context.mean() > 0
