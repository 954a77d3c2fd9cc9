"""Mask images as users paint them."""

from pathlib import Path

import cv2
import numpy as np

from uav_detect.errors import UavDetectError
from uav_detect.imaging.validation import MIN_SIDE
from uav_detect.io.sources.image_directory import read_image


def read_mask(file: str) -> np.ndarray | None:
    """Return the image that is black where nothing is to be reported, or None for no `file`."""
    if not file:
        return None
    path = Path(file).expanduser()
    mask = read_image(path)
    # Black painted on a transparent layer is all black once the alpha channel is dropped.
    layers = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if layers.ndim == 3 and layers.shape[2] == 4 and not mask[layers[:, :, 3] > 0].any():
        mask = ~layers[:, :, 3]
    if not mask.any():
        raise UavDetectError(f"the mask {path} is all black, which leaves nothing to watch")
    if min(mask.shape[:2]) < MIN_SIDE:
        mask = mask.repeat(MIN_SIDE, axis=0).repeat(MIN_SIDE, axis=1)
    return mask
