"""Finding labelled imagery: MOTChallenge rows, YOLO text files and directories of crops."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from uav_detect.detection import Box, Label
from uav_detect.errors import UavDetectError
from uav_detect.io.csv_table import read_rows
from uav_detect.io.datasets.annotation_formats import read_labels, read_yolo_labels
from uav_detect.io.sources.image_directory import IMAGE_SUFFIXES, list_files, read_image
from uav_detect.io.sources.video import VideoSource

VIDEO_SUFFIXES = {
    ".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv",
}  # fmt: skip
_CROP_BORDER_FRACTION = 0.3  # of a crop's longer side, added on all sides as context
_MIN_CROP_BORDER_PX = 8


class LabelledFrame(NamedTuple):
    image: np.ndarray
    labels: list[Label]
    mask: np.ndarray | None = None
    """Non-zero on the labelled objects, where a `masks` directory stands beside the images'."""


@dataclass(frozen=True)
class LabelledSource:
    """A video or one image. `sample_frames(count)` yields at most `count`, evenly spaced."""

    path: Path
    view: str
    """Sources of one view share a background, so they belong on one side of a split."""
    sample_frames: Callable[[int], Iterator[LabelledFrame]]


def find_labelled_sources(path: Path) -> list[LabelledSource]:
    """Return everything labelled under `path`. An `index.csv` in or beside it may give views."""
    if not path.exists():
        raise UavDetectError(f"{path} does not exist")
    sources = list(_find_sources(path.resolve()))
    if not sources:
        raise UavDetectError(
            f"{path} holds nothing labelled: expected NAME.txt beside a video or an image "
            "directory, YOLO text files, or directories 'positive' and 'negative'"
        )
    for directory in (path.resolve().parent, path):
        if (directory / "index.csv").is_file():
            header, *rows = [cells for _, cells in read_rows(directory / "index.csv")] or [[]]
            records = (dict(zip(map(str.lower, header), cells, strict=False)) for cells in rows)
            views = {
                (directory / item.get("path", "")).resolve(): item.get("view") for item in records
            }
            sources = [replace(item, view=views.get(item.path) or item.view) for item in sources]
    return sources


def split_by_view(
    sources: list[LabelledSource], test_fraction: float, rng: np.random.Generator
) -> tuple[list[LabelledSource], list[LabelledSource]]:
    """Return training sources, and test sources that have about `test_fraction` of the views."""
    views = list(dict.fromkeys(source.view for source in sources))
    count = min(math.ceil(test_fraction * len(views)), len(views) - 1)
    test_views = {views[index] for index in rng.permutation(len(views))[:count]}
    training = [source for source in sources if source.view not in test_views]
    return training, [source for source in sources if source.view in test_views]


def _find_sources(path: Path) -> Iterator[LabelledSource]:
    labels_path = path.with_name(f"{path.name if path.is_dir() else path.stem}.txt")
    if path.is_dir():
        yield from _find_sources_in_directory(
            path, path.parent / "gt" / "gt.txt" if path.name == "img1" else labels_path
        )
    elif path.suffix.lower() in VIDEO_SUFFIXES and labels_path.is_file():
        yield LabelledSource(path, str(path), partial(_read_video, path, labels_path))


def _find_sources_in_directory(directory: Path, labels_path: Path) -> Iterator[LabelledSource]:
    images = list_files(directory, IMAGE_SUFFIXES)
    readers: list[Callable[[int], Iterator[LabelledFrame]]] = []
    if directory.name.lower() in ("positive", "negative"):
        readers = [
            partial(_read_crop, image, directory.name.lower() == "positive") for image in images
        ]
    elif any(_get_yolo_labels_path(image).is_file() for image in images):
        readers = [partial(_read_yolo_image, image) for image in images]
    elif images and labels_path.is_file():
        labels = read_labels(labels_path)
        if max(labels, default=0) > len(images):
            raise UavDetectError(
                f"{labels_path} labels frame {max(labels)} of {len(images)} images"
            )
        readers = [
            partial(_read_still, image, labels.get(n, [])) for n, image in enumerate(images, 1)
        ]
    for image, reader in zip(images, readers, strict=False):
        yield LabelledSource(image, str(image), reader)
    for child in sorted(directory.iterdir()):
        if not child.name.startswith(".") and child.name != "masks":
            yield from _find_sources(child)


def _read_video(path: Path, labels_path: Path, count: int) -> Iterator[LabelledFrame]:
    labels, video = read_labels(labels_path), VideoSource(path)
    step = math.ceil((video.frame_count or max(labels, default=1)) / count)
    for frame in video.read_frames():
        if (frame.number - 1) % step == step // 2:
            yield LabelledFrame(frame.image, labels.get(frame.number, []))


def _read_still(path: Path, labels: list[Label], _: int = 1) -> Iterator[LabelledFrame]:
    image, mask = read_image(path), None
    mask_path = path.parent.parent / "masks" / f"{path.stem}.png"
    if mask_path.is_file():
        mask = np.atleast_3d(read_image(mask_path)).max(axis=2)
        if mask.shape != image.shape[:2]:
            raise UavDetectError(f"the mask {mask_path} is not the size of its image")
    yield LabelledFrame(image, labels, mask)


def _read_crop(path: Path, is_positive: bool, _: int) -> Iterator[LabelledFrame]:
    image = read_image(path)
    height, width = image.shape[:2]
    border = _MIN_CROP_BORDER_PX + round(_CROP_BORDER_FRACTION * max(height, width))
    labels = [Label(1, Box(border, border, width, height))] if is_positive else []
    yield LabelledFrame(cv2.copyMakeBorder(image, *[border] * 4, cv2.BORDER_REPLICATE), labels)


def _get_yolo_labels_path(image: Path) -> Path:
    """Return the path beside the image, or the one with `labels` in place of `images`."""
    sibling_path = image.with_suffix(".txt")
    root = next((directory for directory in image.parents if directory.name == "images"), None)
    if not root or sibling_path.exists():
        return sibling_path
    return root.parent / "labels" / sibling_path.relative_to(root)


def _read_yolo_image(path: Path, _: int) -> Iterator[LabelledFrame]:
    """An image without a text file is background, as in YOLO's own tools."""
    frame, labels_path = next(_read_still(path, [])), _get_yolo_labels_path(path)
    if labels_path.is_file():
        frame.labels.extend(read_yolo_labels(labels_path, *frame.image.shape[1::-1]))
    yield frame
