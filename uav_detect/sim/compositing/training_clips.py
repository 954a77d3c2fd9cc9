"""Short training clips: a random part of a real video or still, with composited objects."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from uav_detect.detection import Box, Label
from uav_detect.io.datasets.annotation_formats import read_labels
from uav_detect.sim.compositing.background import Background
from uav_detect.sim.compositing.camera_effects import apply_camera_effects
from uav_detect.sim.compositing.camera_motion import sample_camera_motion, transform_view
from uav_detect.sim.compositing.population import Cutouts, follow_targets, populate_scene
from uav_detect.sim.compositing.scene import MIN_STILL_SIZE_PX, CompositedLabel, composite_frames
from uav_detect.sim.compositing.trajectories import sample_log_uniform

LabelledFrame = tuple[np.ndarray, float, Sequence[Label]]  # image, stamp and labels

_VIDEO_DURATION_S, _STILL_DURATION_S = 3.6, 1.8
_GROUND_FRAME_RATES_HZ = (6, 10, 10, 15, 15, 30)
_ONBOARD_FRAME_RATE_HZ = 10  # the detector analyses no more
_USUAL_SIDE_PX, _LARGE_SIDE_PX, _LARGE_PROBABILITY = 720, 1280, 0.12
_MIN_SIDE_PX = 320


def load_video_background(
    path: Path, is_onboard: bool, rng: np.random.Generator, water_box: Box | None = None
) -> Background:
    """Return a few seconds from a random time, at a random rate, scale and position.

    `water_box` is a region that shows water, in fractions of the video's width and height.
    """
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    fps, frame_count = capture.get(cv2.CAP_PROP_FPS), int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    rate = _ONBOARD_FRAME_RATE_HZ if is_onboard else rng.choice(_GROUND_FRAME_RATES_HZ)
    stride, length = max(math.ceil(0.9 * fps / rate), 1), round(_VIDEO_DURATION_S * fps)
    start = int(rng.integers(max(frame_count - length, 1)))
    capture.set(cv2.CAP_PROP_POS_FRAMES, start)
    size = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
    window, labels, frames = _Window(size, rng), read_ranged_labels(path), []
    for index in range(length):
        if capture.grab() and index % stride == 0:
            frames.append(
                window.crop_frame(capture.retrieve()[1], labels.get(start + index + 1, []))
            )
    images, frame_labels = zip(*frames, strict=True)
    background = Background(
        images, np.arange(len(frames)) * stride / fps, frame_labels, rng.uniform(40, 90)
    )
    if water_box is None:
        return background
    water_box = window.transform_box(Box(*np.multiply(water_box, np.tile(size, 2))))
    return replace(background, water_box=water_box)


def create_still_background(
    image: np.ndarray,
    labels: Sequence[Label],
    is_onboard: bool,
    rng: np.random.Generator,
    duration: float = _STILL_DURATION_S,
) -> Background:
    """Return a clip of `duration` seconds in which nothing moves."""
    image = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    image, labels = _Window(image.shape[1::-1], rng).crop_frame(image, labels)
    stamps = np.arange(0, duration, 1 / (_ONBOARD_FRAME_RATE_HZ if is_onboard else 15))
    return Background([image] * len(stamps), stamps, [labels] * len(stamps), is_fixed=True)


def synthesize_clip(
    background: Background, is_onboard: bool, cutouts: Cutouts, rng: np.random.Generator
) -> list[LabelledFrame]:
    """Return the background with random objects in it, as a random camera would record it."""
    objects = populate_scene(background, is_onboard, cutouts, rng)
    stamps, size = background.stamps, background.images[0].shape[1::-1]
    motion = sample_camera_motion(size, stamps, is_onboard, rng)
    if motion.pan is not None:
        objects = follow_targets(objects, motion.pan, stamps, rng)
    frames = composite_frames(background, objects, sample_log_uniform(rng, 0.0005, 0.012))
    pairs = zip(frames, motion.transforms, strict=True)
    views = apply_camera_effects(
        [transform_view(*pair, motion.size) for pair in pairs], stamps, rng
    )
    return [(image, stamp, labels) for (image, labels), stamp in zip(views, stamps, strict=True)]


@lru_cache(maxsize=64)
def read_ranged_labels(video: Path) -> dict[int, list[Label]]:
    """Return a video's labels, if it has any. A rendered flight's geometry adds their ranges."""
    rows, geometry = video.with_suffix(".txt"), video.with_suffix(".json")
    labels = read_labels(rows) if rows.is_file() else {}
    for frame in json.loads(geometry.read_text())["frames"] if geometry.is_file() else []:
        ranges = {intruder["id"]: intruder["range"] for intruder in frame["intruders"]}
        over_land = {
            intruder["id"] for intruder in frame["intruders"] if intruder.get("below_horizon")
        }
        labels[frame["frame"]] = [
            CompositedLabel(
                label.id,
                label.box,
                label.label,
                float(label.id not in over_land or max(label.box[2:]) >= MIN_STILL_SIZE_PX),
                ranges[label.id],
            )
            for label in labels.get(frame["frame"], [])
        ]
    return labels


class _Window:
    """A random scale, crop and colour mix, which are the same for every frame of a clip."""

    def __init__(self, size: Sequence[float], rng: np.random.Generator) -> None:
        limit = _LARGE_SIDE_PX if rng.random() < _LARGE_PROBABILITY else _USUAL_SIDE_PX
        low = min(max(0.6 * limit, _MIN_SIDE_PX) / max(size), 0.9)
        scale = sample_log_uniform(rng, low, 1.5 if max(size) < limit else 1.0)
        self._scale = 1.0 if rng.random() < 0.3 else scale
        self._size = (
            np.minimum(np.multiply(size, self._scale), (limit, 0.75 * limit)).astype(int) // 2 * 2
        )
        self._extent = np.minimum(self._size / self._scale, size).astype(int)
        self._origin = (rng.random(2) * (size - self._extent)).astype(int)
        # Another mix of the colours gives the same scene other contrasts.
        mixing = np.eye(3)[rng.permutation(3) if rng.random() < 0.4 else [0, 1, 2]] * rng.uniform(
            0.85, 1.5
        )
        self._colour_transform = np.column_stack(
            [mixing, (1 - mixing.sum(axis=1)) * rng.uniform(30, 160)]
        )

    def crop_frame(
        self, image: np.ndarray, labels: Sequence[Label]
    ) -> tuple[np.ndarray, list[Label]]:
        (left, top), (width, height) = self._origin, self._extent
        method = cv2.INTER_AREA if self._scale < 1 else cv2.INTER_CUBIC
        image = cv2.resize(
            image[top : top + height, left : left + width],
            self._size.tolist(),
            interpolation=method,
        )
        image = cv2.transform(image, self._colour_transform)
        return image, [replace(label, box=self.transform_box(label.box)) for label in labels]

    def transform_box(self, box: Box) -> Box:
        scales = np.tile(self._size / self._extent, 2)
        return Box(*(np.subtract(box, (*self._origin, 0, 0)) * scales).tolist())
