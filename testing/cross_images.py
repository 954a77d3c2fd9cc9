"""Generated images for training tests: a dark cross is the target, and bright discs are not."""

import cv2
import numpy as np

from uav_detect.detection import Box, Label
from uav_detect.io.datasets.discovery import LabelledFrame

WIDTH, HEIGHT = 192, 128


def create_cross_frame(rng: np.random.Generator) -> LabelledFrame:
    image = np.linspace((200, 150, 110), (170, 160, 150), HEIGHT)[:, None].repeat(WIDTH, axis=1)
    image = (image + rng.normal(0, 1.5, image.shape)).astype(np.uint8)
    mask = np.zeros(image.shape[:2], np.uint8)
    for centre in rng.integers((120, 10), (180, 118), (2, 2)).tolist():
        cv2.circle(image, centre, int(rng.integers(5, 12)), (250, 250, 250), -1)
    (x, y), arm_length = rng.integers(30, 80, 2).tolist(), int(rng.integers(10, 24))
    cv2.line(mask, (x - arm_length, y), (x + arm_length, y), 1, 3)
    cv2.line(mask, (x, y - arm_length // 2), (x, y + arm_length // 2), 1, 3)
    image[mask > 0] = 40
    return LabelledFrame(image, [Label(1, Box(*cv2.boundingRect(mask)))], mask)
