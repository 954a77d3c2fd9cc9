"""Whether two tracks can be the same aircraft. A cost is a distance over its gate."""

import math
from collections.abc import Sequence

import numpy as np

from uav_detect.console.incidents.track import OpenIncident, Track
from uav_detect.console.inputs import FUSION

_GATE_M, _GATE_RAD = 3.0, 0.03
_MAX_SPEED_M_S = 30.0
_GATE_BOX_SIZES, _MAX_SPEED_BOX_SIZES_S = 3.0, 60.0  # 20 m/s for a drone of 0.33 m
_MIN_RANGE_M = 10.0  # without it, all rays from one mast would intersect
_MAX_HANDOVER_OVERLAP_S = 0.5  # two tracks of one source that coexist for longer are two objects
_MAX_FUSION_LAG_S = 1.5


def link_to_targets(tracks: Sequence[Track], targets: Sequence[Track], now: float) -> None:
    """Set `target` of one camera's visible tracks, one to one, the closest pairs first."""
    links: dict[int, int] = {}
    if tracks and targets:
        lag = tracks[0].stamp - targets[0].stamp
        lag = lag if abs(lag) < _MAX_FUSION_LAG_S else 0.0
        offsets = np.array([t.position + lag * t.velocity for t in targets]) - tracks[0].origin
        costs = _compute_ray_costs(np.array([track.ray for track in tracks]), offsets, 0.0)
        rows, columns = np.nonzero(costs <= 1)
        order = np.argsort(costs[rows, columns])
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            if row not in links and column not in links.values():
                links[row] = column
    for index, track in enumerate(tracks):
        target = targets[links[index]] if index in links else None
        if target is not track.target:
            track.target, track.target_start_time = target, now


def compute_incident_cost(track: Track, incident: OpenIncident) -> float | None:
    """Return a cost that is at most 1 if `track` fits, or None if there is no geometry to test.

    The track is tested against the incident's latest track of the same source, its latest 3D
    track and its latest bearing.
    """
    latest = sorted(incident.tracks, key=lambda other: -other.last_update_time)
    references = (
        next((other for other in latest if other.source == track.source), None),
        next((other for other in latest if other.position is not None), None),
        next((o for o in latest if o.ray is not None and o.source != track.source), None),
    )
    costs = [_compute_pair_cost(track, other) for other in references if other]
    return max((cost for cost in costs if cost is not None), default=None)


def _compute_pair_cost(track: Track, other: Track) -> float | None:
    gap = abs(track.last_update_time - other.last_update_time)
    if track.source == other.source:
        overlap = other.last_update_time - track.start_time
        is_concurrent = track.stamp == other.stamp or overlap > _MAX_HANDOVER_OVERLAP_S
        if track.source == FUSION and track.position is not None and other.position is not None:
            gate = _GATE_M / 2 if is_concurrent else 2 * _GATE_M + _MAX_SPEED_M_S * gap
            return math.dist(track.position, other.position) / gate
        if track.box and other.box:
            gate = 1 if is_concurrent else _GATE_BOX_SIZES + _MAX_SPEED_BOX_SIZES_S * gap
            size = max(*track.box[2:], *other.box[2:], 1.0)
            return math.dist(track.box.centre, other.box.centre) / (gate * size)
        return None
    if track.ray is None:
        track, other = other, track
    if track.ray is None or track.origin is None:
        return None
    point = other.position
    if other.ray is not None and other.origin is not None:
        point = _find_closest_point(other.origin, other.ray, track.origin, track.ray)
    if point is None:
        return None
    return float(_compute_ray_costs(track.ray[None], (point - track.origin)[None], gap)[0, 0])


def _find_closest_point(
    origin: np.ndarray, ray: np.ndarray, other_origin: np.ndarray, other_ray: np.ndarray
) -> np.ndarray:
    """Return the point of the first ray that is closest to the other's line."""
    baseline, cosine = other_origin - origin, ray @ other_ray
    distance = (baseline @ ray - cosine * (baseline @ other_ray)) / max(1 - cosine**2, 1e-9)
    return origin + max(distance, _MIN_RANGE_M) * ray


def _compute_ray_costs(rays: np.ndarray, offsets: np.ndarray, gap: float) -> np.ndarray:
    """Return the (n, m) costs of (n, 3) rays against (m, 3) points relative to their origin."""
    ranges = np.maximum(rays @ offsets.T, 0)
    distances = np.sqrt(np.maximum((offsets**2).sum(axis=1) - ranges**2, 0))
    return distances / (_GATE_M + _GATE_RAD * ranges + _MAX_SPEED_M_S * gap)
