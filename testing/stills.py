"""Rendered stills with their labels and attributes, and a detector's results on them."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from uav_detect.evaluation.matching import match_boxes
from uav_detect.geometry.box_overlap import Boxes, compute_iou
from uav_detect.intruder.single_frame.detector import SingleFrameDetector
from uav_detect.intruder.single_frame.parameters import SingleFrameParameters
from uav_detect.io.text_files import read_yaml

ROOT = Path(__file__).parents[1]
SMALL_SET = ROOT / "test" / "data" / "stills"
# The first release's model, with one contour tree and coarsely rounded weights.
FORMAT1_PATH = ROOT / "test" / "data" / "format1" / "intruder.npz"
WEATHERS = ("sunny", "dawn", "cloudy", "dusk")
MIN_IOU = 0.5


@dataclass(frozen=True)
class Still:
    path: Path
    weather: str
    intruders: list[dict[str, Any]]

    @property
    def boxes(self) -> np.ndarray:
        return np.array([intruder["box"] for intruder in self.intruders], float).reshape(-1, 4)

    def read_image(self) -> np.ndarray:
        return np.asarray(cv2.imread(str(self.path)))

    def compute_best_ious(self, boxes: Boxes) -> np.ndarray:
        """Return each intruder's best IoU with any of `boxes`."""
        return np.asarray(compute_iou(boxes, self.boxes).max(axis=0, initial=0))


@dataclass(frozen=True)
class StillsResult:
    best_ious: np.ndarray
    """Of each intruder with a detection."""
    false_positives_per_image: float
    times_ms: np.ndarray

    @property
    def recall(self) -> float:
        return float((self.best_ious >= MIN_IOU).mean())


def read_stills(directory: Path, max_count_per_weather: int | None = None) -> list[Still]:
    """Read the output of `uav-detect render stills`."""
    rows = map(json.loads, (directory / "stills.jsonl").read_text("utf-8").splitlines())
    stills = [Still(directory / row["image"], row["weather"], row["intruders"]) for row in rows]
    groups = [[still for still in stills if still.weather == name] for name in WEATHERS]
    steps = [-(-len(group) // (max_count_per_weather or len(stills))) or 1 for group in groups]
    return [still for group, step in zip(groups, steps, strict=True) for still in group[::step]]


def read_preset(weather: str) -> SingleFrameParameters:
    """Return the single-frame parameters of the paper's preset for `weather`."""
    (node,) = read_yaml(ROOT / "config" / f"paper_{weather}.yaml").values()
    names = SingleFrameParameters.get_declarations()
    return SingleFrameParameters(**{k: v for k, v in node["ros__parameters"].items() if k in names})


def evaluate_stills(
    get_detector: Callable[[Still], SingleFrameDetector], stills: Sequence[Still]
) -> StillsResult:
    get_detector(stills[0]).detect_objects(stills[0].read_image())  # loads the kernels
    best_ious, times_ms, false_positives = [], [], 0
    for still in stills:
        detector, image = get_detector(still), still.read_image()
        start = time.thread_time()
        boxes = [box for box, _ in detector.detect_objects(image)]
        times_ms.append(1000 * (time.thread_time() - start))
        best_ious.append(still.compute_best_ious(boxes))
        false_positives += len(boxes) - len(match_boxes(boxes, still.boxes, MIN_IOU))
    return StillsResult(
        np.concatenate(best_ious), false_positives / len(stills), np.array(times_ms)
    )
