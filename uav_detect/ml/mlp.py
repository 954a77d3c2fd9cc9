"""A multilayer perceptron with ReLU activations, which evaluates format-1 models."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np


@dataclass(frozen=True)
class Mlp:
    layers: tuple[tuple[np.ndarray, np.ndarray], ...]
    """Per layer: weights, shape (inputs, outputs), and biases, shape (outputs,)."""

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Return logits, shape (n, classes), or (n, 1) for two classes, of (n, inputs) features."""
        activations = features
        for weights, biases in self.layers[:-1]:
            activations = np.maximum(activations @ weights + biases, 0)
        return np.asarray(activations @ self.layers[-1][0] + self.layers[-1][1])

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], input_size: int, output_size: int
    ) -> "Mlp":
        """Build the network from a model file's arrays, and validate their shapes."""
        layer_count = sum(name.startswith("weights_") for name in arrays)
        layers = tuple((arrays[f"weights_{n}"], arrays[f"biases_{n}"]) for n in range(layer_count))
        sizes = [input_size, *(len(biases) for _, biases in layers)]
        shapes = [weights.shape for weights, _ in layers]
        if sizes[-1] != output_size or shapes != list(pairwise(sizes)):
            raise ValueError(
                f"weight shapes {shapes} do not map {input_size} inputs to {output_size} outputs"
            )
        return cls(layers)
