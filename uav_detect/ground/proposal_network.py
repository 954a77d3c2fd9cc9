"""A fully convolutional network that finds large drones in a single frame."""

from functools import cache

import cv2
import numpy as np

from uav_detect.geometry.box_overlap import compute_intersection_over_minimum
from uav_detect.imaging.pyramid import downsample_image
from uav_detect.ml.model_archive import Arrays, load_model
from uav_detect.ml.onnx_network import OnnxNetwork
from uav_detect.runtime.package_paths import MODEL_DIRECTORY

MODEL_KIND, MODEL_FILE_NAME, FORMAT_VERSION = "proposal network", "proposals.npz", 1
STRIDE_PX = 16
"""Each cell of the output holds a logit, then the box's offset and log size in units of this."""
TARGET_SIZES_PX = (11.0, 48.0)
"""In the network's input."""

_MAX_NORMALIZED_VALUE = 5.3  # a target against plain sky would exceed it many times
_PEAK_KERNEL = np.ones((3, 3), np.uint8)
_MIN_LEVEL_SIDE_PX = 64
_MIN_OVERLAP = 0.5  # of the smaller box


def normalize_image(image: np.ndarray, std: float = 1.0, mean: float = 0.0) -> np.ndarray:
    """Return the network's input: `image` scaled to `std` and `mean`, clipped, as float32."""
    image_mean, image_std = (values.item() for values in cv2.meanStdDev(image))
    gain = std / (image_std or 1.0)
    values = image.astype(np.float32) * np.float32(gain) + np.float32(mean - gain * image_mean)
    return np.asarray(values.clip(-_MAX_NORMALIZED_VALUE, _MAX_NORMALIZED_VALUE, out=values))


@cache
def load_proposal_network() -> OnnxNetwork:
    def build_network(arrays: Arrays) -> OnnxNetwork:
        return OnnxNetwork(arrays["graph"])

    path = MODEL_DIRECTORY / MODEL_FILE_NAME
    return load_model(path, MODEL_KIND, {FORMAT_VERSION: build_network})


def find_proposals(network: OnnxNetwork, image: np.ndarray, min_logit: float) -> np.ndarray:
    """Return a row of logit, left, top, width and height for each peak above `min_logit`."""
    output = network.run_batch(normalize_image(image)[None])[0][0]
    logits = output[0]
    rows, columns = np.nonzero((logits > min_logit) & (logits == cv2.dilate(logits, _PEAK_KERNEL)))
    logit, dx, dy, *log_sizes = output[:, rows, columns]
    sizes = np.exp(log_sizes)
    corners = np.array([columns + dx, rows + dy]) + (1 - sizes) / 2
    return np.vstack([logit, STRIDE_PX * corners, STRIDE_PX * sizes]).T


def search_pyramid(
    network: OnnxNetwork, image: np.ndarray, min_logit: float, max_area: float
) -> np.ndarray:
    """Return the rows of `find_proposals`, best first, from the levels of up to `max_area` px."""
    level_proposals, scale = [np.empty((0, 5))], 1
    while min(image.shape) >= _MIN_LEVEL_SIDE_PX:
        if image.size <= max_area:
            level_proposals.append(find_proposals(network, image, min_logit) * (1, *[scale] * 4))
        image, scale = downsample_image(image), 2 * scale
    proposals = np.concatenate(level_proposals)
    proposals = proposals[np.argsort(-proposals[:, 0])]
    # A coarse level often gives a much larger box around the same drone, which IoU would keep.
    overlaps = find_overlaps(proposals[:, 1:], proposals[:, 1:])
    return np.asarray(proposals[~np.tril(overlaps, -1).any(axis=1)])


def find_overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return, for every pair of boxes, whether most of the smaller one lies in the other."""
    return compute_intersection_over_minimum(first, second) > _MIN_OVERLAP
