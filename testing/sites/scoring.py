"""Scoring of fused 3D tracks against ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from uav_detect.fusion.results import FusionResult

_MATCH_DISTANCE_M = 5.0
_DETECTION_WINDOW_S = 0.05


@dataclass(frozen=True)
class PositionScore:
    coverage: float
    """The fraction of the expected positions that were reported."""
    mean_error: float
    p95_error: float
    false_positive_fraction: float
    """Of the reported positions."""
    false_track_count: int
    """Tracks most of whose positions are false positives."""
    id_switch_count: int
    excluded_stations: frozenset[str]


def list_positions(results: Sequence[FusionResult]) -> list[tuple]:
    """Return a (time, id, east, north, up) row for each target of each result."""
    return [(r.time, target.id, *target.position) for r in results for target in r.targets]


def is_detected_at(times: np.ndarray, stamps: np.ndarray) -> np.ndarray:
    """Return which of `times` are near one of the sorted `stamps`."""
    windows = times[:, None] + (-_DETECTION_WINDOW_S, _DETECTION_WINDOW_S)
    return np.diff(np.searchsorted(stamps, windows))[:, 0] > 0


def score_positions(
    results: Sequence[FusionResult], times: np.ndarray, truth: np.ndarray, is_expected: np.ndarray
) -> PositionScore:
    """`truth` is (times, targets, 3) in metres, and `is_expected` a (times, targets) mask."""
    targets_by_time = {round(result.time, 3): result.targets for result in results}
    errors, last_ids, id_switch_count = [], dict[int, int](), 0
    matches_by_id: dict[int, list[bool]] = {}
    for time, true_positions, expected_mask in zip(times.tolist(), truth, is_expected, strict=True):
        targets = targets_by_time.get(round(time, 3), ())
        positions = np.reshape([target.position for target in targets], (-1, 1, 3))
        distances = np.linalg.norm(positions - true_positions, axis=2).clip(0, _MATCH_DISTANCE_M)
        assignment = dict(zip(*linear_sum_assignment(distances), strict=True))
        for index, target in enumerate(targets):
            true_index = assignment.get(index)
            is_match = true_index is not None and distances[index, true_index] < _MATCH_DISTANCE_M
            matches_by_id.setdefault(target.id, []).append(is_match)
            if is_match:
                id_switch_count += last_ids.setdefault(true_index, target.id) != target.id
                last_ids[true_index] = target.id
                if expected_mask[true_index]:
                    errors.append(distances[index, true_index])
    tracks = list(matches_by_id.values())
    false_positive_count = sum(matches.count(False) for matches in tracks)
    return PositionScore(
        coverage=len(errors) / max(int(is_expected.sum()), 1),
        mean_error=float(np.mean(errors or np.nan)),
        p95_error=float(np.percentile(errors or np.nan, 95)),
        false_positive_fraction=false_positive_count / max(sum(map(len, tracks)), 1),
        false_track_count=sum(2 * matches.count(False) > len(matches) for matches in tracks),
        id_switch_count=id_switch_count,
        excluded_stations=frozenset(name for result in results for name in result.left_out),
    )
