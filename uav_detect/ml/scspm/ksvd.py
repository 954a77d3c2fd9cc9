"""Learning an over-complete dictionary with K-SVD (Aharon, Elad and Bruckstein, 2006)."""

import numpy as np

from uav_detect.errors import UavDetectError
from uav_detect.ml.scspm.sparse_coding import SparseCoder

_MAX_ATOM_CORRELATION = 0.99  # an atom that correlates more with another is replaced
_MIN_SIGNAL_NORM = 1e-3


def learn_dictionary(
    signals: np.ndarray,
    atom_count: int,
    sparsity: int,
    rng: np.random.Generator,
    iteration_count: int = 10,
) -> np.ndarray:
    """Return `atom_count` unit-norm rows, of which `sparsity` approximate each row of `signals`."""
    signals = np.asarray(signals, np.float32)
    signals = signals[np.linalg.norm(signals, axis=1) > _MIN_SIGNAL_NORM]
    if len(signals) < atom_count:
        raise UavDetectError(
            f"a dictionary of {atom_count} atoms needs as many patches with detail, "
            f"not {len(signals)}"
        )
    dictionary = _normalize_rows(signals[rng.choice(len(signals), atom_count, replace=False)])
    for _ in range(iteration_count):
        atoms, coefficients = SparseCoder(dictionary, sparsity).encode_signals(signals)
        residuals = signals - np.einsum("nk,nkd->nd", coefficients, dictionary[atoms])
        worst_indices = iter(np.argsort(-np.linalg.norm(residuals, axis=1), kind="stable"))
        for atom in range(atom_count):
            signal_indices, slots = np.nonzero((atoms == atom) & (coefficients != 0))
            is_duplicate = (
                np.abs(dictionary[:atom] @ dictionary[atom]).max(initial=0) > _MAX_ATOM_CORRELATION
            )
            if is_duplicate or len(signal_indices) < 2:
                dictionary[atom] = _normalize_rows(signals[next(worst_indices)])
                continue
            # The best rank-1 fit to the other atoms' residual, by a warm-started power iteration.
            weights = coefficients[signal_indices, slots]
            error = residuals[signal_indices] + np.outer(weights, dictionary[atom])
            for _ in range(2):
                dictionary[atom] = _normalize_rows(weights @ error)
                weights = error @ dictionary[atom]
            residuals[signal_indices] = error - np.outer(weights, dictionary[atom])
    return dictionary


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
