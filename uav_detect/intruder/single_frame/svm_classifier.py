"""The paper's region classifier: a linear SVM on sc-SPM features."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from uav_detect.imaging.pyramid import ImagePyramid
from uav_detect.intruder.single_frame.crops import CROP_SIZE, extract_crops
from uav_detect.ml.scspm.features import ScSpm

_BGR_TO_GREY = np.array([0.114, 0.587, 0.299], np.float32)


def extract_grey_crops(pyramid: ImagePyramid, boxes: np.ndarray) -> np.ndarray:
    """Return sc-SPM's input, of shape (N, size, size) in float32, for boxes of shape (N, 4)."""
    crops = extract_crops(pyramid, boxes)
    return np.reshape(crops.reshape(-1, 3).astype(np.float32) @ _BGR_TO_GREY, crops.shape[:3])


@dataclass(frozen=True)
class SvmClassifier:
    scspm: ScSpm
    weights: np.ndarray
    bias: float

    def compute_margins(self, pyramid: ImagePyramid, boxes: np.ndarray) -> np.ndarray:
        """Return w·x + b (equation 6), shape (N,), for boxes of shape (N, 4)."""
        features = self.scspm.extract_features(extract_grey_crops(pyramid, boxes))
        return np.asarray(features @ self.weights + self.bias)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {**self.scspm.to_arrays(), "weights": self.weights, "bias": np.array(self.bias)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "SvmClassifier":
        scspm = ScSpm.from_arrays(arrays)
        if arrays["weights"].shape != (scspm.length,) or scspm.cell * scspm.span > CROP_SIZE:
            raise ValueError("the SVM does not fit the dictionary")
        return cls(scspm, arrays["weights"], float(arrays["bias"]))
