"""GRASTA: He, Balzano and Szlam, "Incremental gradient on the Grassmannian for online foreground
and background separation in subsampled video", 2012.

The background is a subspace U. Each frame v is fitted to it in the ℓ1 sense on a sample of its
pixels, and U then takes one step along a geodesic.
"""

from collections.abc import Sequence

import numpy as np

from benchmarks.baselines.boxes import find_component_boxes
from uav_detect.detection import Box

_RANK = 5
_TRAINING_FRAME_COUNT, _TRAINING_PASS_COUNT = 20, 3
_SAMPLE_FRACTION = 0.3
_RHO, _ADMM_ITERATION_COUNT = 0.5, 12  # ρ is per grey level


class Subspace:
    def __init__(self, basis: np.ndarray, rng: np.random.Generator) -> None:
        self.basis = np.ascontiguousarray(basis, np.float32)
        """Uᵀ: an orthonormal row for each dimension."""
        self._rng = rng

    def update_basis(self, frame: np.ndarray, step: float) -> np.ndarray:
        """Return the background Uw of a flat `frame`, and move U by `step` grey levels."""
        sample = np.flatnonzero(self._rng.random(len(frame), np.float32) < _SAMPLE_FRACTION)
        sampled = self.basis.take(sample, axis=1)
        weights, multiplier = _solve_l1_regression(sampled, frame[sample])
        background = weights @ self.basis

        # The gradient is Γwᵀ, with Γ the multiplier minus its projection on the subspace.
        gamma = -(sampled @ multiplier) @ self.basis
        gamma[sample] += multiplier
        gamma_norm, weights_norm = np.linalg.norm(gamma), np.linalg.norm(weights)
        if gamma_norm > 0 and weights_norm > 0:
            angle = step * gamma_norm / weights_norm
            # cos θ − 1, in a form that is accurate in single precision.
            change = -2 * np.sin(angle / 2) ** 2 / weights_norm * background
            change -= np.sin(angle) / gamma_norm * gamma
            self.basis += np.outer(weights / weights_norm, change)
        return background


def _solve_l1_regression(basis: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ADMM for min ‖s‖₁ with Uw + s = v. Returns w, and y + ρ(Uw + s − v)."""
    pseudoinverse = np.linalg.pinv((basis @ basis.T).astype(float)).astype(np.float32) @ basis
    outliers, dual = np.zeros_like(values), np.zeros_like(values)
    for _ in range(_ADMM_ITERATION_COUNT):
        weights = pseudoinverse @ (values - outliers - dual / _RHO)
        residual = values - weights @ basis
        outliers = residual - dual / _RHO
        outliers -= np.clip(outliers, -1 / _RHO, 1 / _RHO)
        dual += _RHO * (outliers - residual)
    return weights, dual + _RHO * (outliers - residual)


def detect_with_grasta(
    frames: Sequence[np.ndarray], threshold: float = 20, step: float = 2
) -> list[list[Box]]:
    """`threshold` and `step` are in grey levels. The training frames get no boxes."""
    training = np.array([frame.ravel() for frame in frames[:_TRAINING_FRAME_COUNT]], np.float32)
    # The principal subspace needs far fewer training passes than a random initialisation.
    basis = np.linalg.svd(training, full_matrices=False)[2][:_RANK]
    subspace = Subspace(basis, np.random.default_rng(0))
    for _ in range(_TRAINING_PASS_COUNT):
        for vector in training:
            subspace.update_basis(vector, step)
    boxes: list[list[Box]] = [[] for _ in training]
    for frame in frames[_TRAINING_FRAME_COUNT:]:
        vector = frame.ravel().astype(np.float32)
        foreground = np.abs(vector - subspace.update_basis(vector, step)) > threshold
        boxes.append(find_component_boxes(foreground.reshape(frame.shape)))
    return boxes
