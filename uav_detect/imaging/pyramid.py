"""Conversion to 8 bits, and the image pyramid."""

import cv2
import numpy as np

from uav_detect.imaging.tone_mapping import equalize_to_uint8
from uav_detect.imaging.validation import validate_image

_MIN_LEVEL_SIDE = 8  # px


def convert_to_uint8(image: np.ndarray) -> np.ndarray:
    """Return a contiguous grey or BGR image in uint8. Deeper images are tone-mapped."""
    image = validate_image(image)
    if image.ndim == 3 and image.shape[2] == 4:
        image = cv2.cvtColor(image, cv2.COLOR_BGRA2BGR)
    return np.ascontiguousarray(image) if image.dtype == np.uint8 else equalize_to_uint8(image)


def downsample_image(image: np.ndarray, output: np.ndarray | None = None) -> np.ndarray:
    """Return the mean of each 2x2 block. An odd last row or column is dropped."""
    height, width = image.shape[0] // 2, image.shape[1] // 2
    return cv2.resize(
        image[: 2 * height, : 2 * width], (width, height), output, 0, 0, cv2.INTER_AREA
    )


class ImagePyramid:
    """An 8-bit grey or BGR image at full size, half size and so on: level n has scale 2**-n."""

    def __init__(self, image: np.ndarray) -> None:
        self.colour = [image]
        """The levels with the channels of the input. There is one more than in `grey`."""
        while len(self.colour) < 2 or min(self.colour[-1].shape[:2]) >= _MIN_LEVEL_SIDE:
            self.colour.append(downsample_image(self.colour[-1]))
        self.grey = [
            level if level.ndim == 2 else cv2.cvtColor(level, cv2.COLOR_BGR2GRAY)
            for level in self.colour[:-1]
        ]
