"""The ground detector: the paper's method proposes; a learned verifier confirms and classifies."""

import math
from dataclasses import replace

import numpy as np

from uav_detect.detection import Detection
from uav_detect.geometry.polygons import parse_polygons
from uav_detect.ground.appearance_search import AppearanceSearch
from uav_detect.ground.classification.motion_classifier import extend_histories
from uav_detect.ground.classification.track_classifier import TrackClassifier, select_class_logits
from uav_detect.ground.foreground_detector import ForegroundDetector
from uav_detect.ground.measurement_extraction import (
    drop_chroma_fragments,
    drop_overlapping_blobs,
    extract_measurements,
    keep_strongest,
)
from uav_detect.ground.measurement_sources import select_measurement_sources
from uav_detect.ground.parameters import GroundParameters
from uav_detect.ground.preprocessing import (
    FramePreprocessor,
    PreprocessedFrame,
    UvPlanes,
    validate_uv_planes,
)
from uav_detect.ground.track_verifier import GroundVerifier
from uav_detect.ground.tracker import MAX_TARGET_COUNT, GroundTracker
from uav_detect.imaging.exclusion_mask import ExclusionMask
from uav_detect.imaging.freeze_detection import DuplicateFrameDetector
from uav_detect.imaging.stream_monitor import FrameStatus, StreamMonitor, StreamState
from uav_detect.imaging.timestamps import validate_stamp
from uav_detect.imaging.validation import convert_to_grey, validate_image
from uav_detect.imaging.warmup import warm_up_detector
from uav_detect.tracking.verification.keyframes import KeyframeBuffer

_KEYFRAME_INTERVAL_S = 0.12  # the frame that is nearest to it becomes the next keyframe
# Every frame is searched while the camera moves, and for this long after.
_MAX_STILL_SHIFT_PX, _SETTLING_TIME_S = 1.0, 0.5


class _Plane:
    """The stages that the grey plane and the colour plane each have."""

    def __init__(
        self, image: np.ndarray, patch_mask: np.ndarray, parameters: GroundParameters
    ) -> None:
        self.foreground = ForegroundDetector(image, patch_mask, parameters)
        self.keyframes = KeyframeBuffer(image, (1, 1, 2))
        self._total_shift = (0.0, 0.0)

    def add_keyframe(
        self, frame: PreprocessedFrame, stamp: float, slot: int | None = None
    ) -> tuple[KeyframeBuffer, float]:
        """Return the keyframes with `frame` added, and its noise."""
        self.keyframes.add_frame(frame.image, stamp, slot)
        self.keyframes.add_flow(np.subtract([[self._total_shift]], frame.total_shift))
        self._total_shift = frame.total_shift
        return self.keyframes, frame.noise_std


class GroundDetector:
    """Detects airborne targets in the frames of one fixed or pan-tilt camera.

    Black pixels of `mask` are excluded. A new image size or dtype, or a clock reset, resets the
    detector. An out-of-order frame returns the previous detections.
    """

    def __init__(
        self, parameters: GroundParameters | None = None, *, mask: np.ndarray | None = None
    ) -> None:
        self.mask = mask
        self.alerts: list[Detection] = []
        """The detections that were confirmed as a drone in the latest frame."""
        self._tracker = GroundTracker()
        self._detections: list[Detection] = []
        self._chroma: _Plane | None = None
        self._camera_motion_time = self._previous_stamp = -math.inf
        self.set_parameters(parameters or GroundParameters())

    def detect(
        self, image: np.ndarray, stamp: float, *, uv_planes: UvPlanes | None = None
    ) -> list[Detection]:
        """Return the targets in a grey, BGR or BGRA `image`, taken at `stamp` seconds.

        Decoded video needs no conversion: pass its full-range luma as `image`, and its uint8 U
        and V planes, of any subsampling, as `uv_planes`.
        """
        grey, stamp, self.alerts = convert_to_grey(image), validate_stamp(stamp), []
        if uv_planes is not None:
            validate_uv_planes(uv_planes)
        status = self._stream_monitor.add_frame(grey, stamp)
        if status is FrameStatus.OUT_OF_ORDER:
            return list(self._detections)
        if status is FrameStatus.FIRST or not self._has_stages:
            self._start_sequence(grey, stamp)
            self.warm_up(validate_image(image))
        p, tracker, foreground = self.parameters, self._tracker, self._grey.foreground
        is_duplicate = self._duplicate_detector.is_duplicate(grey, stamp)
        if is_duplicate and p.steady and foreground.is_trained:
            return list(self._detections)

        frame = self._preprocessor.process_frame(grey, stamp)
        if frame.shift is None or max(map(abs, frame.shift)) > _MAX_STILL_SHIFT_PX:
            self._camera_motion_time = stamp
        min_interval = _KEYFRAME_INTERVAL_S - (stamp - self._previous_stamp) / 2
        self._previous_stamp = stamp
        is_keyframe = (p.confirm or p.classify) and self._grey.keyframes.is_due(stamp, min_interval)
        is_searched = is_keyframe or self._needs_search(frame, stamp)
        priority_boxes, target_boxes, regions = tracker.predict_tracks(
            frame, stamp, is_keyframe, is_searched
        )
        measurements, sky_map, was_reset, is_overloaded = (
            foreground.detect_blobs(frame, stamp, priority_boxes, target_boxes)
            if is_searched
            else foreground.search_regions(frame, regions, priority_boxes)
        )
        if was_reset:
            self._preprocessor.request_noise_update()
        if p.outline:
            measurements = extract_measurements(frame, tracker.tracks, measurements, sky_map)
        measurements = self._exclusion_mask.filter_measurements(measurements)
        is_overloaded |= len(measurements) > MAX_TARGET_COUNT
        measurements = keep_strongest(measurements, MAX_TARGET_COUNT)
        if p.confirm:
            select_measurement_sources(tracker.tracks, measurements)
            measurements = self._appearance_search.add_measurements(
                measurements, frame.image, tracker.tracks, stamp, self._is_camera_moving(stamp)
            )

        chroma = None
        if self._chroma:
            measurements = drop_chroma_fragments(measurements, tracker.tracks)
        if is_keyframe and p.confirm:
            chroma = self._preprocessor.extract_chroma(image, uv_planes, frame)
        chroma_blobs = (
            self._detect_chroma_blobs(chroma, stamp, target_boxes, measurements) if chroma else ()
        )
        if len(chroma_blobs):
            measurements = np.concatenate([measurements, chroma_blobs])
        tracker.update_tracks(measurements, len(chroma_blobs), frame, sky_map)
        if not p.confirm:
            tracker.confirm_all_tracks()
        class_logits = self._verify_tracks(frame, chroma, stamp) if is_keyframe else {}

        rows = tracker.report_tracks(grey.shape, p.confirm)
        # The verifier can follow a track into the excluded area, without any measurement.
        rows = self._exclusion_mask.filter_rows(rows).tolist()
        self._detections, self.alerts = self._classifier.label_tracks(
            rows, class_logits, frame, stamp
        )
        self._stream_monitor.record_result(
            is_trained=foreground.is_trained, is_overloaded=is_overloaded
        )
        return list(self._detections)

    @property
    def state(self) -> StreamState:
        """`watching`, or why targets may be missed: learning, frozen, blank or overloaded."""
        return self._stream_monitor.state

    def warm_up(self, image: np.ndarray) -> None:
        """Load or compile the kernels for the pixel type of `image`. `detect` does this itself."""
        if image.dtype == np.uint8:  # a grey image may come with `uv_planes`
            image = np.zeros((1, 1, 3), np.uint8)
        warm_up_detector(GroundDetector, replace(self.parameters, exclude=""), image)

    def set_parameters(self, parameters: GroundParameters) -> None:
        """Replace the parameters, and reset. If this raises, nothing has changed."""
        self.verifier, self.parameters = GroundVerifier(parameters.model), parameters
        self.reset()

    def reset(self) -> None:
        """Discard the background model and the tracks. Ids are not reused."""
        self._stream_monitor, self._has_stages = StreamMonitor(is_trained=False), False
        self._detections = []

    def _is_camera_moving(self, stamp: float) -> bool:
        return stamp - self._camera_motion_time < _SETTLING_TIME_S

    def _needs_search(self, frame: PreprocessedFrame, stamp: float) -> bool:
        """Return whether a frame between keyframes is searched whole, not only in regions."""
        p = self.parameters
        if self._is_camera_moving(stamp):
            return True
        can_track = p.confirm and p.outline and self._grey.foreground.is_trained
        return not can_track or self._tracker.schedule_search(frame.noise_std)

    def _detect_chroma_blobs(
        self,
        chroma: PreprocessedFrame,
        stamp: float,
        target_boxes: np.ndarray,
        measurements: np.ndarray,
    ) -> np.ndarray:
        """Return the blobs of the colour plane that overlap none of `measurements`."""
        self._chroma = self._chroma or _Plane(chroma.image, self._patch_mask, self.parameters)
        foreground = self._chroma.foreground
        blobs = foreground.detect_blobs(chroma, stamp, target_boxes[:0], target_boxes).blobs
        return self._exclusion_mask.filter_measurements(drop_overlapping_blobs(blobs, measurements))

    def _verify_tracks(
        self, frame: PreprocessedFrame, chroma: PreprocessedFrame | None, stamp: float
    ) -> dict[int, np.ndarray]:
        """Run the verifier on a keyframe, and return the class logits that it gave, by track id."""
        tracker, planes = self._tracker, [self._grey.add_keyframe(frame, stamp)]
        if chroma and self._chroma:
            planes.append(self._chroma.add_keyframe(chroma, stamp, self._grey.keyframes.slot))
        tracks = tracker.tracks
        extend_histories(tracks, stamp, frame.total_shift)
        verification = self.verifier.verify_tracks(
            tracks, tracker.get_verification_intervals(), planes
        )
        if len(verification.indices) == 0:
            return {}
        tracker.apply_verification(verification, self._grey.keyframes)
        if self.parameters.confirm:
            tracker.confirm_tracks()
        return select_class_logits(tracks, verification)

    def _start_sequence(self, image: np.ndarray, stamp: float) -> None:
        p, self._has_stages = self.parameters, False  # a mask that does not fit raises
        self._exclusion_mask = ExclusionMask(image.shape, parse_polygons(p.exclude), self.mask)
        self._patch_mask = self._exclusion_mask.compute_patch_mask(p.patch_width, p.patch_height)
        self._preprocessor = FramePreprocessor(stabilize=p.steady)
        self._grey = _Plane(image, self._patch_mask, p)
        self._chroma, self._duplicate_detector = None, DuplicateFrameDetector(math.inf)
        self._camera_motion_time = self._previous_stamp = -math.inf
        self._tracker.start_sequence(image)
        self._appearance_search = AppearanceSearch(self._exclusion_mask, stamp)
        self._classifier = TrackClassifier(p, self.verifier.format1_classifier)
        self._has_stages = True
