"""Samples from a user's labelled videos."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from uav_detect.errors import UavDetectError
from uav_detect.io.datasets.annotation_formats import read_labels
from uav_detect.io.datasets.discovery import VIDEO_SUFFIXES
from uav_detect.io.sources.video import VideoSource
from uav_detect.training.verifier.samples import SAMPLE_DTYPE, collect_samples

BACKGROUND_CLASS = "background"
"""Rows of this class mark a false alarm, and count as no label."""


def find_videos(path: Path) -> list[Path]:
    """Return `path` if it is a video, or else the videos under it."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    videos = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES and file.is_file()]
    if not videos:
        raise UavDetectError(f"{path} {'holds no video' if path.exists() else 'does not exist'}")
    return videos


def collect_video_samples(
    create_detector: Callable[[], Any], videos: Sequence[Path], seed: int
) -> np.ndarray:
    """Return `SAMPLE_DTYPE` records. A video without a NAME.txt shows nothing that flies."""
    paths = [video.with_suffix(".txt") for video in videos]
    all_labels = [read_labels(path) if path.is_file() else {} for path in paths]  # fail early
    parts, rng = [np.zeros(0, SAMPLE_DTYPE)], np.random.default_rng(seed)
    for video, labels in zip(
        tqdm(videos, unit="video", leave=False, disable=None), all_labels, strict=True
    ):
        targets = {
            n: [item for item in row if item.label != BACKGROUND_CLASS] for n, row in labels.items()
        }
        frames = (
            (f.image, f.stamp, targets.get(f.number, [])) for f in VideoSource(video).read_frames()
        )
        parts.append(collect_samples(create_detector(), frames, rng, is_loose=True))
    return np.concatenate(parts)
