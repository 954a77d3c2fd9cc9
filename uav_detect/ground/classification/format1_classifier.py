"""The classifier of model format 1: sc-SPM on a crop, and an MLP on that and on motion features."""

import numpy as np

from uav_detect.detection import Box
from uav_detect.ground.classification.format1_features import (
    CROP_SIZE,
    MOTION_FEATURE_COUNT,
    TrackFeatureHistory,
)
from uav_detect.ground.preprocessing import PreprocessedFrame
from uav_detect.ml.mlp import Mlp
from uav_detect.ml.model_archive import Arrays
from uav_detect.ml.scspm.features import ScSpm
from uav_detect.tracking.verification.model import CLASSES

_CROP_PEAK_GREY_LEVELS = np.float32(100)  # the scale that SIFT expects
_EVALUATION_INTERVAL_S = 0.16


class Format1Classifier:
    def __init__(self, arrays: Arrays) -> None:
        self._scspm, self._pca_components = ScSpm.from_arrays(arrays), arrays["summary"]
        if (
            len(self._pca_components) != self._scspm.length
            or self._scspm.cell * self._scspm.span > CROP_SIZE
        ):
            raise ValueError("the PCA or the crop does not fit the dictionary")
        input_size = MOTION_FEATURE_COUNT + self._pca_components.shape[1]
        self._mlp = Mlp.from_arrays(arrays, input_size, len(CLASSES))
        self._histories: dict[int, TrackFeatureHistory] = {}
        self._due_times: dict[int, float] = {}

    def classify_tracks(
        self, frame: PreprocessedFrame, stamp: float, boxes: dict[int, Box]
    ) -> dict[int, np.ndarray]:
        """Measure each reported box, and return by id the class logits that are due."""
        self._histories = {n: self._histories.get(n) or TrackFeatureHistory() for n in boxes}
        self._due_times = {n: self._due_times.get(n, stamp) for n in boxes}
        logits = {}
        for identity, history in self._histories.items():
            history.add_frame(frame.image, boxes[identity], stamp, frame.total_shift)
            if history.is_ready and self._due_times[identity] <= stamp:
                codes = np.sqrt(
                    self._scspm.extract_features(history.crop[None] * _CROP_PEAK_GREY_LEVELS)
                )
                features = np.append(
                    history.compute_motion_features(), codes @ self._pca_components
                )
                logits[identity], self._due_times[identity] = (
                    self._mlp(features),
                    stamp + _EVALUATION_INTERVAL_S,
                )
        return logits
