"""Scoring threats and times to collision on flights with exact geometry."""

import csv
import json
from dataclasses import dataclass, field

import cv2
import numpy as np

from uav_detect import Box, IntruderDetector, IntruderParameters
from uav_detect.detection import Label
from uav_detect.evaluation.track_metrics import score_tracks
from uav_detect.io.datasets.annotation_formats import read_labels
from uav_detect.io.sources.video import VideoSource

WARNING_TIME_S, TIMING_TIME_S = 5.0, 6.0  # before the closest approach
MIN_SIZE_PX = 8  # of an intruder that should be reported

_MARGIN_PX = 4


def add_noise(image, number):
    noise = np.random.default_rng(number).normal(0, 8, image.shape[:2])[..., None]
    return (image + noise).clip(0, 255).astype(np.uint8)


def draw_overlay(image, number):
    """Draw a reticle, a ladder and running numbers, as an on-screen display does."""
    image, (height, width) = image.copy(), image.shape[:2]
    cv2.drawMarker(image, (width // 2, height // 2), (255, 255, 255), cv2.MARKER_CROSS, 40, 2)
    for row in range(2, 8):
        for x, text in ((60, f"{row * 10 + number // 7}"), (width - 140, f"{number * 3 % 997}m")):
            cv2.putText(image, text, (x, row * height // 9), 0, 0.8, (255, 255, 255), 2)
    return image


DEGRADATIONS = {
    "none": lambda image, _: image,
    "noise": add_noise,
    "360p": lambda image, _: cv2.resize(image, None, None, *[360 / len(image)] * 2, cv2.INTER_AREA),
    "blur": lambda image, _: cv2.blur(image, (7, 7)),
    "overlay": draw_overlay,
}


@dataclass
class IntruderResult:
    """One value for each frame in which the quantity counts."""

    is_collision: bool
    is_reported: list[bool] = field(default_factory=list)
    is_flagged: list[bool] = field(default_factory=list)
    time_errors: list[float] = field(default_factory=list)
    """Relative, and infinite where there is no estimate."""
    was_threat: bool = False


def read_geometry(video):
    """Return the field of view and, by intruder id, whether it collides and its closest time."""
    if video.with_suffix(".json").exists():
        flight = json.loads(video.with_suffix(".json").read_text())
        return flight["hfov"], {
            n["id"]: (n["encounter"] != "safe", n["closest_time"]) for n in flight["intruders"]
        }
    row = next(csv.DictReader(video.with_suffix(".csv").read_text().splitlines()), None)
    if row is None:
        return 60, {}
    stamp = (int(row["frame"]) - 1) / VideoSource(video).fps
    return 60, {1: (True, stamp + float(row["time_to_closest_approach_s"]))}


def score_flight(video, degradation="none"):
    """Return each intruder's result, and the numbers of false tracks and of false threats."""
    hfov, geometry = read_geometry(video)
    detector, detections, stamps = IntruderDetector(IntruderParameters(hfov=hfov)), {}, {}
    for frame in VideoSource(video).read_frames():
        image = DEGRADATIONS[degradation](frame.image, frame.number)
        detections[frame.number], stamps[frame.number] = (
            detector.detect(image, frame.stamp),
            frame.stamp,
        )
    scale = len(image) / len(frame.image)
    labels = {
        number: [Label(label.id, Box(*np.multiply(label.box, scale))) for label in row]
        for number, row in read_labels(video.with_suffix(".txt")).items()
    }
    score = score_tracks(detections, labels, margin=_MARGIN_PX)
    matches = {(number, label.id): intruder for number, label, intruder in score.matches}
    results = {identity: IntruderResult(pair[0]) for identity, pair in geometry.items()}
    for number, label in ((number, label) for number, row in labels.items() for label in row):
        intruder, result = matches.get((number, label.id)), results[label.id]
        is_threat, remaining = (
            bool(intruder and intruder.threat),
            geometry[label.id][1] - stamps[number],
        )
        result.was_threat |= is_threat
        if max(label.box[2:]) >= MIN_SIZE_PX * scale:
            result.is_reported.append(intruder is not None)
        if result.is_collision and 0 < remaining <= WARNING_TIME_S:
            result.is_flagged.append(is_threat)
        if result.is_collision and 0 < remaining <= TIMING_TIME_S:
            estimate = intruder and intruder.time_to_collision
            result.time_errors.append(np.inf if estimate is None else abs(estimate / remaining - 1))
    threat_ids = {intruder.id for row in detections.values() for intruder in row if intruder.threat}
    return (
        list(results.values()),
        len(score.false_tracks),
        len(threat_ids & score.false_tracks.keys()),
    )
