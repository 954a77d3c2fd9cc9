"""The still images that the verifiers and the shape classifier learn from."""

import math
from dataclasses import replace
from functools import cache

from tqdm import tqdm

from testing.real_footage import EXTRA_DIRECTORY
from uav_detect.io.datasets.discovery import find_labelled_sources
from uav_detect.io.sources.image_directory import read_image
from uav_detect.tracking.verification.model import CLASSES

# Directories of labelled stills, with their class names unless their labels hold them.
LABELLED_STILLS = {
    "fetched/swarm/train": ("drone",),
    "fetched/thermal_uav2uav/train": ("drone",),
    "fetched/aerial_threat/drone-detection-1/train": ("bird", "drone", "airplane"),
    "fetched/classes/open_images": CLASSES,
    "fetched/classes/open_images_birds": CLASSES,
    "fetched/classes/campus_phantom": CLASSES,
    "fetched/classes/web_multirotors": CLASSES,
    "flightgear/stills": (),
}
EMPTY_STILLS = (
    "stills/aerial_maritime",
    "stills/seadronessee",
    "fetched/hit_uav/normal_json/train",
)
NEGATIVE_STILLS = tuple(
    f"fetched/empty/{name}"
    for name in (
        "animals", "facades", "palms", "power_lines", "roads", "ships", "streets", "traffic",
        "vehicles",
    )
)  # fmt: skip
"""Views from the ground without aircraft, for the networks that see one frame."""
PHOTOGRAPH_DIRECTORIES = (*LABELLED_STILLS, *NEGATIVE_STILLS)
_MAX_STILL_COUNT = 3000  # of each directory, so that no camera dominates


@cache
def list_stills(directory):
    if directory not in LABELLED_STILLS:
        return sorted((EXTRA_DIRECTORY / directory).glob("*.jpg"))
    path = EXTRA_DIRECTORY / directory
    return find_labelled_sources(path) if path.exists() else []


def read_still(directory, item):
    """Return the image and the labels of an item of `list_stills(directory)`."""
    if directory not in LABELLED_STILLS:
        return read_image(item), []
    image, labels, _ = next(item.sample_frames(1))
    names = LABELLED_STILLS[directory]
    if len(names) > 1:  # YOLO rows start with the class index
        rows = (item.path.parents[1] / "labels" / f"{item.path.stem}.txt").read_text().splitlines()
        names = [names[int(row.split()[0])] for row in rows]
    else:
        names = names * len(labels) or [label.label for label in labels]
    return image, [replace(label, label=name) for label, name in zip(labels, names, strict=True)]


def read_stills(directories):
    for directory in filter(list_stills, directories):
        items = list_stills(directory)
        for item in tqdm(items[:: math.ceil(len(items) / _MAX_STILL_COUNT)]):
            yield read_still(directory, item)


def draw_still(directory, rng):
    items = list_stills(directory)
    return read_still(directory, items[rng.integers(len(items))])
