"""Iterative box regression. The paper's errors are boxes that are too large or too small."""

import numpy as np

from uav_detect.geometry.box_overlap import suppress_non_maxima
from uav_detect.imaging.pyramid import ImagePyramid
from uav_detect.intruder.single_frame.cnn import BoxRefinementCnn
from uav_detect.intruder.single_frame.crops import decode_box_deltas, extract_network_inputs
from uav_detect.intruder.single_frame.format1_cnn import Format1Cnn

RefinementNetwork = BoxRefinementCnn | Format1Cnn

_MIN_LOGITS = (-5.0, -3.0)  # a box with a lower logit is dropped, in each iteration
_MAX_IOU = 0.7  # of the NMS after each iteration


def refine_boxes(
    network: RefinementNetwork, pyramid: ImagePyramid, boxes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the surviving boxes, (N, 4), after three regressions, and their logits, (N,)."""
    for min_logit in _MIN_LOGITS:
        outputs = network.predict_crops(*extract_network_inputs(pyramid, boxes))
        boxes = decode_box_deltas(boxes, outputs[:, 1:])
        kept = suppress_non_maxima(boxes, outputs[:, 0], _MAX_IOU, len(boxes))
        boxes = boxes[kept[outputs[kept, 0] > min_logit]]
    # The last iteration averages over a horizontal flip.
    inputs = (np.concatenate([x, x[:, :, ::-1]]) for x in extract_network_inputs(pyramid, boxes))
    direct, mirrored = np.split(network.predict_crops(*inputs), 2)
    outputs = (direct + mirrored * (1, -1, 1, 1, 1)) / 2
    return decode_box_deltas(boxes, outputs[:, 1:]), outputs[:, 0]
