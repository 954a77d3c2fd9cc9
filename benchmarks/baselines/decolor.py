"""DECOLOR: Zhou, Yang and Yu, "Moving object detection by detecting contiguous outliers in the
low-rank representation", 2013. For a fixed camera, so without the alignment step.

It minimises ½‖D − B‖² outside S, plus α‖B‖* + β|S| + γ(the perimeter of S), alternately over the
background B and the foreground S. It is not causal: it processes a batch of frames at once.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from benchmarks.baselines.boxes import find_component_boxes
from uav_detect.detection import Box

_BATCH_FRAME_COUNT = 60
_MAX_ITERATION_COUNT, _IMPUTE_ITERATION_COUNT = 12, 8
_MIN_NOISE_STD = 0.5  # grey levels: a compressed sky has none
_MIN_BETA_TO_VARIANCE = 4.5
_INITIAL_BETA_DIVISOR = 16
_CONVERGED_BETA_RATIO, _CONVERGED_CHANGE_FRACTION = 0.9, 0.02
_VARIANCE_STRIDE = 7  # pixels
_NEIGHBOURHOOD, _MIN_NEIGHBOURHOOD_GAIN = (7, 7), 2
_MAX_GAIN = 5  # above the 4 edges of a pixel, so clipping does not change the cut
_OUTSIDE, _INACTIVE = -2, -1
_CAPACITY_STEPS = 64  # per unit of capacity, because the solver takes integers


def detect_with_decolor(frames: Sequence[np.ndarray], smoothness: float = 5) -> list[list[Box]]:
    """`smoothness` is γ/β."""
    batches = np.array_split(np.array(frames), math.ceil(len(frames) / _BATCH_FRAME_COUNT))
    return [
        find_component_boxes(mask)
        for batch in batches
        for mask in separate_background(batch, smoothness)[1]
    ]


def separate_background(frames: np.ndarray, smoothness: float) -> tuple[np.ndarray, np.ndarray]:
    """Return B and S for (n, height, width) frames."""
    data = frames.reshape(len(frames), -1).astype(np.float32)
    max_rank = math.isqrt(len(frames))
    filled, support = data.copy(), np.zeros(data.shape, bool)
    # In single precision the largest singular value would mask the others.
    gram = sum(part @ part.T for part in (p.astype(float) for p in np.array_split(data, 16, 1)))
    alpha, beta = math.sqrt(max(np.linalg.eigvalsh(gram)[-2], 1e-6)), math.inf
    for _ in range(_MAX_ITERATION_COUNT):
        shrink, alpha = _soft_impute(data, filled, support, gram, alpha, max_rank)
        background = shrink @ filled
        residual = data - background
        variance = max(
            float(residual[:, ::_VARIANCE_STRIDE][~support[:, ::_VARIANCE_STRIDE]].var()),
            _MIN_NOISE_STD**2,
        )
        if math.isinf(beta):
            beta = max(float(residual.max()), -float(residual.min())) ** 2 / _INITIAL_BETA_DIVISOR
        beta, last_beta = max(beta / 2, _MIN_BETA_TO_VARIANCE * variance), beta
        gains = (residual.reshape(frames.shape) ** 2 / 2 - beta) / (smoothness * beta)
        last_support = support
        support = np.array([find_optimal_support(gain).ravel() for gain in gains])
        filled = np.where(support, background, data)
        if (
            beta > _CONVERGED_BETA_RATIO * last_beta
            and (support != last_support).sum() <= _CONVERGED_CHANGE_FRACTION * support.sum()
        ):
            break
    return background.reshape(frames.shape), support.reshape(frames.shape)


def _soft_impute(
    data: np.ndarray,
    filled: np.ndarray,
    support: np.ndarray,
    gram: np.ndarray,
    alpha: float,
    max_rank: int,
) -> tuple[np.ndarray, float]:
    """Impute S from B, and shrink B's singular values by α, lowered while the rank allows.

    Returns the matrix that maps `filled` to B, and α. Updates `filled` where S is set.
    """
    columns = np.flatnonzero(support.any(axis=0))
    observed, is_missing = data[:, columns].astype(float), support[:, columns]
    part, fixed_gram = filled[:, columns].astype(float), gram - observed @ observed.T
    for _ in range(_IMPUTE_ITERATION_COUNT):
        squares, vectors = np.linalg.eigh(fixed_gram + part @ part.T)
        singular = np.sqrt(squares.clip(1e-9))
        if (singular > alpha / math.sqrt(2)).sum() <= max_rank:
            alpha /= math.sqrt(2)
        shrink = vectors * (1 - alpha / singular).clip(0) @ vectors.T
        part = np.where(is_missing, shrink @ part, observed)
    filled[:, columns] = part
    return shrink.astype(np.float32), alpha


def find_optimal_support(gains: np.ndarray) -> np.ndarray:
    """Return the mask that maximises its summed `gains` minus its perimeter, by a minimum cut.

    Only pixels with enough gain nearby to offset the smallest perimeter enter the graph.
    """
    local_gain = cv2.boxFilter(
        gains.clip(0), -1, _NEIGHBOURHOOD, normalize=False, borderType=cv2.BORDER_CONSTANT
    )
    active = local_gain > _MIN_NEIGHBOURHOOD_GAIN
    count = int(active.sum())
    support = np.zeros(gains.shape, bool)
    if not count:
        return support
    rows, columns = np.nonzero(active)
    node_indices = np.full((gains.shape[0] + 2, gains.shape[1] + 2), _OUTSIDE)
    node_indices[1:-1, 1:-1] = _INACTIVE
    node_indices[rows + 1, columns + 1] = nodes = np.arange(count)
    steps = (0, 1), (2, 1), (1, 0), (1, 2)
    neighbours = np.array([node_indices[rows + dy, columns + dx] for dy, dx in steps])
    linked = neighbours >= 0
    net_gains = gains[active] - (neighbours == _INACTIVE).sum(axis=0)
    net_gains = np.rint(net_gains.clip(-_MAX_GAIN, _MAX_GAIN) * _CAPACITY_STEPS)

    source, sink = count, count + 1
    tails = np.concatenate([np.nonzero(linked)[1], np.where(net_gains > 0, source, nodes)])
    heads = np.concatenate([neighbours[linked], np.where(net_gains > 0, nodes, sink)])
    capacities = np.concatenate([np.full(linked.sum(), _CAPACITY_STEPS), np.abs(net_gains)])
    graph = csr_matrix((capacities.astype(np.int32), (tails, heads)), shape=(count + 2, count + 2))
    result = maximum_flow(graph, source, sink)
    flow = result.flow if hasattr(result, "flow") else result.residual  # its name in Humble's SciPy
    reached = breadth_first_order(graph - flow > 0, source)[0][1:]
    support[rows[reached], columns[reached]] = True
    return support
