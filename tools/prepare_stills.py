"""Convert the public data sets of the model card into input for `uav-detect train intruder`.

Each source becomes `train/NAME/` and, where whole scenes are held out, `test/NAME/`: a directory of
images with MOTChallenge rows. Sources that are already there are skipped.
"""

import argparse
import csv
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from uav_detect.detection import Box, Label
from uav_detect.io.datasets.discovery import LabelledFrame, find_labelled_sources
from uav_detect.io.sources.video import VideoSource

Frames = Iterator[LabelledFrame]

# File name prefixes of the sources that no shipped model trains on. The first group is scored.
TEST_BACKGROUNDS = (
    "amusement",
    "boofcv",
    "dunes",
    "liberty",
    "ljubljana",
    "london",
    "opendatacam",
    "quadcopter",
    "reunion",
    "sheboygan",
    "sky360",
    "snow_forest",
    "starlings",
    "storm",
    "wheat",
)
HELD_OUT_BACKGROUNDS = (
    *TEST_BACKGROUNDS,
    "fpv",
    "iowa",
    "kwiver",
    "misty_river",
    "mumbai",
    "night_lights",
    "oak_park",
    "paraglider_alps",
    "sea_sunset",
    "snow_traffic",
    "thun",
    "toronto",
    "zion",
)
HELD_OUT_TURRET_CLIPS = ("35", "36", "37", "45")
HELD_OUT_THERMAL_RANGES = (("", 480, 750), ("", 1780, 1850), ("c", 400, 600))
# In uav-detect-1, image n of `valid` shows the scene of image 2n of `train`. A scene has about 15.
_SCENE_PERIOD, _HELD_OUT_START, _HELD_OUT_END, _GUARD = 520, 140, 184, 12

_WINDOW_SIDE = 384  # px kept around a small target, since neighbouring images share the rest
_WINDOW_SIDES = {
    "train/uav_detect_degraded": 256,
    "train/backgrounds": 0,
    "train/maritime": 0,
    "train/flights": 0,
}
_MAX_IMAGE_LENGTH = 1280  # px
_IMPULSE_DETAIL_RATIO = 5
_RINGING_SIGMA = 14  # grey levels of JPEG ringing around the impulses
_IMPULSE_CONTRAST = 14  # grey levels
_TRAIN_JPEG_QUALITY = 80


def read_yolo_image(path: Path, bird_class: str = "") -> LabelledFrame:
    """Read an image and its YOLO boxes or polygons. Polygons give a mask."""
    image = cv2.imread(str(path))
    size, labels, mask = image.shape[1::-1], [], None
    for line in (path.parents[1] / "labels" / f"{path.stem}.txt").read_text().splitlines():
        class_index, *values = line.split()
        points = np.array(values, float).reshape(-1, 2) * size
        if len(points) == 2:
            box = Box(*(points[0] - points[1] / 2), *points[1])
        else:
            box = Box(*points.min(axis=0), *np.ptp(points, axis=0))
            mask = np.zeros(image.shape[:2], np.uint8) if mask is None else mask
            cv2.fillPoly(mask, [points.astype(np.int32)], 255)
        labels.append(Label(1, box, "bird" if class_index == bird_class else "aircraft"))
    return LabelledFrame(image, labels, mask)


def crop_around_targets(frame: LabelledFrame, side: int, rng: np.random.Generator) -> LabelledFrame:
    """Return a random window that holds every label, aligned to the JPEG blocks."""
    size = np.array(frame.image.shape[1::-1])
    boxes = np.array([label.box for label in frame.labels]).reshape(-1, 4)
    margin = 16 + boxes[:, 2:].max(initial=0) * 0.75
    lowest = ((boxes[:, :2] + boxes[:, 2:]).max(axis=0, initial=0) + margin - side).clip(0)
    highest = (boxes[:, :2].min(axis=0, initial=size.max()) - margin).clip(0)
    if size.min() <= side:
        return frame
    if (lowest > highest).any():
        return crop_around_targets(frame, side + 64, rng)
    origin = np.minimum(rng.uniform(lowest, highest), size - side)
    left, top = (origin // 16 * 16).astype(int)
    window = np.s_[top : top + side, left : left + side]
    labels = [Label(1, Box(*np.subtract(x.box, (left, top, 0, 0))), x.label) for x in frame.labels]
    mask = None if frame.mask is None else frame.mask[window]
    return LabelledFrame(frame.image[window], labels, mask)


def restore_degraded_copies(paths: list[Path]) -> LabelledFrame:
    """Return the sharpest of an image's blurred copies, without its salt-and-pepper noise."""
    frames = [read_yolo_image(path) for path in paths]
    greys = [cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY) for frame in frames]
    medians = [cv2.medianBlur(grey, 3) for grey in greys]
    sharpness = [cv2.norm(cv2.Laplacian(m, cv2.CV_16S, ksize=3), cv2.NORM_L2) for m in medians]
    best = int(np.argmax(sharpness))
    # An impulse stands out from its neighbours, by more than the other copies' detail explains.
    details = [cv2.absdiff(grey, median) for grey, median in zip(greys, medians, strict=True)]
    first, second = (detail for index, detail in enumerate(details) if index != best)
    local_detail = cv2.blur(cv2.min(first, second), (3, 3)).astype(np.float32)
    is_impulse = details[best] > _IMPULSE_CONTRAST + _IMPULSE_DETAIL_RATIO * local_detail
    image = frames[best].image
    image[is_impulse] = cv2.medianBlur(image, 3)[is_impulse]
    return frames[best]._replace(image=cv2.bilateralFilter(image, 5, _RINGING_SIGMA, 2))


def read_uav_detect(root: Path, split: str, is_test: bool) -> Frames:
    paths, guard = sorted((root / split / "images").iterdir()), 0 if is_test else _GUARD
    for name, group in groupby(paths, lambda path: re.sub(r"_(jpg|png)\..*", "", path.name)):
        number = int(name) / (2 if split == "train" else 1) if name.isdigit() else 0
        if (_HELD_OUT_START - guard <= number % _SCENE_PERIOD < _HELD_OUT_END + guard) != is_test:
            continue
        if split == "train":
            yield restore_degraded_copies(list(group))
        else:
            yield from map(read_yolo_image, group)


def read_thermal_uav2uav(root: Path, is_test: bool) -> Frames:
    for path in sorted(root.glob("*/images/*.png"), key=lambda path: path.name):
        series = path.stem.rstrip("0123456789")
        number = int(path.stem[len(series) :])
        if any(series == s and a <= number <= b for s, a, b in HELD_OUT_THERMAL_RANGES) == is_test:
            frame = read_yolo_image(path)
            # Outside series c, many images without a label show a drone.
            if (frame.labels or series == "c") and number % 3 != 0:
                yield frame._replace(image=cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY))


def read_aerial_threat(root: Path) -> Frames:
    for index, path in enumerate(sorted(root.glob("*/*/images/*"), key=lambda path: path.name)):
        step = {"video18": 20, "video16": 6}.get(path.name[:7], 3)  # near-duplicates
        if index % step == 0 and not re.match("V_|IR_", path.name):  # Halmstad's file names
            yield read_yolo_image(path, bird_class="0")


def read_natsec(root: Path) -> Frames:
    for index, path in enumerate(sorted(root.glob("*/valid/images/*"))):
        frame = read_yolo_image(path)
        if index % (20 if frame.mask is None else 3) == 0:
            yield frame


def read_hit_uav(root: Path) -> Frames:
    for path in sorted(root.glob("normal_json/train/*.jpg"))[::5]:
        yield LabelledFrame(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), [])


def read_maritime_stills(root: Path) -> Frames:
    for name, step in (("aerial_maritime", 8), ("seadronessee", 3)):
        for path in sorted((root / name).glob("*.jpg"))[::step]:
            yield LabelledFrame(limit_image_size(cv2.imread(str(path))), [])


def limit_image_size(image: np.ndarray) -> np.ndarray:
    scale = min(_MAX_IMAGE_LENGTH / max(image.shape), 1)
    return cv2.resize(image, None, None, scale, scale, cv2.INTER_AREA)


def read_rendered_flights(root: Path) -> Frames:
    for source in find_labelled_sources(root):
        yield from source.sample_frames(6)


def read_turret_clips(root: Path, is_test: bool) -> Frames:
    for source in find_labelled_sources(root):
        if (source.path.stem in HELD_OUT_TURRET_CLIPS) == is_test:
            yield from source.sample_frames(40 if is_test else 75)


def read_halmstad(root: Path, band: str, is_test: bool) -> Frames:
    for source in find_labelled_sources(root):
        is_held_out = int(source.view.lstrip("IRV")) % 3 == 0
        if is_held_out == is_test and band in ("", source.path.parent.name):
            yield from source.sample_frames(3 if "DRONE" in source.path.name else 6)


def read_backgrounds(roots: list[Path], is_test: bool) -> Frames:
    for root in roots:
        for row in csv.DictReader((root / "index.csv").read_text("utf-8").splitlines()):
            path = root / row["file"]
            is_empty = row["has_flying_objects"].startswith("no")
            if is_test and not path.name.startswith(TEST_BACKGROUNDS):
                continue
            if is_empty and path.name.startswith(HELD_OUT_BACKGROUNDS) == is_test:
                video = VideoSource(path)
                step = max(video.frame_count // 4, 1)
                for frame in video.read_frames():
                    if frame.number % step == step // 2:
                        yield LabelledFrame(limit_image_size(frame.image), [])


def write_frames(directory: Path, frames: Iterable[LabelledFrame], is_test: bool) -> None:
    (directory / "images").mkdir(parents=True, exist_ok=True)
    rows = []
    for number, (image, labels, mask) in enumerate(tqdm(frames, directory.name, disable=None), 1):
        name = f"{number:06}.png" if is_test else f"{number:06}.jpg"
        options = () if is_test else (cv2.IMWRITE_JPEG_QUALITY, _TRAIN_JPEG_QUALITY)
        cv2.imwrite(str(directory / "images" / name), image, options)
        if mask is not None:
            (directory / "masks").mkdir(exist_ok=True)
            cv2.imwrite(str(directory / "masks" / f"{number:06}.png"), mask)
        for label in labels:
            box = ",".join(f"{value:.2f}" for value in label.box)
            rows.append(f"{number},1,{box},1,{label.label},1\n")
    (directory / "images.txt").write_text("".join(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path, help="the directory of the downloaded stills")
    parser.add_argument("clips", type=Path, help="the directory of the video data sets")
    parser.add_argument("flights", type=Path, help="the output of `uav-detect render encounters`")
    parser.add_argument("output", type=Path)
    parser.add_argument("--backgrounds", type=Path, nargs="*", default=[], help="more clips")
    arguments = parser.parse_args()
    downloads, clips = arguments.downloads, arguments.clips
    backgrounds = [clips / "backgrounds", *arguments.backgrounds]
    uav_detect = partial(read_uav_detect, downloads / "swarm")
    thermal = partial(read_thermal_uav2uav, downloads / "thermal_uav2uav")
    readers: dict[str, Callable[[], Frames]] = {
        "test/uav_detect": partial(uav_detect, "valid", True),
        "test/thermal_uav2uav": partial(thermal, True),
        "test/pan_tilt": partial(read_turret_clips, clips / "pan_tilt", True),
        "test/halmstad_infrared": partial(read_halmstad, clips / "halmstad", "infrared", True),
        "test/halmstad_visible": partial(read_halmstad, clips / "halmstad", "visible", True),
        "test/backgrounds": partial(read_backgrounds, backgrounds, True),
        "train/uav_detect": partial(uav_detect, "valid", False),
        "train/uav_detect_degraded": partial(uav_detect, "train", False),
        "train/thermal_uav2uav": partial(thermal, False),
        "train/aerial_threat": partial(read_aerial_threat, downloads / "aerial_threat"),
        "train/natsec": partial(read_natsec, downloads / "natsec"),
        "train/hit_uav": partial(read_hit_uav, downloads / "hit_uav"),
        "train/maritime": partial(read_maritime_stills, downloads),
        "train/flights": partial(read_rendered_flights, arguments.flights),
        "train/pan_tilt": partial(read_turret_clips, clips / "pan_tilt", False),
        "train/halmstad": partial(read_halmstad, clips / "halmstad", "", False),
        "train/backgrounds": partial(read_backgrounds, backgrounds, False),
    }
    for name, read_frames in readers.items():
        if not (arguments.output / name / "images.txt").exists():
            frames, is_test, rng = read_frames(), name.startswith("test"), np.random.default_rng(0)
            if not is_test and (side := _WINDOW_SIDES.get(name, _WINDOW_SIDE)):
                frames = (crop_around_targets(frame, side, rng) for frame in frames)
            write_frames(arguments.output / name, frames, is_test)


if __name__ == "__main__":
    main()
