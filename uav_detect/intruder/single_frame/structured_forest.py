"""A structured forest (Dollár and Zitnick, 2013) that has learnt the contours of aircraft.

Each leaf of a structured tree holds a contour patch, and overlapping patches are averaged.
A soft cascade of boosted trees weighs each patch first, and rejects most after a few trees.
"""

from collections.abc import Mapping
from dataclasses import astuple, dataclass

import numpy as np

from uav_detect.intruder.single_frame.feature_channels import (
    CHANNEL_COUNT,
    MAX_OFFSET,
    TEXTURE_CHANNEL,
)
from uav_detect.runtime.jit import kernel

PATCH_SIZE = 8
"""The side of a leaf's patch, in channel pixels."""
_STRIDE = 2
_MIN_TEXTURE = 40  # of the texture channel: smoother positions hold no visible target
_BATCH_SIZE = 4096  # positions that pass through the trees together, within the CPU cache
# The model file's key and the type of each field of `StructuredForest`.
_ARRAY_TYPES = {
    "probes": np.int64,
    "gate_nodes": np.int16,
    "gate_votes": np.float32,
    "gate_floors": np.float32,
    "outline_nodes": np.int16,
    "outline_patches": np.uint8,
}


@dataclass(frozen=True)
class StructuredForest:
    """Trees are complete, with node n's children at 2n and 2n + 1, and the root at 1.

    A node is (feature, feature, threshold): go right if the features' difference exceeds it.
    """

    feature_offsets: np.ndarray
    """(feature, 3): the channel, and the y and x offsets from a patch's centre."""
    cascade_nodes: np.ndarray
    cascade_values: np.ndarray
    """(tree, leaf): their sum is the logit of an aircraft at the position."""
    rejection_thresholds: np.ndarray
    """(tree,): a position is rejected when its sum after a tree is below that tree's threshold."""
    contour_nodes: np.ndarray
    contour_patches: np.ndarray
    """(tree, leaf, row, column): the probability of a contour, scaled to 255."""

    def get_flat_offsets(self, stack: np.ndarray) -> np.ndarray:
        """Return each feature's index offset from a position, in the flattened channels."""
        plane, row, _ = stack.strides
        channel, offset_y, offset_x = self.feature_offsets.T
        return np.asarray(
            channel * plane + offset_y * row + offset_x + MAX_OFFSET * (row + 1), np.uint32
        )

    def run_cascade(self, stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions that pass, as row * padded width + column, and their logits."""
        trees = self.cascade_nodes, self.cascade_values, self.rejection_thresholds
        positions = _sample_positions(stack[TEXTURE_CHANNEL])
        return _run_cascade(stack.reshape(-1), positions, self.get_flat_offsets(stack), *trees)

    def predict_contours(self, stack: np.ndarray) -> np.ndarray:
        """Return the strength of an aircraft's contour, about 0 to 1, at each channel pixel."""
        positions, logits = self.run_cascade(stack)
        weights = (1 / (1 + np.exp(-logits / 2))).astype(np.float32)
        canvas = np.zeros(stack.shape[1:], np.float32)
        trees = self.contour_nodes, self.contour_patches
        _accumulate_patches(
            stack.reshape(-1), positions, self.get_flat_offsets(stack), *trees, weights, canvas
        )
        return canvas[MAX_OFFSET:-MAX_OFFSET, MAX_OFFSET:-MAX_OFFSET]

    def to_arrays(self) -> dict[str, np.ndarray]:
        return dict(zip(_ARRAY_TYPES, astuple(self), strict=True))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "StructuredForest":
        """Kernels check no index, so every one is checked here."""
        forest = cls(*(np.ascontiguousarray(arrays[key], t) for key, t in _ARRAY_TYPES.items()))
        is_valid = forest.rejection_thresholds.shape == forest.cascade_values.shape[:1]
        is_valid &= bool((forest.feature_offsets >= (0, -MAX_OFFSET, -MAX_OFFSET)).all())
        is_valid &= bool(
            (forest.feature_offsets <= (CHANNEL_COUNT - 1, MAX_OFFSET, MAX_OFFSET)).all()
        )
        for nodes, leaves, leaf_shape in (
            (forest.cascade_nodes, forest.cascade_values, ()),
            (forest.contour_nodes, forest.contour_patches, (PATCH_SIZE, PATCH_SIZE)),
        ):
            trees, size, columns = nodes.shape
            is_valid &= columns == 3 and size.bit_count() == 1
            is_valid &= leaves.shape == (trees, size, *leaf_shape)
            is_valid &= (
                0 <= nodes[..., :2].min() <= nodes[..., :2].max() < len(forest.feature_offsets)
            )
        if not is_valid:
            raise ValueError("the forest's arrays are inconsistent")
        return forest


@kernel
def find_leaves(
    values: np.ndarray,
    positions: np.ndarray,
    offsets: np.ndarray,
    nodes: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Write each position's leaf index in one tree to `leaves`, level by level and branch-free."""
    for index in range(len(positions)):
        leaves[index] = 1
    level_size = 1
    while level_size < len(nodes):
        for index in range(len(positions)):
            node, position = leaves[index], positions[index]
            first = np.int32(values[position + offsets[np.uint16(nodes[node, 0])]])
            second = np.int32(values[position + offsets[np.uint16(nodes[node, 1])]])
            leaves[index] = 2 * node + (first - second > nodes[node, 2])
        level_size *= 2
    for index in range(len(positions)):
        leaves[index] -= len(nodes)


@kernel
def _sample_positions(texture: np.ndarray) -> np.ndarray:
    height, width = texture.shape
    positions = np.empty(height * width // _STRIDE**2, np.uint32)
    count = 0
    for row in range(_STRIDE // 2, height - 2 * MAX_OFFSET, _STRIDE):
        # A checkerboard pattern.
        for column in range(_STRIDE // 2 + (row & _STRIDE), width - 2 * MAX_OFFSET, 2 * _STRIDE):
            positions[count] = row * width + column
            count += texture[row + MAX_OFFSET, column + MAX_OFFSET] > _MIN_TEXTURE
    return positions[:count]


@kernel
def _run_cascade(
    values: np.ndarray,
    positions: np.ndarray,
    offsets: np.ndarray,
    nodes: np.ndarray,
    leaf_values: np.ndarray,
    thresholds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions that pass, written over `positions`, and their logits."""
    logits, leaves = np.zeros(len(positions), np.float32), np.empty(_BATCH_SIZE, np.uint32)
    passed_count = 0
    for start in range(0, len(positions), _BATCH_SIZE):
        batch, sums = positions[start : start + _BATCH_SIZE], logits[start : start + _BATCH_SIZE]
        survivor_count = np.uint64(len(batch))  # unsigned indices need no wrap-around test
        for tree in range(len(nodes)):
            find_leaves(values, batch[:survivor_count], offsets, nodes[tree], leaves)
            input_count, survivor_count, threshold = survivor_count, np.uint64(0), thresholds[tree]
            for index in range(input_count):
                total = sums[index] + leaf_values[tree, leaves[index]]
                batch[survivor_count], sums[survivor_count] = batch[index], total
                survivor_count += np.uint64(total >= threshold)
            if survivor_count == 0:
                break
        for index in range(survivor_count):
            positions[passed_count], logits[passed_count] = batch[index], sums[index]
            passed_count += 1
    return positions[:passed_count], logits[:passed_count]


@kernel
def _accumulate_patches(
    values: np.ndarray,
    positions: np.ndarray,
    offsets: np.ndarray,
    nodes: np.ndarray,
    patches: np.ndarray,
    weights: np.ndarray,
    canvas: np.ndarray,
) -> None:
    corner = MAX_OFFSET - PATCH_SIZE // 2
    # Half of the grid is sampled, and about half of the patches on a contour pass the cascade.
    normalizer = np.float32(4 * (_STRIDE / PATCH_SIZE) ** 2 / 255 / len(nodes))
    leaves = np.empty(len(positions), np.uint32)
    for tree in range(len(nodes)):
        find_leaves(values, positions, offsets, nodes[tree], leaves)
        for index in range(len(positions)):
            top, left = divmod(np.int64(positions[index]), canvas.shape[1])
            patch, weight = patches[tree, leaves[index]], weights[index] * normalizer
            for row in range(PATCH_SIZE):
                line = canvas[top + corner + row, left + corner :]
                for column in range(PATCH_SIZE):
                    line[column] += weight * np.float32(patch[row, column])
