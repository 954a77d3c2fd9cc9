"""A convolutional network that classifies a box and regresses it, from crops at two scales."""

import numpy as np

from uav_detect.intruder.single_frame.crops import CROP_SIZE
from uav_detect.ml.onnx_network import OnnxNetwork

OUTPUT_COUNT = 5

_INPUT_SHAPES = [(CROP_SIZE, CROP_SIZE, 3)] * 2


class BoxRefinementCnn(OnnxNetwork):
    def __init__(self, graph: np.ndarray) -> None:
        super().__init__(graph)
        if self.input_shapes != _INPUT_SHAPES:
            raise ValueError(f"the network's inputs are {self.input_shapes}, not {_INPUT_SHAPES}")

    def predict_crops(self, detail: np.ndarray, context: np.ndarray) -> np.ndarray:
        """Return shape (N, 5) for `extract_network_inputs`: a logit, then four box deltas."""
        if not len(detail):
            return np.empty((0, OUTPUT_COUNT), np.float32)
        return self.run_batch(detail, context)[0]
