"""Fixed-size crops of boxes with their context, and box regression relative to a crop.

Boxes have shape (N, 4): left, top, width and height in pixels.
"""

import math

import cv2
import numpy as np

from uav_detect.imaging.pyramid import ImagePyramid

CROP_SIZE = 32  # px

_CROP_FACTOR, _CROP_MARGIN = 1.45, 2  # a crop's side is factor * the box's side + margin in px
_CONTEXT_FACTOR, _CONTEXT_MARGIN = 3.0, 28
_NOMINAL_BOX_FRACTION = 0.6  # of its crop that an aircraft spans
_MIN_ASPECT_RATIO = 0.35  # a crop's shorter side over its longer
_LEVEL_BIAS = 0.2  # octaves: a coarser level is used from this far below its scale
_MAX_LOG_SCALE = math.log(3)
_MIN_BOX_SIDE = 2  # px


def compute_crop_sizes(boxes: np.ndarray) -> np.ndarray:
    """Return the width and height in the image of each box's crop."""
    min_sides = _MIN_ASPECT_RATIO * boxes[:, 2:].max(axis=1, keepdims=True)
    return np.asarray(_CROP_FACTOR * np.maximum(boxes[:, 2:], min_sides) + _CROP_MARGIN)


def extract_crops(pyramid: ImagePyramid, boxes: np.ndarray) -> np.ndarray:
    """Return BGR crops, (N, CROP_SIZE, CROP_SIZE, 3), that show each box and a narrow border."""
    return _resample_windows(pyramid, boxes, compute_crop_sizes(boxes))


def extract_network_inputs(pyramid: ImagePyramid, boxes: np.ndarray) -> list[np.ndarray]:
    """Return each box's detail crop and its square context crop, as (N, size, size, 3) in BGR."""
    context_sides = _CONTEXT_FACTOR * boxes[:, 2:].max(axis=1, keepdims=True) + _CONTEXT_MARGIN
    return [
        extract_crops(pyramid, boxes),
        _resample_windows(pyramid, boxes, context_sides.repeat(2, axis=1)),
    ]


def _resample_windows(
    pyramid: ImagePyramid, boxes: np.ndarray, window_sizes: np.ndarray
) -> np.ndarray:
    """Resample a window around each box's centre, from the level that matches its scale."""
    crops = np.empty((len(boxes), CROP_SIZE, CROP_SIZE, *pyramid.colour[0].shape[2:]), np.uint8)
    steps = window_sizes / CROP_SIZE
    origins = boxes[:, :2] + boxes[:, 2:] / 2 - steps * (CROP_SIZE - 1) / 2
    levels = np.clip(np.log2(steps.max(axis=1)) + _LEVEL_BIAS, 0, len(pyramid.grey) - 1).astype(int)
    scales = 0.5 ** levels[:, None]
    transforms = np.zeros((len(boxes), 2, 3))
    transforms[:, (0, 1), (0, 1)], transforms[:, :, 2] = steps * scales, origins * scales - 0.5
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for crop, level, transform in zip(crops, levels, transforms, strict=True):
        image = pyramid.colour[level]
        cv2.warpAffine(image, transform, crop.shape[:2], crop, flags, cv2.BORDER_REPLICATE)
    return crops if crops.ndim == 4 else np.stack([crops] * 3, axis=3)


def compute_crop_boxes(boxes: np.ndarray) -> np.ndarray:
    """Return the part of the image that each box's crop shows."""
    sizes = compute_crop_sizes(boxes)
    return np.hstack([boxes[:, :2] + (boxes[:, 2:] - sizes) / 2, sizes])


def encode_box_deltas(boxes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the offset and log size, (N, 4), of each target relative to its box's crop."""
    sizes = compute_crop_sizes(boxes)
    shift = targets[:, :2] + targets[:, 2:] / 2 - boxes[:, :2] - boxes[:, 2:] / 2
    return np.hstack([shift / sizes, np.log(targets[:, 2:] / sizes / _NOMINAL_BOX_FRACTION)])


def decode_box_deltas(boxes: np.ndarray, deltas: np.ndarray) -> np.ndarray:
    """Return the boxes for which `encode_box_deltas` gives `deltas`."""
    crops = compute_crop_sizes(boxes)
    centres = boxes[:, :2] + boxes[:, 2:] / 2 + deltas[:, :2] * crops
    scales = np.exp(np.minimum(deltas[:, 2:], _MAX_LOG_SCALE))
    sizes = np.maximum(crops * _NOMINAL_BOX_FRACTION * scales, _MIN_BOX_SIDE)
    return np.hstack([centres - sizes / 2, sizes])
