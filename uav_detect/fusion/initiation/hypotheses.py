"""Sets of bearings that may belong to one target, and the selection among overlapping sets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from uav_detect.fusion.bearings import Bearings
from uav_detect.fusion.initiation.pair_consistency import PairConsistency
from uav_detect.fusion.triangulation import (
    compute_angular_residuals,
    compute_dot_products,
    triangulate_rays,
)

WIDE_GATE_FACTOR = 4
"""Within this multiple of the gate angle, a bearing may be the same target at a faulty station."""

_MAX_HYPOTHESIS_COUNT = 400
_MIN_PARALLAX_RAD = math.radians(2)
_MIN_PAIR_EVIDENCE_S = -2.0  # a pair that has drifted for longer is a coincidence
_SIGNIFICANT_RATIO, _SIGNIFICANT_MARGIN = 3.0, 0.015  # between normalised residuals


@dataclass(frozen=True)
class AssociationHypothesis:
    """Bearings of different stations that intersect at one point."""

    rows: list[int]
    support: tuple[int, int]
    """The number of rows, and of other stations with a bearing in the wide gate."""
    normalized_residual: float
    evidence: float
    """Seconds."""


def select_hypotheses(
    pairs: PairConsistency, penalties: np.ndarray, bearings: Bearings, gate_angles: np.ndarray
) -> Iterator[tuple[AssociationHypothesis, bool]]:
    """Yield disjoint hypotheses by descending support, and whether each is ambiguous.

    `penalties`, shape (n,), is added to the normalised residuals of the bearings.
    """
    hypotheses = _generate_hypotheses(pairs, penalties, bearings, gate_angles)
    hypotheses.sort(key=lambda item: (item.support, -item.normalized_residual), reverse=True)
    used_rows, unambiguous_rows = set[int](), set[int]()
    for index, best in enumerate(hypotheses):
        if not used_rows.isdisjoint(best.rows):
            continue
        rows = set(best.rows)
        is_ambiguous = any(
            other.support == best.support
            and not is_significantly_lower(best.normalized_residual, other.normalized_residual)
            and not rows.isdisjoint(other.rows)
            and unambiguous_rows.isdisjoint(other.rows)
            for other in hypotheses[index + 1 :]
        )
        used_rows |= rows
        unambiguous_rows |= set() if is_ambiguous else rows
        yield best, is_ambiguous


def is_significantly_lower(normalized_residual: float, other: float) -> bool:
    return _SIGNIFICANT_RATIO * normalized_residual + _SIGNIFICANT_MARGIN < other


def _generate_hypotheses(
    pairs: PairConsistency, penalties: np.ndarray, bearings: Bearings, gate_angles: np.ndarray
) -> list[AssociationHypothesis]:
    """Extend each gated pair with the best consistent bearing of every other station."""
    origins, rays, stations = bearings.origins, bearings.rays, bearings.station_indices.tolist()
    is_consistent = pairs.is_gated & (pairs.evidence > _MIN_PAIR_EVIDENCE_S)
    i, j = np.nonzero(np.triu(is_consistent))
    has_parallax = np.abs(compute_dot_products(rays[i], rays[j])) < math.cos(_MIN_PARALLAX_RAD)
    i, j = i[has_parallax], j[has_parallax]
    order = np.lexsort((pairs.normalized_residual[i, j], -pairs.evidence[i, j]))
    is_grouped = np.zeros(is_consistent.shape, bool)
    hypotheses: list[AssociationHypothesis] = []
    for seed in zip(i[order].tolist(), j[order].tolist(), strict=True):
        if is_grouped[seed] or len(hypotheses) == _MAX_HYPOTHESIS_COUNT:
            continue
        rows = list(seed)
        point = triangulate_rays(origins[rows], rays[rows])
        errors = compute_angular_residuals(point, bearings) / gate_angles
        is_candidate = is_consistent[seed[0]] & is_consistent[seed[1]] & (errors < 1)
        best_rows: dict[int, int] = {}
        for row in sorted(np.flatnonzero(is_candidate).tolist(), key=errors.__getitem__):
            best_rows.setdefault(stations[row], row)
        rows += best_rows.values()
        nearby = {stations[row] for row in np.flatnonzero(errors < WIDE_GATE_FACTOR).tolist()}
        support = len(rows), len(nearby - {stations[row] for row in rows})
        block = np.ix_(rows, rows)
        if len(rows) > 2:
            is_grouped[block] = True
        off_diagonal = ~np.eye(len(rows), dtype=bool)
        residual = pairs.normalized_residual[block][off_diagonal].mean() + penalties[rows].mean()
        # The median, so that a station that has just acquired the target causes no delay.
        evidence = np.sort(pairs.evidence[block][off_diagonal])[(off_diagonal.sum() - 1) // 2]
        hypotheses.append(AssociationHypothesis(sorted(rows), support, residual, evidence))
    return hypotheses
