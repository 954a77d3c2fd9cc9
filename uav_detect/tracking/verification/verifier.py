"""Scheduling and running the verifier on tracks, and adding up its evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uav_detect.runtime.jit import kernel
from uav_detect.runtime.reductions import find_max_index
from uav_detect.tracking.verification.crops import (
    CROP_SIDE,
    LAGS_S,
    LONG,
    PLANE_COUNT,
)
from uav_detect.tracking.verification.features import (
    FEATURE_COUNT,
    TRAJECTORY_FIELDS,
    extract_inputs,
    record_positions,
)
from uav_detect.tracking.verification.keyframes import KeyframeBuffer
from uav_detect.tracking.verification.model import (
    CLASS_LOGITS,
    OUTPUT_COUNT,
    VerifierModel,
)

VERIFIER_FIELDS: list[tuple[str, Any]] = [
    *TRAJECTORY_FIELDS,
    ("evidence", np.float64),  # leaky sum of the verifier's logits
    ("logit", np.float64),  # the latest
    ("verification_count", np.int64),
    ("last_verification_time", np.float64),  # s
    ("detector_score", np.float64),  # onboard: the single-frame detector's; ground: the sky score
]
"""This package writes these fields, but for `detector_score`, which it only reads."""

_LAGS_S = np.array(LAGS_S)
_EVIDENCE_DECAY = 0.85  # at each verification; consecutive logits are far from independent
_MAX_LOGIT = 6.0
_MIN_EVIDENCE, _MAX_EVIDENCE = -8.0, 24.0  # so that neither outlasts a change in what is tracked
_WAITING_BONUS_PER_S = 10.0  # in units of evidence


@dataclass(frozen=True)
class Verification:
    """The verifier's inputs and outputs at one keyframe, with one row for each verified track."""

    indices: np.ndarray
    """Into the track array at the time."""
    boxes: np.ndarray
    """The tracks' (left, top, width, height), which the crops are centred on."""
    stacks: np.ndarray
    features: np.ndarray
    outputs: np.ndarray
    """Shape (n, OUTPUT_COUNT)."""
    class_weights: np.ndarray
    """Shape (n,): the factor of the model's own class logits in `outputs`."""
    logit_offsets: np.ndarray
    """What other networks have added to the FLYING and CLASS_LOGITS columns of `outputs`."""
    long_lag: float
    """Seconds over which the expansion is measured."""


def verify_tracks(
    model: VerifierModel,
    tracks: np.ndarray,
    indices: np.ndarray,
    planes: Sequence[tuple[KeyframeBuffer, float]],
    plane_indices: np.ndarray,
    parallax: np.ndarray,
) -> Verification:
    """Add the newest keyframe to all trajectories, and run the model on `tracks[indices]`.

    Args:
        planes: The keyframes of one or two image planes, each with its noise in grey levels.
        plane_indices: A boolean for each track: whether the second plane shows it.
        parallax: As for `extract_inputs`.
    """
    stacks = np.empty((len(indices), PLANE_COUNT, CROP_SIDE, CROP_SIDE), np.int8)
    features, boxes = (
        np.empty((len(indices), FEATURE_COUNT), np.float32),
        np.empty((len(indices), 4)),
    )
    for number, (keyframes, noise_std) in enumerate(planes):
        is_selected = plane_indices == number
        slots = keyframes.find_slots(_LAGS_S)
        context = keyframes.get_buffers(), keyframes.stamps, slots, float(noise_std)
        record_positions(tracks, is_selected, *context)
        extract_inputs(tracks, is_selected, indices, *context, parallax, stacks, features, boxes)
    outputs = np.empty((0, OUTPUT_COUNT), np.float32)
    if len(indices):
        outputs = model.compute_embeddings(stacks, features) @ model.head
    long_lag = keyframes.stamp - keyframes.stamps[slots[LONG]]
    weights, offsets = np.ones(len(indices)), np.zeros((len(indices), CLASS_LOGITS.stop))
    return Verification(indices, boxes, stacks, features, outputs, weights, offsets, long_lag)


@kernel
def select_tracks(
    tracks: np.ndarray, intervals: np.ndarray, stamp: float, limit: int
) -> np.ndarray:
    """Return the indices of up to `limit` tracks whose interval in seconds has passed.

    Those with the most evidence come first, but waiting raises a track's priority.
    """
    priorities = np.full(len(tracks), -np.inf)
    due_count = 0
    for index in range(len(tracks)):
        track = tracks[index]
        waited = stamp - max(track["last_verification_time"], track["start_time"])
        is_first = track["verification_count"] == 0 and intervals[index] < np.inf
        if is_first or waited >= intervals[index]:
            priorities[index] = track["evidence"] + _WAITING_BONUS_PER_S * min(waited, 1.0)
            due_count += 1
    indices = np.empty(min(due_count, limit), np.int64)
    for row in range(len(indices)):
        best = find_max_index(priorities)
        indices[row], priorities[best] = best, -np.inf
    return indices


@kernel
def add_evidence(tracks: np.ndarray, indices: np.ndarray, logits: np.ndarray, stamp: float) -> None:
    """Add one logit to the evidence of each of `tracks[indices]`."""
    for row in range(len(indices)):
        track, logit = tracks[indices[row]], min(max(logits[row], -_MAX_LOGIT), _MAX_LOGIT)
        evidence = _EVIDENCE_DECAY * track["evidence"] + logit
        track["evidence"] = min(max(evidence, _MIN_EVIDENCE), _MAX_EVIDENCE)
        track["logit"], track["last_verification_time"] = logit, stamp
        track["verification_count"] += 1


@kernel
def compute_score(evidence: float) -> float:
    """Return a score from 0 to 1: the probability that the mean recent logit stands for."""
    return 1 / (1 + math.exp(-evidence * (1 - _EVIDENCE_DECAY)))
