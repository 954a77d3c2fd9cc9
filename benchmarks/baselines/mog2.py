"""Zivkovic's adaptive Gaussian mixture, in OpenCV's implementation."""

from collections.abc import Sequence

import cv2
import numpy as np

from benchmarks.baselines.boxes import find_component_boxes
from uav_detect.detection import Box


def detect_with_mog2(frames: Sequence[np.ndarray], threshold_sigmas: float = 4) -> list[list[Box]]:
    model = cv2.createBackgroundSubtractorMOG2(
        varThreshold=threshold_sigmas**2, detectShadows=False
    )
    return [find_component_boxes(model.apply(frame) > 0) for frame in frames]
