"""The network of format-1 model files: plain weight matrices, and one 32 px crop as input."""

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

CONTRAST_FLOOR = 6.0  # grey levels: a crop with less contrast is not amplified further
BGR_TO_OPPONENT = np.array([(0.2, 0.5, 0.3), (0, -1, 1), (1, -0.5, -0.5)], np.float32).T

# Kernel size, stride, padding and output channels.
_LAYERS = (
    *((4, 2, 1, 32), (3, 2, 1, 48), (3, 1, 1, 48), (3, 2, 1, 64)),
    *((3, 1, 1, 64), (3, 2, 1, 96), (2, 1, 0, 128), (1, 1, 0, 5)),
)


class Format1Cnn:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.weights = [arrays[f"layer_{n}"].astype(np.float32) for n in range(len(_LAYERS))]
        input_channels = 3
        for weights, (kernel_size, _, _, channels) in zip(self.weights, _LAYERS, strict=True):
            if weights.shape != (kernel_size**2 * input_channels + 1, channels):  # the last is bias
                raise ValueError("the network's layers are inconsistent")
            input_channels = channels

    def predict_crops(self, detail: np.ndarray, _context: np.ndarray) -> np.ndarray:
        """As `BoxRefinementCnn.predict_crops`."""
        values = detail.astype(np.float32) @ BGR_TO_OPPONENT
        values -= values.mean(axis=(1, 2), keepdims=True)
        values /= np.sqrt(3 * (values**2).mean(axis=(1, 2, 3), keepdims=True) + CONTRAST_FLOOR**2)
        for weights, (size, stride, padding, channels) in zip(self.weights, _LAYERS, strict=True):
            padded = np.pad(values, ((0,), (padding,), (padding,), (0,)))
            windows = sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]
            patches = np.moveaxis(windows, 3, -1).reshape(-1, len(weights) - 1)
            outputs = (patches @ weights[:-1] + weights[-1]).reshape(*windows.shape[:3], channels)
            values = outputs.clip(0)
        return np.asarray(outputs[:, 0, 0])
