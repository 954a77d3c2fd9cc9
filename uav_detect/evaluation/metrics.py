"""Precision, recall and F1 (equations 19 and 20 of the ground paper)."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from operator import add

from uav_detect.detection import Label
from uav_detect.evaluation.matching import match_boxes

LabelsByFrame = Mapping[int, Sequence[Label]]

IOU_STEPS = tuple(step / 20 for step in range(1, 21))


@dataclass(frozen=True)
class MatchCounts:
    """Box counts, which add up over clips."""

    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0

    def __add__(self, other: "MatchCounts") -> "MatchCounts":
        return MatchCounts(*map(add, astuple(self), astuple(other)))

    @property
    def precision(self) -> float:
        return self.true_positives / max(self.true_positives + self.false_positives, 1)

    @property
    def recall(self) -> float:
        return self.true_positives / max(self.true_positives + self.false_negatives, 1)

    @property
    def f1(self) -> float:
        error_count = self.false_positives + self.false_negatives
        return 2 * self.true_positives / max(2 * self.true_positives + error_count, 1)


def count_matches(
    detections: LabelsByFrame, labels: LabelsByFrame, *, min_iou: float | None = None, skip: int = 0
) -> MatchCounts:
    """Score one clip, by centre-in-box unless `min_iou` is given, without its first `skip` frames.

    A label with a score of 0 is ignored: it is no false negative, and a box on it is no error.
    """
    counts = MatchCounts()
    for frame in detections.keys() | labels.keys():
        if frame <= skip:
            continue
        boxes = [detection.box for detection in detections.get(frame, ())]
        expected = [label.box for label in labels.get(frame, ()) if label.score != 0]
        ignored = [label.box for label in labels.get(frame, ()) if label.score == 0]
        matched = {index for index, _ in match_boxes(boxes, expected, min_iou)}
        unmatched = [box for index, box in enumerate(boxes) if index not in matched]
        false_positives = len(unmatched) - len(match_boxes(unmatched, ignored, min_iou))
        counts += MatchCounts(len(matched), false_positives, len(expected) - len(matched))
    return counts


def count_matches_by_iou(
    clips: Sequence[tuple[LabelsByFrame, LabelsByFrame]], skip: int = 0
) -> list[MatchCounts]:
    """Return the counts over all (detections, labels) clips at each of `IOU_STEPS`."""
    return [
        sum((count_matches(*clip, min_iou=step, skip=skip) for clip in clips), MatchCounts())
        for step in IOU_STEPS
    ]
