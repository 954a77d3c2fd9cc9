"""One measurement per target, from predicted tracks, SpaRCS blobs and static candidates."""

import math

import numpy as np

from uav_detect.ground.preprocessing import PreprocessedFrame
from uav_detect.ground.sky_map import PatchGrid, SkyMap, get_path_cost, is_in_sky
from uav_detect.runtime.jit import kernel
from uav_detect.tracking.contrast_segmentation import is_salient, segment_target
from uav_detect.tracking.measurement import (
    MEASUREMENT_DTYPE,
    compute_intersection_over_area,
    compute_mutual_overlap,
    get_box,
    get_peak_contrast,
    get_size,
    is_faint_clutter,
)
from uav_detect.tracking.tracker import is_distinct_target

_BORDER_WIDTH_PX = 5.3  # narrow, so that a target just above a tree line is still isolated
# Minimum (peak ratio, signal-to-clutter ratio): alone, and with a confirmed track or a blob.
_STRONG_SALIENCE = (2.5, 6.0)
_WEAK_SALIENCE = (1.5, 4.0)

# Search radii. A track's is the base radius plus its gate.
_CANDIDATE_RADIUS_PX, _NEAR_RADIUS_PX = 1.0, 3.0
_BASE_RADIUS_PX, _GATE_SIGMAS, _MAX_GATE_PX = 2, 3, 24.0

_MIN_BLOB_SHARPNESS = 0.12  # rejects ghosts: positions that a target has left
_MIN_BLOB_PEAK_RATIO = 1.5  # for a blob that is not in the sky, or not segmented
_MIN_BLOB_OVERLAP = 0.3  # between a blob and its segmentation
_MIN_CONTRAST_RATIO, _MAX_CONTRAST_RATIO = 0.4, 2.5  # spatial contrast / temporal contrast

_OVERLAP_MARGIN_PX = 1.0
_MIN_DUPLICATE_OVERLAP = 0.5
_FRAGMENT_MARGIN_PX, _FRAGMENT_MARGIN_PER_SIZE = 2, 0.25
_MIN_FRAGMENT_OVERLAP, _MAX_FRAGMENT_SIZE_RATIO = 0.6, 0.6
_MIN_CLOUD_SIZE_RATIO = 2  # to the confirmed track in front of it


def extract_measurements(
    frame: PreprocessedFrame,
    tracks: np.ndarray,
    blobs: np.ndarray,
    sky_map: SkyMap,
) -> np.ndarray:
    """Segment each candidate by contrast, and return distinct `MEASUREMENT_DTYPE` records.

    Args:
        frame: The current frame.
        tracks: The tracker's records, predicted to this frame.
        blobs: From `segment_foreground`. In clutter, where segmentation fails, a blob is kept.
        sky_map: The current maps.
    """
    return _extract_measurements(
        frame.image,
        frame.noise_std,
        tracks,
        blobs,
        sky_map.static_candidates,
        sky_map.path_cost,
        sky_map.grid,
    )


def keep_strongest(measurements: np.ndarray, max_count: int) -> np.ndarray:
    if len(measurements) <= max_count:
        return measurements
    contrasts = np.maximum(abs(measurements["contrast"]), measurements["temporal_contrast"])
    return np.asarray(measurements[np.argsort(-contrasts, kind="stable")[:max_count]])


@kernel
def drop_overlapping_blobs(blobs: np.ndarray, measurements: np.ndarray) -> np.ndarray:
    """Return the distinct single peaks among `blobs` that are on none of `measurements`."""
    kept, count = blobs.copy(), 0
    for blob in blobs:
        is_new = (
            blob["peak_ratio"] >= _MIN_BLOB_PEAK_RATIO and blob["sharpness"] >= _MIN_BLOB_SHARPNESS
        )
        for measurement in measurements:
            # A weak blob of the grey plane may be a fragment of what the colour plane shows whole.
            is_stronger = get_peak_contrast(measurement) > blob["temporal_contrast"]
            overlap = compute_mutual_overlap(blob, measurement, _OVERLAP_MARGIN_PX)
            is_new &= not (is_stronger and overlap > 0)
        if is_new:
            kept[count], count = blob, count + 1
    return kept[:count]


@kernel
def drop_chroma_fragments(measurements: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """Return the grey plane's `measurements` but for weak parts of the colour plane's targets."""
    kept, count = measurements.copy(), 0
    for measurement in measurements:
        is_kept = True
        for track in tracks:
            is_chroma_target = track["is_chroma"] and track["evidence"] > 0
            is_kept &= not (is_chroma_target and _is_weak_fragment(measurement, track))
        if is_kept:
            kept[count], count = measurement, count + 1
    return kept[:count]


@kernel
def _is_inside(part: np.void, whole: np.void) -> bool:
    margin = _FRAGMENT_MARGIN_PX + _FRAGMENT_MARGIN_PER_SIZE * get_size(whole)
    return compute_intersection_over_area(part, whole, margin) > _MIN_FRAGMENT_OVERLAP


@kernel
def _is_weak_fragment(part: np.void, whole: np.void) -> bool:
    is_small = get_size(part) < _MAX_FRAGMENT_SIZE_RATIO * get_size(whole)
    is_weak = get_peak_contrast(part) < get_peak_contrast(whole)
    return is_small and is_weak and _is_inside(part, whole)


@kernel
def _extract_measurements(
    image: np.ndarray,
    noise_std: float,
    tracks: np.ndarray,
    blobs: np.ndarray,
    static_candidates: np.ndarray,
    path_cost: np.ndarray,
    grid: PatchGrid,
) -> np.ndarray:
    measurements = np.zeros(len(tracks) + len(blobs) + len(static_candidates), MEASUREMENT_DTYPE)
    count = 0  # each candidate is written to measurements[count], then accepted or overwritten
    for index in range(len(tracks)):
        track, candidate = tracks[index], measurements[count]
        is_confirmed = track["id"] > 0
        is_isolated = track["signal_to_clutter_ratio"] >= _STRONG_SALIENCE[1]
        # A tentative track in clutter is measured by blobs only.
        if is_confirmed or (track["is_in_sky"] and is_isolated and not track["is_idle"]):
            candidate["temporal_contrast"] = 0
            is_found = _redetect_target(image, track, noise_std, candidate)
            is_found = is_found and not is_faint_clutter(candidate, track)
            if is_found and (is_confirmed or not _is_cloud_behind_track(candidate, tracks)):
                count = _accept_candidate(measurements, count)
    for blob in blobs:
        if _merge_fragment(blob, measurements[:count]) or blob["sharpness"] < _MIN_BLOB_SHARPNESS:
            continue
        is_single_peak, contrast = (
            blob["peak_ratio"] >= _MIN_BLOB_PEAK_RATIO,
            blob["temporal_contrast"],
        )
        if is_single_peak or is_in_sky(
            get_path_cost(path_cost, grid, get_box(blob)), contrast, noise_std
        ):
            measurements[count]["temporal_contrast"] = contrast
            if _segment_blob(image, blob, noise_std, measurements[count]):
                count = _accept_candidate(measurements, count)
            elif is_single_peak:
                measurements[count] = blob
                count = _accept_candidate(measurements, count)
    for row in static_candidates:
        box, candidate = (row[0], row[1], row[2], row[3]), measurements[count]
        candidate["temporal_contrast"] = 0
        if (
            segment_target(image, box, _CANDIDATE_RADIUS_PX, noise_std, candidate, _BORDER_WIDTH_PX)
            and is_salient(candidate, _STRONG_SALIENCE)
            and not _is_cloud_behind_track(candidate, tracks)
        ):
            count = _accept_candidate(measurements, count)
    return measurements[:count]


@kernel
def _redetect_target(image: np.ndarray, track: np.void, noise_std: float, output: np.void) -> bool:
    """Segment a track's target near its prediction or, failing that, in its whole gate."""
    box = track["left"], track["top"], track["width"], track["height"]
    position_std = math.sqrt(track["position_variance"])
    radius = _BASE_RADIUS_PX + min(_GATE_SIGMAS * position_std, _MAX_GATE_PX)
    near_radius = min(radius, _NEAR_RADIUS_PX)
    if is_distinct_target(track):  # in plain sky, a turret's step is not measured
        radius = _BASE_RADIUS_PX + _MAX_GATE_PX
    is_found = segment_target(image, box, near_radius, noise_std, output, _BORDER_WIDTH_PX)
    # The grey plane shows mostly clutter where a target of the colour plane is.
    is_expected = track["id"] > 0 and not track["is_chroma"]
    if is_found and is_salient(output, _WEAK_SALIENCE if is_expected else _STRONG_SALIENCE):
        return True
    return (
        radius > _NEAR_RADIUS_PX
        and segment_target(image, box, radius, noise_std, output, _BORDER_WIDTH_PX)
        and is_salient(output, _STRONG_SALIENCE)
    )


@kernel
def _segment_blob(image: np.ndarray, blob: np.void, noise_std: float, output: np.void) -> bool:
    """Segment the target at a SpaRCS blob, which may cover only the part that has changed."""
    box = get_box(blob)
    is_found = segment_target(image, box, _CANDIDATE_RADIUS_PX, noise_std, output, _BORDER_WIDTH_PX)
    if not (
        is_found and compute_mutual_overlap(output, blob, _OVERLAP_MARGIN_PX) > _MIN_BLOB_OVERLAP
    ):
        return False
    contrast_ratio = abs(output["contrast"]) / blob["temporal_contrast"]
    is_consistent = _MIN_CONTRAST_RATIO < contrast_ratio < _MAX_CONTRAST_RATIO
    return is_salient(output, _WEAK_SALIENCE if is_consistent else _STRONG_SALIENCE)


@kernel
def _merge_temporal_contrast(destination: np.void, source: np.void) -> None:
    contrast = max(destination["temporal_contrast"], source["temporal_contrast"])
    destination["temporal_contrast"] = contrast


@kernel
def _accept_candidate(measurements: np.ndarray, count: int) -> int:
    """Add `measurements[count]` to the first `count` records, and return their new number.

    Of overlapping records, the one with the highest signal-to-clutter ratio remains.
    """
    candidate = measurements[count]
    for other in measurements[:count]:
        is_stronger = other["signal_to_clutter_ratio"] >= candidate["signal_to_clutter_ratio"]
        if (
            is_stronger
            and compute_mutual_overlap(candidate, other, _OVERLAP_MARGIN_PX)
            > _MIN_DUPLICATE_OVERLAP
        ):
            _merge_temporal_contrast(other, candidate)
            return count
    kept_count = 0
    for other in measurements[:count]:
        if compute_mutual_overlap(candidate, other, _OVERLAP_MARGIN_PX) > _MIN_DUPLICATE_OVERLAP:
            _merge_temporal_contrast(candidate, other)
        else:
            measurements[kept_count] = other
            kept_count += 1
    measurements[kept_count] = candidate
    return kept_count + 1


@kernel
def _merge_fragment(blob: np.void, measurements: np.ndarray) -> bool:
    """Merge `blob` into the first salient measurement that contains it. Return whether one does."""
    for measurement in measurements:
        if is_salient(measurement, _WEAK_SALIENCE) and _is_inside(blob, measurement):
            _merge_temporal_contrast(measurement, blob)
            return True
    return False


@kernel
def _is_cloud_behind_track(measurement: np.void, tracks: np.ndarray) -> bool:
    """Return whether the box of `measurement` contains a much smaller confirmed track."""
    for track in tracks:
        track_size = max(track["width"], track["height"])
        is_smaller = _MIN_CLOUD_SIZE_RATIO * track_size < get_size(measurement)
        dx, dy = track["x"] - measurement["left"], track["y"] - measurement["top"]
        is_inside = 0 < dx < measurement["width"] and 0 < dy < measurement["height"]
        if track["id"] > 0 and is_smaller and is_inside:
            return True
    return False
