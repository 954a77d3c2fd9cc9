"""Frame preprocessing: noise, defective pixels, camera motion, and a plane of colour."""

from typing import NamedTuple

import cv2
import numpy as np

from uav_detect.errors import UavDetectError
from uav_detect.imaging.defective_pixels import DefectivePixelCorrector
from uav_detect.imaging.noise_estimation import NoiseEstimator
from uav_detect.imaging.smoothing import smooth_image
from uav_detect.imaging.validation import view_read_only
from uav_detect.imaging.yuv_planes import upsample_plane
from uav_detect.motion.translation_estimator import TranslationEstimator
from uav_detect.runtime.jit import kernel

_NOISE_INTERVAL_FRAMES = 32
_SMOOTHING_ON_STEPS, _SMOOTHING_OFF_STEPS = 3.0, 2.0  # noise, in quantisation steps
_OFFSET_HYSTERESIS_PX = 0.65
_MIN_CHROMA_RANGE = 6  # grey levels; a thermal camera's BGR frames have less
_CHROMA_SAMPLE_STRIDE = 23
_U_WEIGHT, _V_WEIGHT = 0.448, 1.005  # `_compute_chroma` of BT.601's conversion to BGR
_RED_MINUS_GREEN_PER_V = 2.41

UvPlanes = tuple[np.ndarray, np.ndarray]


class PreprocessedFrame(NamedTuple):
    """A frame and the background's translations (dx, dy) in it, in pixels."""

    image: np.ndarray
    """Grey and read-only, shape (height, width)."""
    noise_std: float
    """In grey levels."""
    shift: tuple[float, float] | None
    """Since the previous frame. None if the camera moved by an unknown amount."""
    total_shift: tuple[float, float]
    """Since the first frame."""
    offset: tuple[int, int]
    """The same in whole pixels, with hysteresis."""


class FramePreprocessor:
    """Without `stabilize`, only the noise is estimated."""

    def __init__(self, stabilize: bool) -> None:
        self._stabilize, self._is_smoothing = stabilize, False
        self._raw_noise, self._smoothed_noise, self._chroma_noise = (
            NoiseEstimator(_NOISE_INTERVAL_FRAMES) for _ in range(3)
        )
        self._corrector, self._motion = DefectivePixelCorrector(), TranslationEstimator()
        self._offset, self._noise_std = (0, 0), 0.0
        self._chroma_shift = (0.0, 0.0)  # the `total_shift` of the latest colour plane

    def process_frame(self, image: np.ndarray, stamp: float) -> PreprocessedFrame:
        """Process the next grey `image`, taken at `stamp` seconds."""
        if not self._stabilize:
            noise_std = self._raw_noise.estimate_noise(image)
            return PreprocessedFrame(image, noise_std, (0.0, 0.0), (0.0, 0.0), (0, 0))
        # A pan over texture would count as noise, so the shift comes first, with the earlier noise.
        raw_image, is_first = image, self._noise_std == 0
        if is_first:
            self._noise_std = self._raw_noise.estimate_noise(raw_image)
        image = self._corrector.correct_frame(raw_image, stamp, self._raw_noise.noise_std)
        if self._is_smoothing:  # a dim target covers several pixels, and sensor noise only one
            image = smooth_image(image)
        shift = self._motion.estimate_shift(image, stamp, self._noise_std)
        if not is_first:
            self._update_noise(raw_image, image, shift or (0.0, 0.0))
        x, y = self._motion.position
        if max(abs(x - self._offset[0]), abs(y - self._offset[1])) > _OFFSET_HYSTERESIS_PX:
            self._offset = round(x), round(y)
        return PreprocessedFrame(image, self._noise_std, shift, (x, y), self._offset)

    def extract_chroma(
        self, image: np.ndarray, uv_planes: UvPlanes | None, frame: PreprocessedFrame
    ) -> PreprocessedFrame | None:
        """Return `frame` with the green-magenta plane of its uint8 `image`; None if it is grey."""
        if uv_planes is None:
            chroma = _compute_chroma_from_bgr(image)
        else:
            chroma = _compute_chroma_from_uv(uv_planes[0], uv_planes[1], image.shape)
        if chroma is None or image.dtype != np.uint8:
            return None
        chroma.flags.writeable = False
        (x, y), (previous_x, previous_y) = frame.total_shift, self._chroma_shift
        self._chroma_shift = frame.total_shift
        noise_std = self._chroma_noise.estimate_noise(chroma, (x - previous_x, y - previous_y))
        return frame._replace(image=chroma, noise_std=noise_std)

    def request_noise_update(self) -> None:
        self._raw_noise.request_update()
        self._smoothed_noise.request_update()

    def _update_noise(
        self, raw_image: np.ndarray, image: np.ndarray, shift: tuple[float, float]
    ) -> None:
        """Estimate the noise of `image`, and decide whether the next one is smoothed."""
        self._noise_std = raw_std = self._raw_noise.estimate_noise(raw_image, shift)
        if self._is_smoothing:
            self._noise_std = max(self._smoothed_noise.estimate_noise(image, shift), raw_std / 3)
        threshold = _SMOOTHING_OFF_STEPS if self._is_smoothing else _SMOOTHING_ON_STEPS
        self._is_smoothing = raw_std > threshold * self._raw_noise.quantization_step


def validate_uv_planes(uv_planes: UvPlanes) -> None:
    formats = [(plane.shape, plane.dtype) for plane in map(np.asarray, uv_planes)]
    shape = formats[0][0] if formats else ()
    if formats != [(shape, np.uint8)] * 2 or len(shape) != 2 or 0 in shape:
        names = [(shape, dtype.name) for shape, dtype in formats]
        raise UavDetectError(f"'uv_planes' must be two uint8 arrays of one 2-D shape, not {names}")


def _compute_chroma_from_bgr(image: np.ndarray) -> np.ndarray | None:
    if image.ndim == 2 or image.shape[2] != 3 or image.dtype != np.uint8:
        return None
    samples = image[::_CHROMA_SAMPLE_STRIDE, ::_CHROMA_SAMPLE_STRIDE]
    if cv2.norm(samples[..., 1], samples[..., 2], cv2.NORM_INF) < _MIN_CHROMA_RANGE:
        return None
    return _compute_chroma(view_read_only(image).reshape(-1)).reshape(image.shape[:2])


def _compute_chroma_from_uv(
    u: np.ndarray, v: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray | None:
    stride = max(_CHROMA_SAMPLE_STRIDE * len(v) // shape[0], 1)
    low, high = cv2.minMaxLoc(v[::stride, ::stride])[:2]
    if _RED_MINUS_GREEN_PER_V * max(128 - low, high - 128) < _MIN_CHROMA_RANGE:
        return None
    chroma = cv2.addWeighted(u, _U_WEIGHT, v, _V_WEIGHT, 128 * (1 - _U_WEIGHT - _V_WEIGHT))
    return upsample_plane(chroma, shape[0], shape[1])


@kernel
def _compute_chroma(pixels: np.ndarray) -> np.ndarray:
    """Return 128 + ((B + 3R) / 4 − G) / 2. Foliage is low on this axis; red and blue are high."""
    chroma = np.empty(len(pixels) // 3, np.uint8)
    for index in range(len(chroma)):
        blue, green, red = pixels[3 * index], pixels[3 * index + 1], pixels[3 * index + 2]
        chroma[index] = np.uint16(1024 + blue + 3 * red - 4 * green) >> 3
    return chroma
