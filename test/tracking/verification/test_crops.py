import cv2
import numpy as np
import pytest

from uav_detect.tracking.verification import crops
from uav_detect.tracking.verification.keyframes import KeyframeBuffer


def extract_moving_stack(gain=1, offset=0, dtype=np.uint8):
    """Return the stack of a dot that holds its place while the background pans past."""
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(100, 60, (200, 400)), (0, 0), 2)
    keyframes = None
    for index in range(9):
        image = cv2.circle(
            texture[:, 4 * index : 4 * index + 300].round(), (150, 100), 2, (250,), -1
        )
        image = (image * gain + offset).astype(dtype)
        keyframes = keyframes or KeyframeBuffer(image, (1, 1, 2))
        keyframes.add_frame(image, index / 10)
        keyframes.add_flow(np.array([[[4.0, 0.0]]]))
    stack = np.empty((crops.PLANE_COUNT, crops.CROP_SIDE, crops.CROP_SIDE), np.int8)
    slots, centres = keyframes.find_slots(np.array(crops.LAGS_S)), np.tile((150.5, 100.5), (4, 1))
    crops.extract_stack(
        keyframes.get_buffers(), slots, (150.5, 100.5), 5.0, centres, float(gain), stack
    )
    return stack.astype(int)


def test_aligned_planes_cancel_the_background_and_keep_the_target():
    stack = extract_moving_stack()
    change = stack[crops.LONG_CHANGE]
    assert change[15:17, 15:17].max() < -60
    assert np.ptp(change[:8]) <= 2 < np.ptp(stack[crops.TARGET, :8])
    assert stack[crops.EARLIER_TARGET, 15:17, 15:17].min() > 60


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_the_stack_does_not_depend_on_the_depth(dtype):
    assert (
        np.abs(extract_moving_stack(40, 7000, dtype) - extract_moving_stack()).max() <= 3
    )  # 8-bit pyramids round
