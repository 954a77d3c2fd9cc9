"""The verifier as the ground detector runs it: within a budget, on the plane that shows a track."""

import math

import numpy as np

from uav_detect.ground.classification.format1_classifier import Format1Classifier
from uav_detect.ground.classification.motion_classifier import (
    add_motion_logits,
    load_motion_network,
)
from uav_detect.ground.classification.shape_classifier import add_shape_logits, load_shape_networks
from uav_detect.tracking.verification.keyframes import KeyframeBuffer
from uav_detect.tracking.verification.model_loading import load_verifier
from uav_detect.tracking.verification.verifier import Verification, select_tracks, verify_tracks

MODEL_KIND, MODEL_FILE_NAME = "ground classifier", "ground.npz"

_NO_PARALLAX = np.zeros((1, 1, 2))
_VERIFICATIONS_PER_S_PER_PX = 0.06  # of the image's side, the root of its area
_MIN_VERIFICATIONS_PER_S = 34.0
_BURST_DURATION_S = 1.5  # of the budget that may be saved up


class GroundVerifier:
    def __init__(self, model_name: str) -> None:
        """`model_name` is a file, or empty for the shipped one."""
        # A format-1 model gives only the classes, so the shipped one still confirms tracks.
        self.model, self.format1_classifier = load_verifier(
            model_name, MODEL_KIND, MODEL_FILE_NAME, Format1Classifier
        )
        load_shape_networks()  # these two calls preload the caches
        load_motion_network()
        self.budget_factor = 1.0
        """Training raises it, because its clips are crowded."""
        self.last_verification: Verification | None = None
        """For training, which learns from what the detector really proposes."""
        self._credit, self._stamp = 0.0, -math.inf

    def verify_tracks(
        self, tracks: np.ndarray, intervals: np.ndarray, planes: list[tuple[KeyframeBuffer, float]]
    ) -> Verification:
        """Run the model on the tracks that are due, as far as the budget allows.

        `planes` holds the keyframes and the noise of the grey plane, then of any colour plane.
        """
        keyframes = planes[0][0]
        rate = _VERIFICATIONS_PER_S_PER_PX * math.sqrt(math.prod(keyframes.size))
        rate = self.budget_factor * max(rate, _MIN_VERIFICATIONS_PER_S)
        earned, self._stamp = rate * abs(keyframes.stamp - self._stamp), keyframes.stamp
        self._credit = min(self._credit + earned, rate * _BURST_DURATION_S)
        indices = select_tracks(tracks, intervals, keyframes.stamp, int(self._credit))
        self._credit -= len(indices)
        plane_indices = tracks["is_chroma"] & (len(planes) > 1)
        self.last_verification = verify_tracks(
            self.model, tracks, indices, planes, plane_indices, _NO_PARALLAX
        )
        images = [buffer.get_levels(buffer.slot)[0] for buffer, _ in planes]
        add_shape_logits(self.last_verification, tracks, images, plane_indices, keyframes.stamp)
        add_motion_logits(self.last_verification, tracks, keyframes.stamp)
        return self.last_verification
