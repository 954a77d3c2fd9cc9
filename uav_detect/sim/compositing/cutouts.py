"""Sprites of real aircraft and birds, matted out of images that show them against plain sky."""

import cv2
import numpy as np

from uav_detect.detection import Box

_MIN_SIZE_PX, _MAX_SIZE_PX = 16, 96  # a larger one is reduced
_MARGIN_FRACTION = 0.15
_MIN_CONTRAST_TO_CLUTTER = 9.0
_OPAQUE_CONTRAST_FRACTION = 0.55  # of the peak
_MIN_BOX_ALPHA = 0.25


def extract_cutout(image: np.ndarray, box: Box) -> np.ndarray | None:
    """Return the premultiplied BGRA float32 sprite in `box`, or None if it cannot be matted."""
    margin = 3 + _MARGIN_FRACTION * max(box[2:])
    left, top, right, bottom = np.add(
        (*box[:2], *np.add(box[:2], box[2:])), margin * np.array([-1, -1, 1, 1])
    ).astype(int)
    if min(left, top) < 0 or right > image.shape[1] or bottom > image.shape[0]:
        return None
    colours = np.atleast_3d(image[top:bottom, left:right]) * np.ones(3, np.float32)
    if (scale := _MAX_SIZE_PX / max(colours.shape)) < 1:
        colours = cv2.resize(colours, None, None, scale, scale, cv2.INTER_AREA)
    is_border = np.ones(colours.shape[:2], bool)
    is_border[2:-2, 2:-2] = False
    basis = np.dstack([*np.indices(is_border.shape), np.ones(is_border.shape)])
    sky = basis @ np.linalg.lstsq(basis[is_border], colours[is_border], rcond=None)[0]
    distances = abs(colours - sky).max(axis=2)
    clutter, peak = max(np.quantile(distances[is_border], 0.97), 1.5), distances.max()
    if peak < _MIN_CONTRAST_TO_CLUTTER * clutter:
        return None
    alpha = ((distances - 1.5 * clutter) / (_OPAQUE_CONTRAST_FRACTION * peak)).clip(0, 1)[..., None]
    x, y, width, height = cv2.boundingRect(np.uint8(alpha > _MIN_BOX_ALPHA))
    foreground = (colours - (1 - alpha) * sky).clip(0, 255 * alpha)
    sprite = np.dstack([foreground, alpha])[y : y + height, x : x + width].astype(np.float32)
    return sprite if max(width, height) >= _MIN_SIZE_PX else None
