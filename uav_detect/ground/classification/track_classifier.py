"""Labels and alerts for the tracks that are reported."""

import numpy as np

from uav_detect.detection import Box, Detection
from uav_detect.ground.classification.class_estimate import ClassEstimate
from uav_detect.ground.classification.format1_classifier import Format1Classifier
from uav_detect.ground.parameters import GroundParameters
from uav_detect.ground.preprocessing import PreprocessedFrame
from uav_detect.tracking.verification.model import CLASS_LOGITS, FLYING
from uav_detect.tracking.verification.verifier import Verification

_RETENTION_TIME_S = 60.0  # of an estimate whose track is no longer reported


def select_class_logits(tracks: np.ndarray, verification: Verification) -> dict[int, np.ndarray]:
    """Return, by id, the class logits of the confirmed tracks that look like a flying object."""
    ids = tracks["id"][verification.indices].tolist()
    rows = zip(ids, verification.outputs, strict=True)
    return {identity: row[CLASS_LOGITS] for identity, row in rows if identity and row[FLYING] > 0}


class TrackClassifier:
    """A `format1_classifier` replaces the verifier's class logits by its own."""

    def __init__(
        self, parameters: GroundParameters, format1_classifier: Format1Classifier | None
    ) -> None:
        self._parameters, self._format1_classifier = parameters, format1_classifier
        self._estimates: dict[int, ClassEstimate] = {}

    def label_tracks(
        self,
        rows: list[list[float]],
        class_logits: dict[int, np.ndarray],
        frame: PreprocessedFrame,
        stamp: float,
    ) -> tuple[list[Detection], list[Detection]]:
        """Return a detection for each row of id, score and box, and those that alert now."""
        p, boxes = self._parameters, {int(row[0]): Box(*row[2:]) for row in rows}
        if self._format1_classifier and p.classify:
            class_logits = self._format1_classifier.classify_tracks(frame, stamp, boxes)
        for identity, logits in class_logits.items() if p.classify else ():
            if identity not in self._estimates:
                self._estimates = {
                    n: e for n, e in self._estimates.items() if stamp - e.stamp < _RETENTION_TIME_S
                }
                self._estimates[identity] = ClassEstimate()
            self._estimates[identity].add_logits(logits, stamp, p.alert_probability)
        detections, alerts = [], []
        for (identity, box), (_, score, *_) in zip(boxes.items(), rows, strict=True):
            if (estimate := self._estimates.get(identity)) is None:
                detections.append(Detection(identity, box, score))
                continue
            detections.append(Detection(identity, box, score, estimate.label, estimate.scores))
            if estimate.pop_alert(p.alert_hold_time):
                alerts.append(detections[-1])
        return detections, alerts
