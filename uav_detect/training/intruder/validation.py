"""A model's recall and false positives on images that it was not trained on."""

from collections.abc import Iterable

import numpy as np

from uav_detect.evaluation.matching import match_boxes
from uav_detect.geometry.box_overlap import compute_iou
from uav_detect.intruder.single_frame.detector import SingleFrameDetector
from uav_detect.training.intruder.annotated_images import AnnotatedImage

_MIN_IOU = 0.5


def format_validation_report(
    detector: SingleFrameDetector, images: Iterable[AnnotatedImage], has_loose_labels: bool
) -> str:
    """Return one sentence. Loose labels are matched by centre-in-box."""
    image_count = aircraft_count = true_positives = false_positives = 0
    for annotated in images:
        boxes = np.reshape([box for box, _ in detector.detect_objects(annotated.image)], (-1, 4))
        matches = match_boxes(boxes, annotated.boxes, None if has_loose_labels else _MIN_IOU)
        unmatched = np.delete(boxes, [index for index, _ in matches], axis=0)
        false_positives += int((~compute_iou(unmatched, annotated.ignored_boxes).any(axis=1)).sum())
        true_positives += len(matches)
        aircraft_count += len(annotated.aircraft)
        image_count += 1
    if not image_count:
        return "nothing was held out"
    criterion = "by centre-in-box" if has_loose_labels else f"at IoU {_MIN_IOU}"
    recall = "no aircraft"
    if aircraft_count:
        recall = (
            f"recall {true_positives / aircraft_count:.3f} of {aircraft_count} aircraft {criterion}"
        )
    rate = false_positives / image_count
    return f"{image_count} images held out: {recall}, {rate:.3f} false positives an image"
