"""From a foreground mask to boxes, the same for every baseline."""

import cv2
import numpy as np

from uav_detect.detection import Box

_MIN_AREA = 5  # pixels
_CLOSING_KERNEL = np.ones((3, 3), np.uint8)


def find_component_boxes(mask: np.ndarray) -> list[Box]:
    closed = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, _CLOSING_KERNEL)
    components = cv2.connectedComponentsWithStats(closed)[2][1:]
    return [Box(*blob[:4]) for blob in components[components[:, 4] >= _MIN_AREA].tolist()]
