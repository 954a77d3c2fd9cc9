"""Sparse coding by orthogonal matching pursuit, for a whole batch at once."""

import math

import numpy as np

from uav_detect.runtime.jit import kernel

_MIN_ORTHOGONAL_ENERGY = 1e-5  # below this, an atom depends linearly on the selected ones
_MIN_CORRELATION = 1e-6


class SparseCoder:
    """Minimises ‖y − Dx‖² with at most T0 non-zeros in x (the paper's equation 4)."""

    def __init__(self, dictionary: np.ndarray, sparsity: int) -> None:
        self.dictionary = np.ascontiguousarray(dictionary, np.float32)
        """D: one unit-norm atom per row."""
        self.sparsity = sparsity
        """T0."""
        self._gram = self.dictionary @ self.dictionary.T

    def encode_signals(self, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return atom indices and coefficients, each (signal, T0). Unused entries are zero."""
        correlations = np.asarray(signals, np.float32) @ self.dictionary.T
        return _run_matching_pursuit(
            correlations, correlations.view(np.uint32), self._gram, self.sparsity
        )


@kernel
def _run_matching_pursuit(
    correlations: np.ndarray, correlation_bits: np.ndarray, gram: np.ndarray, sparsity: int
) -> tuple[np.ndarray, np.ndarray]:
    """Batch OMP on `correlations`, (signal, atom), which it overwrites with the residuals'."""
    signal_count, atom_count = correlations.shape
    atoms = np.zeros((signal_count, sparsity), np.int32)
    coefficients = np.zeros((signal_count, sparsity), np.float32)
    # Row k: every atom's correlation with the k-th selected one, once that is made orthonormal.
    basis = np.empty((sparsity, atom_count), np.float32)
    for signal in range(signal_count):
        residual, magnitudes = correlations[signal], correlation_bits[signal]
        selected, weights = atoms[signal], coefficients[signal]
        selected_count = 0
        while selected_count < sparsity:
            # Floats order as their bits do, and a maximum of integers vectorises.
            key = np.int64(0)
            for atom in range(atom_count):
                key = max(key, (np.int64(magnitudes[atom]) & 0x7FFFFFFF) << 32 | atom)
            best = key & 0xFFFFFFFF
            orthogonal_energy = gram[best, best]
            for earlier in range(selected_count):
                orthogonal_energy -= basis[earlier, best] ** 2
            if orthogonal_energy < _MIN_ORTHOGONAL_ENERGY or abs(residual[best]) < _MIN_CORRELATION:
                break
            scale = np.float32(1 / math.sqrt(orthogonal_energy))
            step = residual[best] * scale
            selected[selected_count], weights[selected_count] = best, step
            if selected_count + 1 < sparsity:
                for atom in range(atom_count):
                    basis[selected_count, atom] = gram[best, atom] * scale
                for earlier in range(selected_count):
                    projection = basis[earlier, best] * scale
                    for atom in range(atom_count):
                        basis[selected_count, atom] -= projection * basis[earlier, atom]
                for atom in range(atom_count):
                    residual[atom] -= step * basis[selected_count, atom]
            basis[selected_count, best] = orthogonal_energy * scale
            selected_count += 1
        for row in range(selected_count - 1, -1, -1):
            for later in range(row + 1, selected_count):
                weights[row] -= basis[row, selected[later]] * weights[later]
            weights[row] /= basis[row, selected[row]]
    return atoms, coefficients
