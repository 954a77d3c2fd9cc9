"""The sc-SPM feature extractor: grey crops in, feature vectors for a linear classifier out."""

import math
from collections.abc import Mapping

import numpy as np

from uav_detect.ml.scspm.dense_sift import ORIENTATION_COUNT, compute_dense_sift
from uav_detect.ml.scspm.ksvd import learn_dictionary
from uav_detect.ml.scspm.sparse_coding import SparseCoder
from uav_detect.ml.scspm.spatial_pooling import count_pyramid_cells, max_pool_codes

_MAX_TRAINING_CROPS = 4000
_MAX_TRAINING_DESCRIPTORS = 40_000


class ScSpm:
    """Dense SIFT on cells of `cell` px, sparse codes, and a pyramid of `depth` levels.

    Crops are (crop, height, width), on the scale of 8-bit grey levels.
    """

    def __init__(self, dictionary: np.ndarray, sparsity: int, cell: int, depth: int) -> None:
        self.coder = SparseCoder(dictionary, sparsity)
        self.cell, self.depth = cell, depth
        self.span = math.isqrt(dictionary.shape[1] // ORIENTATION_COUNT)
        """Cells along a descriptor's side."""
        self.length = count_pyramid_cells(depth) * len(dictionary)
        """The length of a feature vector."""

    @classmethod
    def learn_from_crops(
        cls,
        crops: np.ndarray,
        rng: np.random.Generator,
        *,
        atoms: int = 256,
        sparsity: int = 3,
        cell: int = 4,
        span: int = 4,
        depth: int = 3,
    ) -> "ScSpm":
        """Learn the dictionary from a sample of these crops' descriptors."""
        sample = compute_dense_sift(
            crops[rng.permutation(len(crops))[:_MAX_TRAINING_CROPS]], cell, span
        )
        sample = sample.reshape(-1, sample.shape[-1])
        sample = sample[rng.permutation(len(sample))[:_MAX_TRAINING_DESCRIPTORS]]
        return cls(learn_dictionary(sample, atoms, sparsity, rng), sparsity, cell, depth)

    def extract_features(self, crops: np.ndarray) -> np.ndarray:
        """Return features of shape (crop, `length`). Most are zero."""
        descriptors = compute_dense_sift(crops, self.cell, self.span)
        atoms, coefficients = self.coder.encode_signals(
            descriptors.reshape(-1, descriptors.shape[-1])
        )
        code_shape = (*descriptors.shape[:3], self.coder.sparsity)
        atom_count = len(self.coder.dictionary)
        return max_pool_codes(
            atoms.reshape(code_shape), coefficients.reshape(code_shape), atom_count, self.depth
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that a model file stores."""
        layout = np.array([self.coder.sparsity, self.cell, self.depth])
        return {"dictionary": self.coder.dictionary, "sparsity_cell_depth": layout}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ScSpm":
        dictionary = arrays["dictionary"]
        sparsity, cell, depth = (int(value) for value in arrays["sparsity_cell_depth"])
        if min(sparsity, cell, depth, len(dictionary)) < 1 or dictionary.ndim != 2:
            raise ValueError("the dictionary or its layout is empty")
        scspm = cls(dictionary, sparsity, cell, depth)
        if scspm.span**2 * ORIENTATION_COUNT != dictionary.shape[1]:
            raise ValueError("the atoms are not SIFT descriptors")
        return scspm
