"""Which frames belong to the sequence, and whether an empty result means an empty sky."""

import math
from enum import Enum, auto

import numpy as np

from uav_detect.imaging.freeze_detection import FreezeDetector
from uav_detect.imaging.obstruction_detection import ObstructionDetector
from uav_detect.imaging.patch_sample import sample_patches
from uav_detect.imaging.timestamps import OutOfOrderDetector, StalledStampDetector

_MAX_TIME_STEP_S = 1.0  # that one frame counts for: a gap is no evidence of anything
_SAMPLE_PERIOD_S = 0.15
_OBSTRUCTION_TIMEOUT_S = 2.0  # longer than a thermal shutter, a wiper or a fast pan lasts
_RECOVERY_TIME_S = 0.5
_OVERLOAD_EMA_WEIGHT = 0.05  # of the newest frame
_MAX_OVERLOAD_FRACTION = 0.5


class StreamState(str, Enum):
    """In any state but WATCHING, targets may be missed. The values are published."""

    LEARNING = "learning"
    WATCHING = "watching"
    FROZEN = "frozen"
    BLANK = "blank"
    """The lens is covered, fogged, smeared or blinded, or the scene is dark."""
    OVERLOADED = "overloaded"

    __str__ = str.__str__


class FrameStatus(Enum):
    FIRST = auto()
    """The first of all, of another size or dtype, or after a clock reset."""
    NEXT = auto()
    SAME_STAMP = auto()
    OUT_OF_ORDER = auto()


class StreamMonitor:
    """Per frame: `add_frame`, then `record_result` if the detector learns or can overload."""

    def __init__(self, *, is_trained: bool = True) -> None:
        self._is_trained = is_trained
        self._order_detector, self._stall_detector = OutOfOrderDetector(), StalledStampDetector()
        self._image_format: tuple[tuple[int, ...], np.dtype] | None = None
        self._stamp = -math.inf
        self._reset_image_analysis()

    @property
    def state(self) -> StreamState:
        if self._is_blank:
            return StreamState.BLANK
        if self._is_frozen or self._stall_detector.was_stalled:
            return StreamState.FROZEN
        if self._overload_fraction > _MAX_OVERLOAD_FRACTION:
            return StreamState.OVERLOADED
        return StreamState.WATCHING if self._is_trained else StreamState.LEARNING

    @property
    def is_image_lost(self) -> bool:
        """Whether the image is obstructed or has stopped now. `state` waits to see if it lasts."""
        return self._is_obstructed or self._is_frozen or self._freeze_detector.has_stopped

    def add_frame(self, image: np.ndarray, stamp: float) -> FrameStatus:
        """Take an image from `validate_image`, not tone-mapped, and its stamp in seconds."""
        self._stall_detector.is_stalled(stamp)
        dt, image_format = stamp - self._stamp, (image.shape[:2], image.dtype)
        if is_new_format := image_format != self._image_format:
            self._image_format = image_format
            self._reset_image_analysis()
        elif self._order_detector.is_out_of_order(dt):
            return FrameStatus.OUT_OF_ORDER
        elif dt == 0:
            return FrameStatus.SAME_STAMP
        self._stamp = stamp
        is_first = is_new_format or dt < 0
        self._time += 0.0 if is_first else min(dt, _MAX_TIME_STEP_S)
        if is_first or self._time - self._sample_time >= _SAMPLE_PERIOD_S:
            self._analyse_image(image)
        return FrameStatus.FIRST if is_first else FrameStatus.NEXT

    def record_result(self, *, is_trained: bool, is_overloaded: bool) -> None:
        self._is_trained = is_trained
        self._overload_fraction += _OVERLOAD_EMA_WEIGHT * (is_overloaded - self._overload_fraction)

    def _reset_image_analysis(self) -> None:
        self._obstruction_detector = ObstructionDetector()
        self._freeze_detector = FreezeDetector()
        self._time = self._sample_time = 0.0  # seconds of video, without clock resets and gaps
        self._is_obstructed = self._is_blank = self._is_frozen = False
        self._transition_time = self._overload_fraction = 0.0

    def _analyse_image(self, image: np.ndarray) -> None:
        sample, time = sample_patches(image), self._time
        dt, self._sample_time = time - self._sample_time, time
        self._is_frozen = self._freeze_detector.is_frozen(image, sample, time)
        self._is_obstructed = self._obstruction_detector.is_obstructed(image, sample, time, dt)
        if self._is_obstructed == self._is_blank:
            self._transition_time = time
        elif time - self._transition_time > (
            _RECOVERY_TIME_S if self._is_blank else _OBSTRUCTION_TIMEOUT_S
        ):
            self._is_blank, self._transition_time = self._is_obstructed, time
