"""Scores of a detector's tracks over one clip: boxes, false tracks and misses."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from uav_detect.detection import Box, Detection, Label
from uav_detect.evaluation.matching import match_boxes
from uav_detect.evaluation.metrics import LabelsByFrame, MatchCounts, count_matches
from uav_detect.geometry.box_overlap import is_centre_in_box

_MIN_ON_TARGET_FRACTION = 1 / 3  # of its frames, below which a track is false


@dataclass(frozen=True)
class TrackScore:
    counts: MatchCounts
    false_tracks: dict[int, list[tuple[int, Box]]]
    """The frame numbers and boxes of each track that is mostly on no label, by id."""
    misses: list[tuple[int, Box]]
    """The frame number and box of each label without a detection."""
    matches: list[tuple[int, Label, Detection]]


def score_tracks(
    detections: Mapping[int, Sequence[Detection]],
    labels: LabelsByFrame,
    *,
    margin: float = 0.0,
    skip: int = 0,
) -> TrackScore:
    """Score by centre-in-box on labels grown by `margin` px, without the first `skip` frames.

    False tracks count in the skipped frames too.
    """
    growth = np.array([-1, -1, 2, 2]) * margin
    labels = {
        frame: [replace(label, box=Box(*(label.box + growth))) for label in frame_labels]
        for frame, frame_labels in labels.items()
    }
    tracks, on_target_counts = defaultdict(list), defaultdict[int, int](int)
    misses, matches = [], []
    for frame, items in detections.items():
        expected = labels.get(frame, [])
        boxes, label_boxes = [item.box for item in items], [label.box for label in expected]
        for item, is_inside in zip(items, is_centre_in_box(boxes, label_boxes), strict=True):
            tracks[item.id].append((frame, item.box))
            on_target_counts[item.id] += bool(is_inside.any())
        matched = {column: items[row] for row, column in match_boxes(boxes, label_boxes)}
        for column, label in enumerate(expected if frame > skip else []):
            if column in matched:
                matches.append((frame, label, matched[column]))
            elif label.score != 0:
                misses.append((frame, label.box))
    false_tracks = {
        track_id: track
        for track_id, track in tracks.items()
        if on_target_counts[track_id] < _MIN_ON_TARGET_FRACTION * len(track)
    }
    rows = {
        frame: [Label(item.id, item.box) for item in items] for frame, items in detections.items()
    }
    counts = count_matches(rows, {frame: labels.get(frame, []) for frame in rows}, skip=skip)
    return TrackScore(counts, false_tracks, misses, matches)
