"""Fitting the head of a shipped verifier to a user's clips, without PyTorch."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from uav_detect.tracking.verification.model import CLASS_LOGITS, CLASSES, FLYING, VerifierModel

_BATCH_SIZE = 256
_WEIGHT_PENALTY = 2e-3  # on the squared distance from the shipped head
_SITE_WEIGHT = 0.5  # of each answer's samples together, beside 1 for all the exemplars
_MIN_GROUP_SIZE = 60  # a group with fewer samples counts for less
_MAX_ITERATION_COUNT = 300
_FALSE_ALARM_MARGIN = 2.0  # in logits


def _compute_embeddings(model: VerifierModel, samples: np.ndarray) -> np.ndarray:
    batches = (
        samples[start : start + _BATCH_SIZE] for start in range(0, len(samples), _BATCH_SIZE)
    )
    parts = [
        model.compute_embeddings(batch["stack"].copy(), batch["features"].copy())
        for batch in batches
    ]
    return np.concatenate([np.zeros((0, len(model.head))), *parts])


def fit_head(model: VerifierModel, samples: np.ndarray, *, keep_classes: bool) -> VerifierModel:
    """Return `model` with a head that also fits the `SAMPLE_DTYPE` records, which it mined.

    The model's exemplars keep their present outputs as far as they can, so that it does not
    forget. Without `keep_classes`, the head's classes are learnt from `samples` alone.
    """
    embeddings, exemplars = _compute_embeddings(model, samples), model.exemplars.astype(float)
    outputs, head = exemplars @ model.head, model.head.astype(float)
    exemplar_weights = np.full(len(exemplars), 1 / len(exemplars))
    # What the other classifiers added to the logits stays, so the head may have to outweigh it.
    offsets = samples["logit_offsets"].copy()
    flying_offsets, class_offsets = offsets[:, FLYING], offsets[:, CLASS_LOGITS]
    # A false alarm can earn a bonus only once its logit has fallen, so it needs a margin.
    needs_margin = (samples["is_flying"] == 0) & class_offsets.any(axis=1)
    flying_offsets[needs_margin] = np.maximum(flying_offsets[needs_margin], _FALSE_ALARM_MARGIN)
    padding = (0, len(exemplars)), (0, 0)

    # Class 0 is background, and its logit is fixed at 0 by fitting both columns as a difference.
    is_known = np.isfinite(samples["is_flying"])
    answers, probabilities = samples["is_flying"][is_known].astype(int), expit(outputs[:, FLYING])
    pair = _fit_softmax(
        np.vstack([embeddings[is_known], exemplars]),
        np.vstack([np.eye(2)[answers], np.column_stack([1 - probabilities, probabilities])]),
        np.append(_balance_groups(answers), exemplar_weights),
        np.outer(head[:, FLYING], (-0.5, 0.5)),
        np.pad(np.outer(flying_offsets[is_known], (0, 1)), padding),
    )
    head[:, FLYING] = pair[:, 1] - pair[:, 0]

    is_known = samples["class_index"] >= 0
    answers = samples["class_index"][is_known]
    head[:, CLASS_LOGITS] = _fit_softmax(
        np.vstack([(embeddings * samples["class_weight"][:, None])[is_known], exemplars]),
        np.vstack([np.eye(len(CLASSES))[answers], softmax(outputs[:, CLASS_LOGITS], axis=1)]),
        np.append(
            _balance_groups(answers),
            keep_classes * probabilities / probabilities.sum() * len(CLASSES),
        ),
        head[:, CLASS_LOGITS],
        np.pad(class_offsets[is_known], padding),
    )
    return replace(model, head=head.astype(np.float32))


def _balance_groups(answers: np.ndarray) -> np.ndarray:
    """Return a weight for each sample, so that the groups of equal answers weigh alike."""
    return np.asarray(_SITE_WEIGHT / np.maximum(np.bincount(answers), _MIN_GROUP_SIZE)[answers])


def _fit_softmax(
    inputs: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    logit_offsets: np.ndarray,
) -> np.ndarray:
    """Return the matrix near `start` with the least weighted cross-entropy to soft `targets`."""

    def compute_loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        matrix = flat.reshape(start.shape)
        log_probabilities = log_softmax(inputs @ matrix + logit_offsets, axis=1)
        loss = _WEIGHT_PENALTY * ((matrix - start) ** 2).sum() - weights @ (
            targets * log_probabilities
        ).sum(axis=1)
        gradient = inputs.T @ (weights[:, None] * (np.exp(log_probabilities) - targets))
        return loss, (gradient + 2 * _WEIGHT_PENALTY * (matrix - start)).ravel()

    result = minimize(
        compute_loss,
        start.ravel(),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MAX_ITERATION_COUNT},
    )
    return np.asarray(result.x.reshape(start.shape))
