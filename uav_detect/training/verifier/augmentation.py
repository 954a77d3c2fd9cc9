"""Random variations of a batch of the verifier's training samples."""

import math

from uav_detect.tracking.verification.crops import (
    CONTEXT,
    CONTEXT_FACTOR,
    CROP_SIDE,
    SCENE,
    TARGET_SAMPLE_COUNT,
)
from uav_detect.tracking.verification.features import DETECTOR_SCORE, EGO_MOTION, LOG_SIZE, MOTION
from uav_detect.training.networks import nn, torch

_INVERSION_PROBABILITY = 0.15
_SCENE_DROPOUT, _DETECTOR_SCORE_DROPOUT = 0.25, 0.4
_CLUTTER_PROBABILITY, _MAX_CLUTTER_WEIGHT = 0.4, 0.3
_MOTION_SWAP_PROBABILITY, _MIN_SHAPE_SIZE_PX = 0.4, 20.0
_SHIFT_GROUP_COUNT = 4  # each group of a batch is shifted by up to one sample
_FEATURE_NOISE_STD = 0.06
_EGO_MOTION_GAINS = (0.8, 1.5)  # of logarithms; real aircraft turn faster than a clip can sway
_WARPED_FRACTION = 0.2  # only a part, because interpolation blurs the crops
_MAX_ANGLE_RAD, _MAX_LOG_SCALE, _MAX_SHIFT_SAMPLES = 0.3, 0.18, 1.5


def augment_batch(batch: dict[str, torch.Tensor]) -> None:
    """Vary the crops at random, and drop inputs that must not be relied on alone."""
    stacks, features, deltas = batch["stack"].float(), batch["features"], batch["box_deltas"]
    warped_count = int(_WARPED_FRACTION * len(stacks))
    _warp_crops(stacks[:warped_count], deltas[:warped_count])
    draws = torch.rand((9, len(stacks)), device=stacks.device)
    is_mirrored, is_inverted = draws[0] < 0.5, draws[1] < _INVERSION_PROBABILITY
    stacks[is_mirrored] = stacks[is_mirrored].flip(3)
    deltas[is_mirrored, 0] *= -1
    # Faint clutter from another sample multiplies the backgrounds that each target is seen on.
    clutter = stacks[batch["is_flying"] == 0]
    if len(clutter):
        weights = _MAX_CLUTTER_WEIGHT * draws[2] * (draws[6] < _CLUTTER_PROBABILITY)
        stacks.addcmul_(
            clutter[torch.randint(len(clutter), (len(stacks),))].flip(2), weights.view(-1, 1, 1, 1)
        )
    stacks *= ((1 - 2 * is_inverted) * (0.75 + 0.45 * draws[3])).view(-1, 1, 1, 1)
    for group in range(_SHIFT_GROUP_COUNT):
        rows, (dx, dy) = slice(group, None, _SHIFT_GROUP_COUNT), torch.randint(-1, 2, (2,)).tolist()
        padded = nn.functional.pad(stacks[rows, :CONTEXT], (1, 1, 1, 1), "replicate")
        stacks[rows, :CONTEXT] = padded[
            ..., 1 - dy : 1 - dy + CROP_SIDE, 1 - dx : 1 - dx + CROP_SIDE
        ]
        deltas[rows, :2] += deltas.new_tensor((dx, dy)) / TARGET_SAMPLE_COUNT
    stacks[draws[4] < _SCENE_DROPOUT, -1] = 0
    features[draws[5] < _DETECTOR_SCORE_DROPOUT, DETECTOR_SCORE] = 0
    # A large target's shape must give its class, so some get the motion of another.
    is_large = (batch["is_flying"] == 1) & (features[:, LOG_SIZE] > math.log(_MIN_SHAPE_SIZE_PX))
    (swapped,) = torch.where(is_large & (draws[8] < _MOTION_SWAP_PROBABILITY))
    features[swapped, MOTION] = features[swapped.roll(1), MOTION]
    low, high = _EGO_MOTION_GAINS
    features[:, EGO_MOTION] *= low + (high - low) * draws[7, :, None]
    features += _FEATURE_NOISE_STD * torch.randn_like(features)
    batch["stack"] = stacks


def _warp_crops(stacks: torch.Tensor, box_deltas: torch.Tensor) -> None:
    """Rotate, scale and shift all planes but the scene, and the boxes with them, in place."""
    draws = 2 * torch.rand((len(stacks), 4), device=stacks.device) - 1
    angles, scales = _MAX_ANGLE_RAD * draws[:, 0], (_MAX_LOG_SCALE * draws[:, 1:2]).exp()
    shifts, sines, cosines = _MAX_SHIFT_SAMPLES * draws[:, 2:], angles.sin(), angles.cos()
    rotations = torch.stack([cosines, -sines, sines, cosines], dim=1).view(-1, 2, 2)
    for planes, factor in ((slice(CONTEXT), 1.0), (slice(CONTEXT, SCENE), CONTEXT_FACTOR)):
        offsets = shifts / (factor * CROP_SIDE / 2)
        transforms = torch.cat([rotations * scales[..., None], offsets[..., None]], dim=2)
        crops = stacks[:, planes]
        grid = nn.functional.affine_grid(transforms, list(crops.shape), align_corners=False)
        crops[:] = nn.functional.grid_sample(crops, grid, "bilinear", "border", False)
    centres = box_deltas[:, :2] - shifts / TARGET_SAMPLE_COUNT
    box_deltas[:, :2] = torch.einsum("nji,nj->ni", rotations, centres) / scales
    squared_sides = torch.einsum("nij,nj->ni", rotations**2, (2 * box_deltas[:, 2:]).exp())
    box_deltas[:, 2:] = (squared_sides.sqrt() / scales).log()  # those of an ellipse
