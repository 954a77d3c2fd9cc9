"""The Halmstad clips from fixed cameras, and which of their views are held out."""

import csv
import sys
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from uav_detect.imaging.validation import convert_to_grey
from uav_detect.io.datasets.annotation_formats import read_labels
from uav_detect.io.sources.video import VideoSource

DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data" / "halmstad"
BANDS = ("infrared", "visible")
FPS, SKIPPED_FRAME_COUNT = 30, 20


@dataclass(frozen=True)
class Clip:
    path: Path
    band: str
    kind: str
    view: str

    def read_images(self, count=None):
        return [
            convert_to_grey(frame.image)
            for frame in islice(VideoSource(self.path).read_frames(), count)
        ]

    def read_labels(self):
        return read_labels(self.path.with_suffix(".txt"))


@cache
def list_clips():
    return [
        Clip(DIRECTORY / row["path"], row["path"].split("/")[1], row["class"], row["view"])
        for row in csv.DictReader((DIRECTORY / "index.csv").read_text().splitlines())
        if row["path"].startswith("fixed/")
    ]


def list_held_out_clips():
    """Return the clips of every third view of each band and class. The verifier saw some."""
    groups = {(clip.band, clip.kind) for clip in list_clips()}
    views = (
        sorted({c.view for c in list_clips() if (c.band, c.kind) == group}) for group in groups
    )
    held_out_views = {view for group in views for view in group[1::3]}
    return [clip for clip in list_clips() if clip.view in held_out_views]


def subsample_clips(clips, max_per_view):
    """Return at most `max_per_view` clips of each view and class, evenly spaced."""
    groups = {}
    for clip in clips:
        groups.setdefault((clip.view, clip.kind), []).append(clip)
    return [
        group[index * len(group) // min(max_per_view, len(group))]
        for group in groups.values()
        for index in range(min(max_per_view, len(group)))
    ]


def run_detector(detector, images):
    return {n: detector.detect(image, (n - 1) / FPS) for n, image in enumerate(images, 1)}


def exit_if_missing():
    if not DIRECTORY.is_dir():
        print("Skipped: this needs the clips in ../shared/data/halmstad")
        sys.exit()
