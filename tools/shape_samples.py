"""Crops for the shape classifier: real and rendered aircraft and birds, through random cameras."""

import math
from collections import defaultdict
from dataclasses import dataclass
from heapq import nlargest
from itertools import islice
from operator import itemgetter

import cv2
import numpy as np

from testing.scoring import run_clip
from uav_detect import GroundDetector
from uav_detect.detection import Box
from uav_detect.ground.classification.shape_classifier import FINE_CROP_SIDE, extract_shape_crop
from uav_detect.ground.proposal_network import search_pyramid
from uav_detect.io.sources.video import VideoSource
from uav_detect.pipelines.ground import GroundPipeline
from uav_detect.sim.compositing.camera_effects import Sensor
from uav_detect.sim.compositing.generated_backgrounds import generate_sky, generate_still
from uav_detect.sim.compositing.sprites import (
    CutoutAppearance,
    MeshAppearance,
    blend_layer,
    render_layer,
)
from uav_detect.sim.compositing.trajectories import sample_log_uniform
from uav_detect.tracking.verification.model import FLYING
from uav_detect.training.verifier.user_clips import BACKGROUND_CLASS

# Each class's meshes, with their probabilities.
_MESH_KINDS = {
    "drone": {
        "drone": 0.2, "folding quadcopter": 0.2, "custom multirotor": 0.3, "tail-sitter": 0.05,
        "flying wing": 0.11, "fixed-wing drone": 0.14,
    },
    "bird": {"bird": 1.0},
    "airplane": {"crewed airplane": 0.55, "transport airplane": 0.45},
    "helicopter": {"helicopter": 1.0},
    BACKGROUND_CLASS: {"blob": 0.3, "vehicle": 0.35, "person": 0.35},
}  # fmt: skip
_SIZES_PX = (5.0, 72.0)
_PATCH_SIZE_RATIO, _MIN_PATCH_SIDE_PX = 2.4, 44  # covers a crop with a jittered box
_VIDEO_FRAME_STRIDE = 6
_PLAIN_SKY_PROBABILITIES_BY_SIZE_PX = ((10.0, 35.0), (0.6, 0.25))
_MIN_CONTRAST = 25  # grey levels
_MIN_CONTRASTS_TO_CLUTTER_BY_SIZE_PX = ((10.0, 35.0), (4.0, 2.0))  # in standard deviations
_TILE_SIDE_PX, _MIN_TILE_STD = 192, 8.0
_AEROBATIC_PROBABILITY, _PART_PROBABILITY = 0.15, 0.1
_CLUTTER_FRAME_COUNT, _CLUTTER_PATCH_COUNT = 600, 150  # of each clip
_INVERSION_PROBABILITY = 0.15
_MIN_PROPOSAL_LOGIT, _PROPOSALS_PER_PHOTOGRAPH = -2.0, 6


@dataclass(frozen=True)
class Patch:
    image: np.ndarray
    """Square and BGR, with a target at its centre."""
    size: float
    """The target's longer side in px."""


def get_patch_side(size):
    return max(round(_PATCH_SIZE_RATIO * size), _MIN_PATCH_SIDE_PX)


def extract_patch(image, box):
    """Return the patch around `box`, reduced if the target is larger than training needs."""
    image = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    size = max(box[2:])
    side = get_patch_side(size)
    patch = Patch(cv2.getRectSubPix(image, (side, side), np.subtract(box.centre, 0.5)), size)
    return resize_patch(patch, min(size, _SIZES_PX[1]))


def resize_patch(patch, size):
    side = round(len(patch.image) * size / patch.size)
    return Patch(cv2.resize(patch.image, (side, side), interpolation=cv2.INTER_AREA), size)


def collect_target_patches(clip):
    """Return patches around the ground detector's own boxes, because the labels may be loose."""
    boxes = defaultdict(list)
    for number, _, detection in run_clip(clip, "ground").score.matches[::_VIDEO_FRAME_STRIDE]:
        boxes[number].append(detection.box)
    frames = VideoSource(clip.path).read_frames()
    return [extract_patch(frame.image, box) for frame in frames for box in boxes[frame.number]]


def collect_clutter_patches(clip):
    """Return patches around the tracks of an empty clip that the verifier rejects least."""
    detector, candidates = GroundDetector(), []
    for frame in islice(VideoSource(clip.path).read_frames(), _CLUTTER_FRAME_COUNT):
        detector.verifier.last_verification = None
        detector.detect(stamp=frame.stamp, **GroundPipeline.convert_pixels(frame))
        verification = detector.verifier.last_verification
        if verification and len(verification.indices):
            row = verification.outputs[:, FLYING].argmax()
            patch = extract_patch(frame.image, Box(*verification.boxes[row]))
            candidates.append((verification.outputs[row, FLYING], patch))
    return [patch for _, patch in nlargest(_CLUTTER_PATCH_COUNT, candidates, key=itemgetter(0))]


def collect_false_proposals(network, photograph):
    """Return patches around the proposal network's best boxes beside the photograph's drones."""
    image, drones = photograph.image, photograph.boxes
    boxes = [Box(*row[1:]) for row in search_pyramid(network, image, _MIN_PROPOSAL_LOGIT, math.inf)]
    return [
        extract_patch(image, box)
        for box in boxes[:_PROPOSALS_PER_PHOTOGRAPH]
        if (abs(drones[:, :2] - box.centre) > drones[:, 2:] / 2 + max(box[2:])).any(axis=1).all()
    ]


def extract_background_tiles(image, labels, attempt_count, rng):
    """Return squares of `image`, at random scales, that show some detail and none of `labels`."""
    tiles, shape = [], np.array(image.shape[1::-1])
    boxes = [label.box for label in labels]
    for _ in range(attempt_count * (shape.min() > _TILE_SIDE_PX)):
        side = int(sample_log_uniform(rng, _TILE_SIDE_PX, shape.min()))
        left, top = corner = rng.integers(shape - side + 1)
        gaps = (abs(corner + side / 2 - box.centre) - np.add(box[2:], side) / 2 for box in boxes)
        tile = np.atleast_3d(image)[top : top + side, left : left + side]
        if all(gap.max() > 0 for gap in gaps) and tile[..., 0].std() >= _MIN_TILE_STD:
            tile = np.broadcast_to(tile, (side, side, 3))
            tiles.append(cv2.resize(tile, (_TILE_SIDE_PX,) * 2, interpolation=cv2.INTER_AREA))
    return tiles


def extract_salient_patch(scene, rng):
    """Return a patch around a compact blob of a background, as a track on clutter would be."""
    left, top = rng.integers(np.subtract(scene.shape[1::-1], _TILE_SIDE_PX - 1))
    tile = scene[top : top + _TILE_SIDE_PX, left : left + _TILE_SIDE_PX]
    size = sample_log_uniform(rng, *_SIZES_PX)
    grey, margin = tile[..., 1].astype(np.float32), get_patch_side(size) // 2
    blob_shape = np.ceil(size * rng.uniform((0.4, 0.2), (1, 0.7))).astype(int).tolist()
    saliency = abs(cv2.blur(grey, blob_shape) - cv2.blur(grey, (round(1.6 * size),) * 2))
    x, y = np.add(cv2.minMaxLoc(saliency[margin:-margin, margin:-margin])[3], margin - size / 2)
    return extract_patch(tile, Box(x, y, size, size))


def create_mesh_appearance(class_name, rng):
    kinds = _MESH_KINDS[class_name]
    kind = rng.choice(list(kinds), p=list(kinds.values()))
    return MeshAppearance.create_random(kind, rng.random() < 0.25, rng)


def vary_albedo(sprite, log_std, rng):
    """Multiply a square sprite's colours, in place, by a smooth random field."""
    gains = rng.lognormal(0, log_std, (rng.integers(4, 16),) * 2)
    sprite[..., :3] *= cv2.resize(gains, sprite.shape[:2])[..., None]


def composite_patch(appearance, backgrounds, rng):
    """Return a random view of `appearance` before a random background, or None if it is faint."""
    size = sample_log_uniform(rng, *_SIZES_PX)
    side = get_patch_side(size)
    skies, scenes = backgrounds
    is_in_sky = rng.random() < np.interp(size, *_PLAIN_SKY_PROBABILITIES_BY_SIZE_PX)
    images = skies if is_in_sky else scenes
    image = images[rng.integers(len(images))]
    top, left = rng.integers(np.subtract(image.shape[:2], side))
    image = image[top : top + side, left : left + side].copy()
    tilt = rng.normal(-0.2, 0.25) if rng.random() < 0.6 else -rng.uniform(0.3, math.pi / 2)
    attitude = np.array([rng.uniform(0, 2 * math.pi), tilt, rng.normal(0, 0.15 + abs(tilt) / 3)])
    if isinstance(appearance, CutoutAppearance):
        attitude[2] = rng.normal(0, 0.2)
    elif appearance.kind != "helicopter" and rng.random() < _AEROBATIC_PROBABILITY:
        attitude[1:] += rng.normal(0, 0.6, 2)
    layer, corner, box = render_layer(
        appearance,
        np.full(2, side / 2),
        size,
        attitude,
        rng.random(),
        blur_std=rng.uniform(0.3, 0.9),
        smear=rng.normal(0, 1.5, 2) * (rng.random() < 0.2),
    )
    vary_albedo(layer, 0.4 * rng.random() ** 2, rng)
    ratio = np.interp(size, *_MIN_CONTRASTS_TO_CLUTTER_BY_SIZE_PX)
    min_contrast = max(_MIN_CONTRAST, ratio * image[..., 1].std())
    contrast = blend_layer(image, layer * rng.uniform(0.6, 1), corner)
    return extract_patch(image, box) if contrast >= min_contrast and min(box[2:]) > 0 else None


def generate_backgrounds(real_tiles, rng):
    """Return the `backgrounds` of `composite_patch`: plain skies, and cluttered scenes."""
    scenes = [generate_still(rng) for _ in range(len(real_tiles) // 100 + 1)]
    return [generate_sky(rng) for _ in range(200)], real_tiles + scenes


def augment_patch(patch, rng):
    """Return a real patch mirrored, rotated and at a greater range, each at random."""
    side = len(patch.image)
    transform = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, rng.normal(0, 10), 1)
    image = patch.image[:, :: rng.choice((-1, 1))]
    image = cv2.warpAffine(
        image, transform, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    size = sample_log_uniform(rng, min(_SIZES_PX[0], 0.8 * patch.size), 1.3 * patch.size)
    return resize_patch(Patch(image, patch.size), min(size, patch.size))


def capture_crop(patch, rng):
    """Return the classifier's input, as a random camera and an inexact track would give it."""
    image = Sensor(False, rng, max_blur_std=0.6 + patch.size / 30).capture_image(patch.image)
    image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    if rng.random() < 0.6:
        _, data = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 90))))
        image = cv2.imdecode(data, cv2.IMREAD_GRAYSCALE)
    # A track's box often leaves out thin arms and wings.
    size = patch.size * rng.lognormal(-0.08, 0.18)
    offset = rng.normal(0, 0.06 * size + 0.3, 2)
    if rng.random() < _PART_PROBABILITY:  # or holds only the body
        size, offset = size * rng.uniform(0.45, 0.8), 1.5 * offset
    left, top = (len(image) - size) / 2 + offset
    crop = extract_shape_crop(image, Box(left, top, size, size), FINE_CROP_SIDE)
    return -crop if rng.random() < _INVERSION_PROBABILITY else crop
