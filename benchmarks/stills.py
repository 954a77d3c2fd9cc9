"""The single-frame detector on stills: recall, false positives, time, and an ablation."""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from testing.stills import (
    MIN_IOU,
    ROOT,
    SMALL_SET,
    WEATHERS,
    Still,
    StillsResult,
    evaluate_stills,
    read_preset,
    read_stills,
)
from uav_detect.detection import Box, Label
from uav_detect.evaluation.metrics import MatchCounts, count_matches
from uav_detect.intruder.single_frame.detector import SingleFrameDetector
from uav_detect.intruder.single_frame.parameters import SingleFrameParameters
from uav_detect.io.datasets.discovery import find_labelled_sources
from uav_detect.runtime.allocator import reuse_freed_memory

_MIN_REAL_LENGTH = 8  # px: shorter labels are ignored
_TIGHT_MARGIN = 4  # px by which a tight label grows for centre-in-box matching


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=SMALL_SET, help="from render stills")
    parser.add_argument("--output", type=Path, default=ROOT / "out", help="a directory for plots")
    return parser


def print_recall(stills: Sequence[Still], result: StillsResult) -> None:
    intruders = [row | {"weather": still.weather} for still in stills for row in still.intruders]

    def print_groups(title: str, key: str, groups: dict[str, Callable[[Any], bool]]) -> None:
        cells = []
        for name, is_member in groups.items():
            hits = result.best_ious[[is_member(row[key]) for row in intruders]] >= MIN_IOU
            cells.append(f"{name} {hits.mean():.2f} ({len(hits)})" if len(hits) else f"{name} -")
        print(f"{title:<12}", ", ".join(cells))

    def create_ranges(*limits: int) -> dict[str, Callable[[Any], bool]]:
        pairs = pairwise(limits)
        return {f"{a}-{b - 1}": lambda value, a=a, b=b: a <= value < b for a, b in pairs}

    print(
        f"{len(stills)} images, {len(intruders)} intruders: recall {result.recall:.3f} at IoU "
        f"{MIN_IOU}, {result.false_positives_per_image:.3f} false positives an image"
    )
    print_groups("weather", "weather", {name: name.__eq__ for name in WEATHERS})
    backgrounds = ("sky", "cloud", "sea", "land")
    print_groups("background", "background", {name: name.__eq__ for name in backgrounds})
    print_groups("size, px", "size", create_ranges(16, 24, 48, 100, 301))
    print_groups("contrast", "contrast", create_ranges(15, 25, 40, 256))
    by_iou = (f"{t} {(result.best_ious >= t).mean():.2f}" for t in (0.3, 0.5, 0.6, 0.7, 0.8, 0.9))
    print(f"{'IoU':<12}", ", ".join(by_iou))


def print_ablation(stills: Sequence[Still], default: SingleFrameDetector) -> None:
    def override_parameters(**values: Any) -> Callable[[Still], SingleFrameDetector]:
        return lambda _: SingleFrameDetector(
            default.parameters.replace_values(values), default.model
        )

    svm = default.model.classifier
    constant_svm = replace(svm, weights=0 * svm.weights, bias=0.5)  # an aircraft's usual margin
    without_svm = replace(default.model, classifier=constant_svm)
    variants = {
        "default": override_parameters(),
        "gradients for the forest": override_parameters(edges="gradient"),
        "windows everywhere": override_parameters(windows="everywhere"),
        "no network": override_parameters(refine=False),
        "no SVM": lambda _: SingleFrameDetector(default.parameters, without_svm),
        "the paper's presets": lambda s: SingleFrameDetector(read_preset(s.weather), default.model),
    }
    print(f"\n{len(stills):>3} images                 recall  IoU 0.7  false positives  median ms")
    for name, get_detector in variants.items():
        result = evaluate_stills(get_detector, stills)
        print(
            f"{name:<26} {result.recall:6.3f} {(result.best_ious >= 0.7).mean():8.3f} "
            f"{result.false_positives_per_image:16.3f} {np.median(result.times_ms):10.1f}"
        )


def print_speed(stills: Sequence[Still], detector: SingleFrameDetector) -> None:
    print("\nsize        median ms  99th percentile")
    for width, height in ((320, 256), (640, 480), (1280, 720), (1920, 1080), (3840, 2160)):
        times_ms = []
        for still in stills[:: max(len(stills) // 24, 1)]:
            # Tiled or cropped, so that aircraft and clutter keep their size.
            image = np.tile(still.read_image(), (3, 3, 1))[-height:, :width].copy()
            start = time.thread_time()
            detector.detect_objects(image)
            times_ms.append(1000 * (time.thread_time() - start))
        median, p99 = np.percentile(times_ms, (50, 99))
        print(f"{width:>4}x{height:<5} {median:10.1f} {p99:16.1f}")


def print_real_sets(directory: Path, detector: SingleFrameDetector) -> None:
    print("\nreal stills        images  targets  precision  recall     F1  F1 at IoU 0.5  FP/image")
    for path in sorted(directory.iterdir()):
        margin = 0 if path.name.startswith("halmstad") else _TIGHT_MARGIN  # loose labels
        counts, iou_counts, sources = MatchCounts(), MatchCounts(), find_labelled_sources(path)
        for image, labels, _ in (frame for source in sources for frame in source.sample_frames(1)):
            detections = {1: [Label(0, box) for box, _ in detector.detect_objects(image)]}
            counts += count_matches(detections, {1: [_grow_label(x, margin) for x in labels]})
            exact_labels = {1: [_grow_label(label, 0) for label in labels]}
            iou_counts += count_matches(detections, exact_labels, min_iou=MIN_IOU)
        print(
            f"{path.name:<18} {len(sources):6} {counts.true_positives + counts.false_negatives:8} "
            f"{counts.precision:10.3f} {counts.recall:7.3f} {counts.f1:6.3f} "
            f"{iou_counts.f1:14.3f} {counts.false_positives / len(sources):9.3f}"
        )


def _grow_label(label: Label, margin: float) -> Label:
    is_target = label.label != "bird" and max(label.box[2:]) >= _MIN_REAL_LENGTH
    box = Box(*np.add(label.box, margin * np.array([-1, -1, 2, 2])))
    return replace(label, box=box, score=float(is_target))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--model", default="", help="a model file in place of the shipped one")
    parser.add_argument("--real", type=Path, help="the directory `test` of tools.prepare_stills")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    reuse_freed_memory()
    stills = read_stills(arguments.data)
    detector = SingleFrameDetector(SingleFrameParameters(model=arguments.model))
    with threadpool_limits(1):
        print_recall(stills, evaluate_stills(lambda _: detector, stills))
        if arguments.real:
            print_real_sets(arguments.real, detector)
        print_speed(stills, detector)
        print_ablation(stills, detector)


if __name__ == "__main__":
    main()
