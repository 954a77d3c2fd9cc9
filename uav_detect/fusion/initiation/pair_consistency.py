"""Epipolar consistency over time of pairs of bearings from different stations.

Any two bearings intersect occasionally. Those of one target intersect from the time that both
exist, with a small residual that does not drift.
"""

import math
from typing import NamedTuple

import numpy as np

from uav_detect.fusion.bearings import Bearings
from uav_detect.fusion.triangulation import TARGET_SIZE_M, compute_epipolar_residuals, compute_norms

_TIME_CONSTANT_S = 1.5
_EPIPOLAR_GATE_FRACTION = 0.6  # of the gate angle
_MAX_DRIFT_RAD_S, _MAX_DRIFT_TO_RATE, _MAX_DRIFT_SIGMAS = 0.0005, 0.03, 2.0  # these add up
_MIN_DRIFT_SAMPLE_COUNT = 3
_HALF_GAIN_RESIDUAL = 0.12  # normalised residual at which evidence accumulates half as fast
_DRIFT_GAIN = -1.5  # seconds of evidence for each second of drift
# Seconds of evidence against a pair for each second in which both existed without intersecting.
_LATE_START_PENALTY, _LATE_START_GRACE_S = 4.0, 0.3
_MIN_EVIDENCE_S = -4.0
_STATISTIC_COUNT = 10  # age, evidence and eight moments


class PairConsistency(NamedTuple):
    """Symmetric (m, m) matrices over the examined rows."""

    is_gated: np.ndarray
    evidence: np.ndarray
    """Seconds of consistency, less penalties."""
    normalized_residual: np.ndarray
    """The mean squared epipolar residual, relative to the gate."""


class PairHistory:
    def __init__(self) -> None:
        self._indices_by_id: dict[int, int] = {}
        self._statistics = np.zeros((1, 1, _STATISTIC_COUNT))

    def update_pairs(
        self, bearings: Bearings, gate_angles: np.ndarray, dt: float
    ) -> PairConsistency:
        """Add a sample for every pair. A pair's history ends when it is absent or not gated."""
        i, j = np.nonzero(bearings.station_indices[:, None] < bearings.station_indices)
        residual, min_range = compute_epipolar_residuals(bearings, i, j)
        target_angle = TARGET_SIZE_M / min_range.clip(1)
        gate = np.hypot(np.maximum(gate_angles[i], gate_angles[j]), target_angle)
        is_gated = np.abs(residual) < _EPIPOLAR_GATE_FRACTION * gate
        i, j, residual, gate = i[is_gated], j[is_gated], residual[is_gated], gate[is_gated]

        ids = bearings.tracklet_ids.tolist()
        # A new tracklet gets the last row and column, which are always zero.
        previous = np.array([self._indices_by_id.get(id_, -1) for id_ in ids], int)
        statistics = self._statistics[previous[i], previous[j]]
        delay = (np.minimum(bearings.ages[i], bearings.ages[j]) - _LATE_START_GRACE_S).clip(0)
        evidence = np.where(statistics[:, 0] > 0, statistics[:, 1], -_LATE_START_PENALTY * delay)
        age, rates = statistics[:, 0] + dt, compute_norms(bearings.rates)
        rate = (rates[i] + rates[j]) / 2
        terms = [age**0, age, age**2, residual, residual**2, age * residual, rate, gate]
        moments = math.exp(-dt / _TIME_CONSTANT_S) * statistics[:, 2:] + np.column_stack(terms)

        # Weighted linear regression of the residual r on the age t.
        count = moments[:, 0]
        t, tt, r, rr, tr, rate, gate = moments[:, 1:].T / count
        age_variance = np.maximum(tt - t * t, 1e-9)
        drift = (tr - t * r) / age_variance
        scatter = np.maximum(rr - r * r - drift**2 * age_variance, 0)
        drift_std = np.sqrt(scatter / age_variance / count)
        max_drift = _MAX_DRIFT_RAD_S + _MAX_DRIFT_TO_RATE * rate + _MAX_DRIFT_SIGMAS * drift_std
        is_steady = (np.abs(drift) < max_drift) | (count < _MIN_DRIFT_SAMPLE_COUNT)
        normalized = rr / gate**2
        gain = np.where(is_steady, 1 / (1 + (normalized / _HALF_GAIN_RESIDUAL) ** 2), _DRIFT_GAIN)
        evidence = np.maximum(evidence + dt * gain, _MIN_EVIDENCE_S)

        self._indices_by_id = {id_: index for index, id_ in enumerate(ids)}
        self._statistics = np.zeros((len(ids) + 1, len(ids) + 1, _STATISTIC_COUNT))
        self._statistics[i, j] = np.column_stack([age, evidence, moments])
        matrices = [np.zeros((len(ids), len(ids)), dtype) for dtype in (bool, float, float)]
        for matrix, values in zip(matrices, (True, evidence, normalized), strict=True):
            matrix[i, j] = matrix[j, i] = values
        return PairConsistency(*matrices)
