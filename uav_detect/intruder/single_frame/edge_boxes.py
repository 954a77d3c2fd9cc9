"""The Edge Boxes score (Zitnick and Dollár, 2014), and the search for windows that raise it.

A window is the left, top, right and bottom pixel of its border, all inclusive.
"""

from typing import NamedTuple

import cv2
import numpy as np

from uav_detect.intruder.single_frame.edge_detection import EdgeMap
from uav_detect.intruder.single_frame.edge_groups import EdgeGroups
from uav_detect.runtime.jit import kernel

_KAPPA = 1.5
_MAX_WINDOW_COUNT = 300_000  # per pyramid level
_MIN_PATH_AFFINITY = 0.05
_MIN_WINDOW_SIDE = 4  # px
_MAX_ASPECT_RATIO = 6
_MIN_SCORE_BOUND = 0.01  # of a window's score if all its edges counted
_MAX_CLUSTER_GAP = 4  # px between the boxes of two groups in one cluster


class WindowScorer(NamedTuple):
    """One level's `EdgeGroups`, with look-up tables and scratch buffers for scoring."""

    label_image: np.ndarray
    table: np.ndarray
    neighbours: np.ndarray
    affinities: np.ndarray
    magnitudes: np.ndarray
    """Of each pixel."""
    row_starts: np.ndarray
    """The first group whose last pixel lies in each row, or below it."""
    path_affinity: np.ndarray
    """1 − w of each group. Zero between uses."""
    queue: np.ndarray


def create_scorer(edges: EdgeMap, groups: EdgeGroups) -> WindowScorer:
    magnitudes = np.zeros(edges.shape, np.float32)
    magnitudes[edges.y, edges.x] = edges.magnitude
    row_starts = 1 + np.searchsorted(groups.table["y"][1:], np.arange(edges.shape[0] + 1))
    count = len(groups.table)
    buffers = np.zeros(count, np.float32), np.empty(count, np.int32)
    return WindowScorer(*groups, magnitudes, row_starts, *buffers)


@kernel
def score_window(scorer: WindowScorer, left: int, top: int, right: int, bottom: int) -> float:
    """Return h = (Σ w·m − the centre's Σ m) / (2 (width + height)^κ) (equation 3).

    w = 1 − the largest product of affinities on a path from the border (equation 2).
    """
    label_image, table, neighbours, affinities = scorer[:4]
    magnitudes, row_starts, path_affinity, queue = scorer[4:]
    half_width, half_height = (right - left) // 2, (bottom - top) // 2
    count = 0
    for y in range(top, bottom + 1):
        for x in range(left, right + 1, 1 if y in (top, bottom) else right - left):
            group = label_image[y, x]
            if group and not path_affinity[group]:
                path_affinity[group], queue[count] = 1, group
                count += 1
    has_converged = False
    while not has_converged:
        has_converged = True
        index = 0
        while index < count:
            group = queue[index]
            index += 1
            for link in range(table[group]["link_count"]):
                other = neighbours[group, link]
                affinity = path_affinity[group] * affinities[group, link]
                if not (affinity >= _MIN_PATH_AFFINITY and affinity > path_affinity[other]):
                    continue
                if path_affinity[other]:
                    path_affinity[other], has_converged = affinity, False
                elif left <= table[other]["x"] <= right and top <= table[other]["y"] <= bottom:
                    path_affinity[other], queue[count] = affinity, other
                    count += 1
    total = np.float32(0)
    for group in range(row_starts[top], row_starts[bottom + 1]):
        if left <= table[group]["x"] <= right:
            total += (np.float32(1) - path_affinity[group]) * table[group]["magnitude"]
    for index in range(count):
        path_affinity[queue[index]] = 0
    for y in range(top + half_height // 2, top + half_height // 2 + half_height + 1):
        line = magnitudes[y, left + half_width // 2 :]
        for x in range(half_width + 1):
            total -= line[x]
    return float(total / (half_width + half_height) ** _KAPPA)


@kernel
def score_windows(scorer: WindowScorer, windows: np.ndarray) -> np.ndarray:
    """Return the (n,) values of `score_window` for (n, 4) windows."""
    scores = np.empty(len(windows))
    for index in range(len(windows)):
        window = windows[index]
        scores[index] = score_window(scorer, window[0], window[1], window[2], window[3])
    return scores


@kernel
def refine_windows(
    scorer: WindowScorer, windows: np.ndarray, scores: np.ndarray, alpha: float
) -> None:
    """Move each side of each window while its score rises, in place.

    This is coordinate ascent. The first step changes a window to an IoU of α, and steps then halve.
    """
    height, width = scorer.label_image.shape
    for index in range(len(windows)):
        window = windows[index]
        step_fraction = (1 - alpha) / (1 + alpha)
        while step_fraction * max(window[2] - window[0], window[3] - window[1]) >= 1:
            for side in range(4):
                axis, start = side & 1, window[side]
                step = max(int(step_fraction * (window[axis + 2] - window[axis])), 1)
                best = start
                for position in (start - step, start + step):
                    window[side] = position
                    is_inside = 0 <= position < (height if axis else width)
                    if is_inside and window[axis + 2] - window[axis] >= 2:
                        score = score_window(scorer, window[0], window[1], window[2], window[3])
                        if score > scores[index]:
                            scores[index], best = score, position
                window[side] = best
            step_fraction /= 2


def generate_sliding_windows(
    scorer: WindowScorer, alpha: float, min_length: int, max_length: int
) -> np.ndarray:
    """Return windows, (N, 4), at every position and size, with an IoU of α between neighbours.

    Of each size, only those with the largest summed edge magnitude are returned.
    """
    height, width = scorer.label_image.shape
    integral = cv2.integral(scorer.magnitudes)
    step_fraction = (1 - alpha) / (1 + alpha)
    side_count = round(np.log(_MIN_WINDOW_SIDE / max_length) / np.log(alpha)) + 1
    sides = np.unique(np.geomspace(_MIN_WINDOW_SIDE, max_length, side_count) // 1)
    windows, max_count = [np.empty((0, 4), np.int64)], _MAX_WINDOW_COUNT // len(sides) ** 2
    for window_width in sides[sides < width].astype(int):
        step_x = max(round(step_fraction * window_width), 1)
        strips = (
            integral[:, window_width + 1 :: step_x] - integral[:, : width - window_width : step_x]
        )
        for window_height in sides[sides < height].astype(int):
            length = max(window_width, window_height)
            if min_length <= length <= _MAX_ASPECT_RATIO * min(window_width, window_height):
                step_y = max(round(step_fraction * window_height), 1)
                sums = (
                    strips[window_height + 1 :: step_y] - strips[: height - window_height : step_y]
                )
                normalizer = ((window_width + window_height) / 2) ** _KAPPA
                rows, columns = np.nonzero(sums > _MIN_SCORE_BOUND * normalizer)
                if len(rows) > max_count:
                    strongest = np.argpartition(sums[rows, columns], -max_count)[-max_count:]
                    rows, columns = rows[strongest], columns[strongest]
                left, top = columns * step_x, rows * step_y
                windows.append(
                    np.column_stack([left, top, left + window_width, top + window_height])
                )
    return np.concatenate(windows)


@kernel
def generate_cluster_windows(
    table: np.ndarray, order: np.ndarray, min_length: int, max_length: int
) -> np.ndarray:
    """Return windows, (N, 4), around the single-linkage clusters of groups added in `order`."""
    roots = np.zeros(len(table), np.int64)
    bounds = np.empty((len(table), 4), np.int64)
    windows = np.empty((len(order), 4), np.int64)
    count = 0
    for group in order:
        current, box = table[group], bounds[group]
        box[0], box[1] = current["left"], current["top"]
        box[2], box[3] = current["right"], current["bottom"]
        roots[group] = group
        max_merged_size = 0
        # Groups are sorted by their bottom rows, so the near ones are near in the table too.
        first = group
        while first > 1 and table[first - 1]["bottom"] >= current["top"] - _MAX_CLUSTER_GAP:
            first -= 1
        for other in range(first, len(table)):
            candidate = table[other]
            if candidate["bottom"] > current["bottom"] + max_length // 2:
                break
            gap_x = max(candidate["left"] - current["right"], current["left"] - candidate["right"])
            gap_y = candidate["top"] - current["bottom"]
            if not roots[other] or max(gap_x, gap_y) > _MAX_CLUSTER_GAP:
                continue
            root = other
            while roots[root] != root:
                roots[root] = roots[roots[root]]
                root = roots[root]
            if root != group:
                roots[root], merged_box = group, bounds[root]
                box[0], box[1] = min(box[0], merged_box[0]), min(box[1], merged_box[1])
                box[2], box[3] = max(box[2], merged_box[2]), max(box[3], merged_box[3])
                merged_size = merged_box[2] - merged_box[0] + merged_box[3] - merged_box[1]
                max_merged_size = max(max_merged_size, merged_size)
        window_width, window_height = box[2] - box[0], box[3] - box[1]
        length = max(window_width, window_height) + 2
        if window_width + window_height > max_merged_size and min_length <= length <= max_length:
            for side in range(4):
                windows[count, side] = box[side] + (1 if side >= 2 else -1)
            count += 1
    return windows[:count]
