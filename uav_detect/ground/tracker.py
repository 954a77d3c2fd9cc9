"""The ground detector's tracks: association, scheduling of the verifier, and life cycle."""

import math

import numpy as np

from uav_detect.ground.classification.motion_classifier import MOTION_FIELDS
from uav_detect.ground.classification.shape_classifier import SHAPE_FIELDS
from uav_detect.ground.preprocessing import PreprocessedFrame
from uav_detect.ground.sky_map import SkyMap, compute_sky_score, get_path_cost, is_in_sky
from uav_detect.runtime.jit import kernel
from uav_detect.tracking.measurement import get_box, get_size
from uav_detect.tracking.tracker import Tracker, is_distinct_target
from uav_detect.tracking.verification.decision import (
    REJECTION_EVIDENCE,
    REPORT_EVIDENCE,
    delete_duplicates,
    rank_tracks,
    refine_boxes,
)
from uav_detect.tracking.verification.keyframes import KeyframeBuffer
from uav_detect.tracking.verification.model import FLYING
from uav_detect.tracking.verification.verifier import (
    VERIFIER_FIELDS,
    Verification,
    add_evidence,
    compute_score,
)

MAX_TARGET_COUNT = 200

_FIELDS = [
    *VERIFIER_FIELDS,
    *SHAPE_FIELDS,
    *MOTION_FIELDS,
    ("is_in_sky", np.bool_),  # at the latest measurement
    ("is_chroma", np.bool_),  # whether only the colour plane shows it
    ("is_idle", np.bool_),  # low in evidence, and so not re-detected before the next keyframe
    ("needs_search", np.bool_),  # whether its region is searched in this frame
    ("refined_width", np.float64),  # px, from the verifier; 0 until it has given a box
    ("refined_height", np.float64),
    ("flight_contrast", np.float64),  # when it was last verified in flight; 0 until then
]

# In image widths per second.
_INITIAL_VELOCITY_STD, _PROCESS_NOISE_STD, _MAX_JUMP_SPEED = 0.3, 0.1, 3.2
_MIN_RACING_SPEED, _MIN_RACING_HIT_COUNT = 1.0, 5
_UNKNOWN_SHIFT_STD = 0.02  # image widths
_MIN_TENTATIVE_LIFETIME_S = 0.11  # so that a missed track lives to the next keyframe
_MAX_COAST_TIME_S = 0.15
_CONFIRMATION_EVIDENCE = 16.0  # four verifications or more; clutter can look convincing for fewer
_MIN_SEGMENTED_SIGNAL_TO_CLUTTER = 6.0  # above it, the segmented box is better than the verifier's

# A fast candidate is a new, distinct change, or a track with some speed in image widths per second.
_MIN_CANDIDATE_PEAK_RATIO, _MIN_CANDIDATE_CONTRAST_TO_NOISE = 3.0, 15.0
_MAX_CANDIDATE_AGE_S, _MIN_CANDIDATE_SPEED = 0.05, 0.4
# Clutter gives new candidates in every frame, so their threshold adapts to a constant search rate.
_CANDIDATE_THRESHOLD_GROWTH, _CANDIDATE_SEARCHES_PER_S = 1.15, 6.0

_REGION_SIGMAS, _REGION_MARGIN_PX = 3.5, 8.0  # of the region searched around a candidate

# Seconds between verifications.
_SETTLED_INTERVAL_S, _REJECTED_INTERVAL_S, _MAX_REJECTED_INTERVAL_S = 0.3, 0.25, 2.0
_CERTAIN_INTERVAL_S, _REFUTED_INTERVAL_S, _DECISIVE_LOGIT = 0.6, 0.7, 5.0
_SETTLING_VERIFICATION_COUNT = 10
_MIN_HIT_COUNT = 3

# A drone that has stopped in front of land looks like a bush, but its track has flown there.
_MIN_FLIGHT_DISTANCE, _MAX_HOVER_SPEED = 2.0, 0.5  # in track sizes, and in those per second
_HOVER_CONTRAST_RATIOS = (0.7, 1.4)
_MIN_HOVER_LOGIT = 1.0  # keeps the evidence above REPORT_EVIDENCE

# A promising new track continues one that was lost just before it began, as at a turret's step.
_MAX_HANDOVER_GAP_S, _MAX_HANDOVER_OVERLAP_S = 0.6, 0.25
_MAX_HANDOVER_DISTANCE = 0.45  # image widths
_MAX_HANDOVER_SIZE_RATIO = 2.0


class GroundTracker:
    """Per frame: predict, update, apply the verification at keyframes, and report."""

    def __init__(self) -> None:
        self._tracker = Tracker(
            initial_velocity_std=0.0, process_noise_std=0.0, extra_fields=_FIELDS
        )
        self._stamp, self._width = -math.inf, 0
        self._candidate_threshold_scale = 1.0

    @property
    def tracks(self) -> np.ndarray:
        return self._tracker.tracks

    def start_sequence(self, image: np.ndarray) -> None:
        """Delete all tracks, and scale the motion model to images like `image`."""
        tracker, self._width = self._tracker, max(image.shape)
        tracker.clear_tracks()
        self._candidate_threshold_scale = 1.0
        tracker.initial_velocity_std = _INITIAL_VELOCITY_STD * self._width
        tracker.process_noise_std = _PROCESS_NOISE_STD * self._width
        tracker.max_jump_speed = _MAX_JUMP_SPEED * self._width

    def predict_tracks(
        self, frame: PreprocessedFrame, stamp: float, is_keyframe: bool, is_searched: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the boxes of the promising tracks in clutter, and those of the confirmed ones.

        The third array holds the regions of `schedule_search`, as boxes too.
        """
        dt, self._stamp = max(stamp - self._stamp, 1e-3), stamp
        decay = _CANDIDATE_THRESHOLD_GROWTH ** (-_CANDIDATE_SEARCHES_PER_S * dt)
        self._candidate_threshold_scale = max(self._candidate_threshold_scale * decay, 1.0)
        self._tracker.max_tentative_miss_count = max(math.ceil(_MIN_TENTATIVE_LIFETIME_S / dt), 2)
        tracks = self._tracker.predict_tracks(stamp, frame.shift or (0.0, 0.0))
        if frame.shift is None:
            tracks["position_variance"] += (_UNKNOWN_SHIFT_STD * self._width) ** 2
            tracks["history_length"] = 0  # or the shift would count as flight
        max_jump = self._tracker.max_jump_speed * dt  # px
        return _schedule_measurements(tracks, is_keyframe, is_searched, max_jump)

    def schedule_search(self, noise_std: float) -> bool:
        """Return whether a distinct target is lost, so that the whole frame is searched.

        A target in clutter, or a candidate too fast for keyframes, requests only its own region.
        Call it once a frame at most: a search for a candidate in clutter raises the threshold.
        """
        has_lost_target, has_candidate = _find_search_reasons(
            self.tracks, self._stamp, float(noise_std), self._candidate_threshold_scale, self._width
        )
        if has_candidate:
            self._candidate_threshold_scale *= _CANDIDATE_THRESHOLD_GROWTH
        return has_lost_target

    def update_tracks(
        self, measurements: np.ndarray, chroma_count: int, frame: PreprocessedFrame, sky_map: SkyMap
    ) -> None:
        """Associate `measurements`, of which the last `chroma_count` are from the colour plane."""
        tracks = self._tracker.update_tracks(measurements)
        first_chroma = len(measurements) - chroma_count
        _record_measurements(tracks, first_chroma, sky_map.path_cost, sky_map.grid, frame.noise_std)
        if _has_confirmable_track(tracks, self._width):  # a racing one may leave before a keyframe
            self.confirm_tracks()

    def get_verification_intervals(self) -> np.ndarray:
        """Return the seconds after which each track is due again; infinite if it is not to be."""
        return _get_verification_intervals(self.tracks)

    def apply_verification(self, verification: Verification, keyframes: KeyframeBuffer) -> None:
        """Add the logits to the evidence, and refine the boxes that segmentation cannot give."""
        tracks, indices, outputs = self.tracks, verification.indices, verification.outputs
        logits = _support_hovering_tracks(tracks, indices, outputs[:, FLYING].copy())
        add_evidence(tracks, indices, logits, self._stamp)
        _refine_cluttered_boxes(tracks, indices, outputs, keyframes.slot, self._stamp)

    def confirm_tracks(self) -> None:
        """Confirm the tracks with enough evidence, and delete duplicates and refuted tracks."""
        tracks = self.tracks
        keep_mask, confirmable = _review_tracks(tracks)
        for index in confirmable.tolist():
            predecessor = _find_predecessor(tracks, index, self._width)
            if predecessor >= 0 and keep_mask[predecessor]:
                self._tracker.merge_tracks(index, predecessor)
                keep_mask[predecessor] = False
            elif _is_confirmable(tracks, index, self._width):
                self._tracker.confirm_track(index)
        delete_duplicates(self._tracker, keep_mask, rank_tracks(tracks))

    def confirm_all_tracks(self) -> None:
        for index in np.flatnonzero(self.tracks["id"] == 0).tolist():
            self._tracker.confirm_track(index)

    def report_tracks(self, shape: tuple[int, ...], is_verified: bool) -> np.ndarray:
        """Return a row of id, score, left, top, width and height for each track to report."""
        return _report_tracks(self.tracks, self._stamp, shape[1], shape[0], is_verified)


@kernel
def is_segmented(track: np.void) -> bool:
    """Return whether the latest measurement is a whole target that stands out from the clutter."""
    return bool(
        track["miss_count"] == 0
        and track["signal_to_clutter_ratio"] >= _MIN_SEGMENTED_SIGNAL_TO_CLUTTER
    )


@kernel
def _has_reliable_box(track: np.void) -> bool:
    """Return whether the latest measurement is a better box than the verifier's."""
    return is_segmented(track) or bool(track["miss_count"] == 0 and track["is_proposed"])


@kernel
def _find_search_reasons(
    tracks: np.ndarray, stamp: float, noise_std: float, threshold_scale: float, width: int
) -> tuple[bool, bool]:
    """Return whether a distinct target is lost, and else whether a new candidate needs a search.

    Likely targets in clutter and candidates get `needs_search`.
    """
    min_contrast, has_candidate = _MIN_CANDIDATE_CONTRAST_TO_NOISE * noise_std, False
    for track in tracks:
        is_target = track["id"] > 0 or track["evidence"] > 0
        if is_target and not (_has_reliable_box(track) or track["is_chroma"]):
            if track["miss_count"] > 0 and is_distinct_target(track):  # it may have jumped
                return True, False
            track["needs_search"] = True
            continue
        if track["id"] > 0 or track["miss_count"] > 0 or track["evidence"] < 0:
            continue
        contrast = track["temporal_contrast"]
        is_distinct = track["peak_ratio"] >= _MIN_CANDIDATE_PEAK_RATIO and contrast >= min_contrast
        is_new = track["hit_count"] == 1 and stamp - track["start_time"] < _MAX_CANDIDATE_AGE_S
        speed = math.hypot(track["velocity_x"], track["velocity_y"]) / width
        if is_distinct and (is_new or speed > _MIN_CANDIDATE_SPEED):
            is_in_open_sky = track["is_in_sky"] and is_segmented(track)
            if is_in_open_sky or track["hit_count"] >= _MIN_HIT_COUNT:
                track["needs_search"] = True
            elif contrast >= threshold_scale * min_contrast:
                track["needs_search"] = has_candidate = True
    return False, has_candidate


@kernel
def _schedule_measurements(
    tracks: np.ndarray, is_keyframe: bool, is_searched: bool, max_jump: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Set `is_idle`, and return the boxes of `GroundTracker.predict_tracks`."""
    boxes, counts = np.empty((3, len(tracks), 4)), np.zeros(3, np.int64)
    for track in tracks:
        has_region, track["needs_search"] = track["needs_search"], False
        is_covered = is_searched or has_region
        has_low_evidence = track["evidence"] <= (REJECTION_EVIDENCE if is_covered else 0.0)
        can_defer = track["id"] == 0 and track["miss_count"] == 0 and not is_keyframe
        track["is_idle"] = has_low_evidence and can_defer
        track["is_likely_target"] = track["evidence"] > 0
        is_promising = track["evidence"] > 0 and not is_segmented(track)
        is_confirmed_target = track["id"] > 0 and track["evidence"] > 0
        gate = _REGION_SIGMAS * math.sqrt(track["position_variance"])
        radius = max(gate, max_jump * (track["hit_count"] == 1)) + get_size(track)
        margins = 0.0, 0.0, radius + _REGION_MARGIN_PX
        for group_index, is_member in enumerate((is_promising, is_confirmed_target, has_region)):
            if is_member:
                row, margin = boxes[group_index, counts[group_index]], margins[group_index]
                row[0], row[1] = track["left"] - margin, track["top"] - margin
                row[2], row[3] = track["width"] + 2 * margin, track["height"] + 2 * margin
                counts[group_index] += 1
    return boxes[0, : counts[0]], boxes[1, : counts[1]], boxes[2, : counts[2]]


@kernel
def _record_measurements(
    tracks: np.ndarray, first_chroma: int, path_cost: np.ndarray, grid: tuple, noise_std: float
) -> None:
    for track in tracks:
        if track["miss_count"] > 0:
            track["miss_count"] -= track["is_idle"]
            continue
        costs = get_path_cost(path_cost, grid, get_box(track))
        track["is_in_sky"] = is_in_sky(costs, track["contrast"], noise_std)
        track["detector_score"] = compute_sky_score(costs[0], noise_std)
        track["is_chroma"] = track["measurement_index"] >= first_chroma
        if track["refined_width"] > 0 and not _has_reliable_box(track):
            # A blob in clutter is only the part of its target that has changed.
            track["width"], track["height"] = track["refined_width"], track["refined_height"]
            track["left"], track["top"] = (
                track["x"] - track["width"] / 2,
                track["y"] - track["height"] / 2,
            )


@kernel
def _get_verification_intervals(tracks: np.ndarray) -> np.ndarray:
    intervals = np.zeros(len(tracks))
    for index in range(len(tracks)):
        track = tracks[index]
        count, is_missed = track["verification_count"], track["miss_count"] > 0
        min_hit_count = _MIN_HIT_COUNT - track["is_chroma"]
        if track["hit_count"] < min_hit_count or (is_missed and track["evidence"] <= 0):
            intervals[index] = np.inf
        elif track["evidence"] < REJECTION_EVIDENCE and track["logit"] <= 0:
            is_refuted = track["logit"] < -_DECISIVE_LOGIT
            base_interval = _REFUTED_INTERVAL_S if is_refuted else _REJECTED_INTERVAL_S
            intervals[index] = min(base_interval * count, _MAX_REJECTED_INTERVAL_S)
        elif count >= _SETTLING_VERIFICATION_COUNT and track["logit"] > 0 and is_segmented(track):
            is_certain = track["logit"] > _DECISIVE_LOGIT
            intervals[index] = _CERTAIN_INTERVAL_S if is_certain else _SETTLED_INTERVAL_S
    return intervals


@kernel
def _is_hovering(track: np.void) -> bool:
    """Return whether a confirmed track stands still, with the contrast that it had in flight."""
    if track["id"] == 0 or track["miss_count"] > 0 or track["flight_contrast"] == 0:
        return False
    speed = math.hypot(track["velocity_x"], track["velocity_y"])
    low, high = _HOVER_CONTRAST_RATIOS
    is_unchanged = low < track["contrast"] / track["flight_contrast"] < high
    return bool(is_unchanged and speed < _MAX_HOVER_SPEED * get_size(track))


@kernel
def _support_hovering_tracks(
    tracks: np.ndarray, indices: np.ndarray, logits: np.ndarray
) -> np.ndarray:
    """Raise the logits of hovering tracks in place, and record the contrast of flying ones."""
    for row in range(len(indices)):
        track = tracks[indices[row]]
        distance = math.hypot(track["drift_x"], track["drift_y"]) / get_size(track)
        if _is_hovering(track):
            logits[row] = max(logits[row], _MIN_HOVER_LOGIT)
        elif logits[row] > 0 and distance > _MIN_FLIGHT_DISTANCE and track["miss_count"] == 0:
            track["flight_contrast"] = track["contrast"]
    return logits


@kernel
def _refine_cluttered_boxes(
    tracks: np.ndarray, indices: np.ndarray, outputs: np.ndarray, slot: int, stamp: float
) -> None:
    for row in range(len(indices)):
        track = tracks[indices[row]]
        was_missed = track["miss_count"] > 0
        if not _has_reliable_box(track):
            refine_boxes(tracks, indices[row : row + 1], outputs[row : row + 1], slot, stamp)
        # A target that only the verifier has located is no longer distinct.
        if was_missed and track["miss_count"] == 0:
            track["signal_to_clutter_ratio"] = 0
        is_target = track["logit"] > 0
        track["refined_width"], track["refined_height"] = (
            is_target * track["width"],
            is_target * track["height"],
        )


@kernel
def _is_confirmable(tracks: np.ndarray, index: int, image_width: int) -> bool:
    """A racing track needs less evidence, since it crosses the image within a few keyframes."""
    track = tracks[index]
    speed = math.hypot(track["velocity_x"], track["velocity_y"]) / image_width
    is_racing = speed > _MIN_RACING_SPEED and track["hit_count"] >= _MIN_RACING_HIT_COUNT
    min_evidence = REPORT_EVIDENCE if is_racing else _CONFIRMATION_EVIDENCE
    return bool(track["id"] == 0 and track["evidence"] >= min_evidence)


@kernel
def _has_confirmable_track(tracks: np.ndarray, image_width: int) -> bool:
    has_track = False
    for index in range(len(tracks)):
        has_track |= _is_confirmable(tracks, index, image_width)
    return has_track


@kernel
def _review_tracks(tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which tracks to keep, and the indices of those that may continue a lost one."""
    keep_mask, confirmable, count = (
        np.empty(len(tracks), np.bool_),
        np.empty(len(tracks), np.int64),
        0,
    )
    for index in range(len(tracks)):
        track = tracks[index]
        # A rejected tentative track stays, so that its clutter does not start new ones.
        keep_mask[index] = track["id"] == 0 or track["evidence"] >= REJECTION_EVIDENCE
        if track["id"] == 0 and track["evidence"] >= REPORT_EVIDENCE:
            confirmable[count], count = index, count + 1
    return keep_mask, confirmable[:count]


@kernel
def _find_predecessor(tracks: np.ndarray, index: int, image_width: int) -> int:
    """Return the nearest confirmed track that `tracks[index]` may continue, or −1."""
    track, best, best_distance = tracks[index], -1, _MAX_HANDOVER_DISTANCE * image_width
    for candidate in range(len(tracks)):
        other = tracks[candidate]
        gap = track["start_time"] - other["last_update_time"]
        size_ratio = (get_size(track) + 3) / (get_size(other) + 3)
        distance = math.hypot(track["x"] - other["x"], track["y"] - other["y"])
        is_lost = other["id"] > 0 and other["miss_count"] > 1
        is_similar = max(size_ratio, 1 / size_ratio) < _MAX_HANDOVER_SIZE_RATIO
        if (
            is_lost
            and is_similar
            and -_MAX_HANDOVER_OVERLAP_S < gap < _MAX_HANDOVER_GAP_S
            and distance < best_distance
        ):
            best, best_distance = candidate, distance
    return best


@kernel
def _report_tracks(
    tracks: np.ndarray, stamp: float, width: int, height: int, is_verified: bool
) -> np.ndarray:
    rows, count = np.empty((len(tracks), 6)), 0
    for track in tracks:
        if is_verified:
            is_recent = (
                track["miss_count"] <= 1 or stamp - track["last_update_time"] <= _MAX_COAST_TIME_S
            )
            is_reported = is_recent and track["evidence"] >= REPORT_EVIDENCE
            score = compute_score(track["evidence"])
        else:
            is_reported, score = (
                track["miss_count"] == 0,
                track["hit_count"] / (track["hit_count"] + 2),
            )
        if is_reported and track["id"] > 0 and 0 <= track["x"] < width and 0 <= track["y"] < height:
            row = rows[count]
            row[0], row[1], row[2], row[3] = (
                track["id"],
                score,
                max(track["left"], 0.0),
                max(track["top"], 0.0),
            )
            row[4] = min(track["left"] + track["width"], width) - row[2]
            row[5] = min(track["top"] + track["height"], height) - row[3]
            count += 1
    return rows[:count]
