"""The ground paper's comparison, repeated: python -m benchmarks.ground_paper [--all]."""

import csv
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import click
import numpy as np

from benchmarks.baselines.decolor import detect_with_decolor
from benchmarks.baselines.grasta import detect_with_grasta
from benchmarks.baselines.mog2 import detect_with_mog2
from uav_detect import Box, GroundDetector, GroundParameters
from uav_detect.detection import Label
from uav_detect.evaluation.metrics import (
    IOU_STEPS,
    LabelsByFrame,
    MatchCounts,
    count_matches,
    count_matches_by_iou,
)
from uav_detect.evaluation.plots import plot_against_iou
from uav_detect.imaging.validation import convert_to_grey
from uav_detect.io.datasets.annotation_formats import read_labels
from uav_detect.io.sources.video import VideoSource
from uav_detect.pipelines.parameter_files import apply_values, read_parameters
from uav_detect.sim.synthetic.sky_scene import Flyer, SkyScene

ROOT = Path(__file__).resolve().parents[1]
HALMSTAD_DIRECTORY = ROOT.parent / "shared" / "data" / "halmstad"
RENDERED_CLIP = ROOT / "uav_detect" / "clips" / "ground.mp4"
TRAINING_FRAME_COUNT, FPS = 20, 30
REPORTED_IOUS = (0.1, 0.3, 0.5, 0.7)

Clip = tuple[list[np.ndarray], LabelsByFrame]
Method = Callable[[Sequence[np.ndarray]], list[list[Box]]]


def detect_with_preset(preset: str | None, frames: Sequence[np.ndarray]) -> list[list[Box]]:
    values = read_parameters(preset, "ground_detector_node") if preset else {}
    detector = GroundDetector(apply_values(GroundParameters(), values))
    results_by_frame = (detector.detect(frame, index / FPS) for index, frame in enumerate(frames))
    return [[detection.box for detection in detections] for detections in results_by_frame]


def read_clip(path: Path, frame_count: int | None) -> Clip:
    images = [
        convert_to_grey(frame.image)
        for frame in islice(VideoSource(path).read_frames(), frame_count)
    ]
    labels = read_labels(path.with_suffix(".txt"))
    return images, {number: boxes for number, boxes in labels.items() if number <= len(images)}


def read_halmstad_clips(band: str, clip_count: int, frame_count: int) -> Iterator[Clip]:
    """Yield the first clip of each of `clip_count` evenly spaced views."""
    views: dict[str, str] = {}
    for row in csv.DictReader((HALMSTAD_DIRECTORY / "index.csv").read_text().splitlines()):
        if row["path"].startswith(f"fixed/{band}"):
            views.setdefault(row["view"], row["path"])
    paths = list(views.values())
    for index in range(clip_count):
        yield read_clip(
            HALMSTAD_DIRECTORY / paths[int((index + 0.5) * len(paths) / clip_count)], frame_count
        )


def generate_clips(clip_count: int, frame_count: int, is_dim: bool) -> Iterator[Clip]:
    """As in the paper: 640x480, and one drone, which appears after the training frames."""
    for seed in range(clip_count):
        rng = np.random.default_rng(seed)
        drone = Flyer(
            "drone",
            start=(rng.uniform(100, 200), rng.uniform(100, 260)),
            velocity=(rng.uniform(30, 90), rng.uniform(-15, 15)),
            length=rng.uniform(8, 14) if is_dim else rng.uniform(16, 36),
            level=235 if is_dim else 50,
            start_time=TRAINING_FRAME_COUNT / FPS,
            sway=10,
        )
        # Every other scene has trees in the wind.
        scene = SkyScene(
            640, 480, seed=seed, flyers=[drone], wind=seed % 2, noise=3 if is_dim else 1.5
        )
        images, _, labels = zip(*scene.render_frames(frame_count), strict=True)
        yield list(images), dict(enumerate(labels, 1))


def compare_methods(title: str, preset: str, clips: Iterable[Clip], plot_path: Path) -> None:
    methods: dict[str, Method] = {
        "default": partial(detect_with_preset, None),
        preset: partial(detect_with_preset, preset),
        "MOG2": detect_with_mog2,
        "GRASTA": detect_with_grasta,
        "DECOLOR": detect_with_decolor,
    }
    results: dict[str, list[tuple[LabelsByFrame, LabelsByFrame]]] = {name: [] for name in methods}
    cpu_times: dict[str, list[float]] = {name: [] for name in methods}
    for frames, labels in clips:
        for name, method in methods.items():
            if not results[name] and isinstance(method, partial):
                method(frames[: 2 * TRAINING_FRAME_COUNT])  # loads the kernels
            start_time = time.process_time()
            boxes = method(frames)
            cpu_times[name].append((time.process_time() - start_time) / len(frames))
            results_by_frame = {
                n: [Label(0, box) for box in frame_boxes] for n, frame_boxes in enumerate(boxes, 1)
            }
            results[name].append((results_by_frame, labels))

    curves = {
        name: count_matches_by_iou(pairs, TRAINING_FRAME_COUNT) for name, pairs in results.items()
    }
    plot_against_iou(curves, plot_path, title)
    print(f"\n{title}, {len(cpu_times['default'])} clips: recall / precision; see {plot_path}")
    print(
        f"{'':15}{'centre in box':>14}",
        *(f"{f'IoU {iou}':>12}" for iou in REPORTED_IOUS),
        "ms a frame",
    )
    for name, pairs in results.items():
        centre_counts = sum(
            (count_matches(*pair, skip=TRAINING_FRAME_COUNT) for pair in pairs), MatchCounts()
        )
        columns = [centre_counts, *(curves[name][IOU_STEPS.index(iou)] for iou in REPORTED_IOUS)]
        cells = (f"{counts.recall:5.2f} / {counts.precision:4.2f}" for counts in columns)
        print(f"{name:17}", *cells, f"{np.mean(cpu_times[name]) * 1000:9.1f}", flush=True)


@click.command()
@click.option("--all", "use_all_clips", is_flag=True, help="18 clips: about 6 minutes.")
@click.option(
    "--clips", "clip_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Compare on this directory's NAME.mp4 with NAME.txt instead.",
)  # fmt: skip
@click.option(
    "--plots",
    "plot_directory",
    type=click.Path(path_type=Path),
    default=ROOT / "out",
    help="Output directory.",
)
def main(use_all_clips: bool, clip_directory: Path | None, plot_directory: Path) -> None:
    if clip_directory:
        clips = (read_clip(path, None) for path in sorted(clip_directory.glob("*.mp4")))
        compare_methods(
            f"Clips in {clip_directory.name}",
            "paper_visible",
            clips,
            plot_directory / f"ground-{clip_directory.name}.png",
        )
        return
    frame_count = 80 if use_all_clips else 40
    for band in ("visible", "infrared"):
        preset, is_dim = f"paper_{band}", band == "infrared"
        title = "Generated, small and dim" if is_dim else "Generated, large and dark"
        scenes = generate_clips(2 if use_all_clips else 1, frame_count, is_dim)
        compare_methods(title, preset, scenes, plot_directory / f"ground-generated-{band}.png")
        if HALMSTAD_DIRECTORY.is_dir():
            clips = read_halmstad_clips(
                band, (8 if is_dim else 5) if use_all_clips else 1, frame_count
            )
            compare_methods(
                f"Halmstad, {band}", preset, clips, plot_directory / f"ground-halmstad-{band}.png"
            )
        else:
            print(f"\nThe real {band} clips are skipped: they need ../shared/data/halmstad")
    if use_all_clips:
        compare_methods(
            "FlightGear",
            "paper_visible",
            [read_clip(RENDERED_CLIP, None)],
            plot_directory / "ground-flightgear.png",
        )


if __name__ == "__main__":
    main()
