"""From thousands of scored windows to a few regions of interest (the paper's section 2.2).

Proposals and regions have shape (N, 4): left, top, width and height in full-size pixels.
`image_length` is the longer side of the whole image, of which the pyramid may cover a part.
"""

import math

import numpy as np

from uav_detect.geometry.box_overlap import assign_nms_clusters, suppress_non_maxima
from uav_detect.imaging.pyramid import ImagePyramid
from uav_detect.intruder.single_frame import edge_boxes
from uav_detect.intruder.single_frame.edge_detection import detect_edges
from uav_detect.intruder.single_frame.edge_groups import group_edges
from uav_detect.intruder.single_frame.parameters import SingleFrameParameters
from uav_detect.intruder.single_frame.structured_forest import StructuredForest

MAX_WINDOW_LENGTH = 64
"""px of its own level. Longer objects are proposed on coarser levels."""

_MIN_WINDOW_LENGTH = 16  # px of its own level
_MIN_FULL_SIZE_WINDOW_LENGTH = 8  # px
_MAX_OBJECT_LENGTH = 0.7 * MAX_WINDOW_LENGTH  # px that one level proposes reliably
_MAX_PROPOSAL_COUNT = 10_000
_REFINED_WINDOW_COUNTS = {"clusters": 10, "everywhere": 3000}  # per level
_MERGE_IOU = 0.6


def propose_regions(
    pyramid: ImagePyramid,
    forest: StructuredForest,
    parameters: SingleFrameParameters,
    image_length: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the regions, best first, and their Edge Boxes scores."""
    proposals, scores = generate_proposals(pyramid, forest, parameters, image_length)
    return select_regions(proposals, scores, parameters, image_length)


def count_levels(pyramid: ImagePyramid, object_length: float) -> int:
    """Return how many levels must be searched for objects up to `object_length` px long."""
    octaves = math.ceil(math.log2(max(object_length / _MAX_OBJECT_LENGTH, 1)))
    return min(1 + octaves, len(pyramid.grey))


def generate_proposals(
    pyramid: ImagePyramid,
    forest: StructuredForest,
    parameters: SingleFrameParameters,
    image_length: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the edge boxes of every level, and their scores."""
    edge_forest = forest if parameters.edges == "forest" else None
    levels = range(count_levels(pyramid, parameters.size_share * image_length))
    results = [_propose_on_level(pyramid, level, edge_forest, parameters) for level in levels]
    proposals, scores = (np.concatenate(part) for part in zip(*results, strict=True))
    return proposals, scores


def select_regions(
    proposals: np.ndarray, scores: np.ndarray, parameters: SingleFrameParameters, image_length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Apply β, S and Z in turn, and return the merged regions and their scores."""
    kept = suppress_non_maxima(proposals, scores, parameters.beta, _MAX_PROPOSAL_COUNT)
    kept = kept[: math.ceil(parameters.score_share * len(kept))]
    kept = kept[proposals[kept, 2:].max(axis=1) <= parameters.size_share * image_length]
    return _merge_proposals(proposals[kept], scores[kept], parameters.max_regions)


def _propose_on_level(
    pyramid: ImagePyramid,
    level: int,
    forest: StructuredForest | None,
    parameters: SingleFrameParameters,
) -> tuple[np.ndarray, np.ndarray]:
    edges = detect_edges(pyramid, level, forest)
    if not len(edges.x):
        return np.empty((0, 4)), np.empty(0)
    scorer = edge_boxes.create_scorer(edges, group_edges(edges))
    lengths = _MIN_WINDOW_LENGTH if level else _MIN_FULL_SIZE_WINDOW_LENGTH, MAX_WINDOW_LENGTH
    if parameters.windows == "clusters":
        mean_magnitudes = scorer.table["magnitude"][1:] / scorer.table["pixel_count"][1:]
        order = 1 + np.argsort(-mean_magnitudes, kind="stable")
        seeds = edge_boxes.generate_cluster_windows(scorer.table, order, *lengths)
    else:
        seeds = edge_boxes.generate_sliding_windows(scorer, parameters.alpha, *lengths)
    seed_scores = edge_boxes.score_windows(scorer, seeds)
    best = np.argsort(-seed_scores, kind="stable")[: _REFINED_WINDOW_COUNTS[parameters.windows]]
    windows, scores = seeds[best], seed_scores[best]
    edge_boxes.refine_windows(scorer, windows, scores, parameters.alpha)
    if parameters.windows == "clusters":
        windows, scores = np.concatenate([windows, seeds]), np.concatenate([scores, seed_scores])
    # The outermost edges lie one pixel inside a window's border, and the contour runs through them.
    sizes = np.maximum(windows[:, 2:] - windows[:, :2] - 2, 2)
    corners = (windows[:, :2] + windows[:, 2:] + 1 - sizes) / 2
    return np.hstack([corners, sizes])[scores > 0] * 2**level, scores[scores > 0]


def _merge_proposals(
    ranked_proposals: np.ndarray, scores: np.ndarray, max_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the score-weighted mean box and the best score of each NMS cluster."""
    clusters = assign_nms_clusters(ranked_proposals, _MERGE_IOU, max_count)
    kept = np.flatnonzero(clusters == np.arange(len(clusters)))
    weights = (clusters == kept[:, None]) * scores
    return weights @ ranked_proposals / weights.sum(axis=1, keepdims=True), scores[kept]
