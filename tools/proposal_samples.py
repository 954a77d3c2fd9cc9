"""Tiles for the proposal network: real and composited drones, mostly in front of land."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from tools.shape_samples import create_mesh_appearance, vary_albedo
from uav_detect.ground.proposal_network import STRIDE_PX, TARGET_SIZES_PX, normalize_image
from uav_detect.sim.compositing.trajectories import sample_log_uniform

TILE_SIDE_PX = 96
POSITIVE, NEIGHBOUR, NEGATIVE = 1, -1, 0
"""The labels of a cell. A neighbour of a drone's cell learns only the box."""

_MAX_PHOTOGRAPH_SIDE_PX = 640
_SPRITE_SIZE_PX = 56
_REAL_DRONE_PROBABILITY, _CUTOUT_PROBABILITY, _DISTRACTOR_PROBABILITY = 0.3, 0.4, 0.25
_SPRITE_COUNTS = (0, 1, 1, 2)
_MIN_CONTRAST, _MIN_CONTRAST_TO_CLUTTER = 14.0, 0.9  # mean over the sprite's opaque pixels
_INVERSION_PROBABILITY = 0.1


@dataclass(frozen=True)
class Photograph:
    image: np.ndarray
    """Grey."""
    boxes: np.ndarray
    """The drones' centre, width and height, shape (n, 4)."""

    @classmethod
    def create_reduced(cls, image, boxes):
        """Return a grey copy that is no larger than training needs. `boxes` are `Box` tuples."""
        image = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        boxes = np.array([(*box.centre, *box[2:]) for box in boxes]).reshape(-1, 4)
        scale = _MAX_PHOTOGRAPH_SIDE_PX / max(image.shape)
        if len(boxes):
            scale = TARGET_SIZES_PX[1] / boxes[:, 2:].max(axis=1).min()
        scale = min(scale, 1.0)
        return cls(cv2.resize(image, None, None, scale, scale, cv2.INTER_AREA), boxes * scale)


@dataclass(frozen=True)
class TileSources:
    """Each list of photographs holds groups, which are drawn from equally often."""

    drone_photographs: list[list[Photograph]]
    empty_photographs: list[list[Photograph]]
    cutouts: list[np.ndarray]
    meshes: list[np.ndarray]
    distractors: list[np.ndarray]
    """Sprites of other things, so that the network cannot learn compositing artefacts."""


def convert_sprite(sprite):
    """Return a BGRA sprite as premultiplied grey and alpha, uint8, cropped to the object."""
    sprite = sprite.astype(np.float32)
    left, top, width, height = cv2.boundingRect(np.uint8(sprite[..., 3] > 0.1))
    planes = np.dstack([sprite[..., :3].mean(axis=2), 255 * sprite[..., 3]])
    return planes[top : top + height, left : left + width].clip(0, 255).astype(np.uint8)


def render_sprites(class_name, count, rng):
    """Return `count` views of random meshes, as a camera near the ground would see them."""
    sprites = []
    while len(sprites) < count:
        appearance = create_mesh_appearance(class_name, rng)
        for _ in range(3):
            tilt = rng.normal(-0.05, 0.25) if rng.random() < 0.8 else -rng.uniform(0.3, 1.5)
            attitude = np.array([rng.uniform(0, 2 * math.pi), tilt, rng.normal(0, 0.15)])
            sprite = appearance.render_sprite(2 * _SPRITE_SIZE_PX, attitude, rng.random())
            sprite = cv2.resize(sprite, None, None, 0.5, 0.5, cv2.INTER_AREA)
            vary_albedo(sprite, 0.5 * rng.random(), rng)
            if min((sprite := convert_sprite(sprite)).shape[:2]) > 2:
                sprites.append(sprite)
    return sprites


def generate_tile(sources, rng):
    """Return a network input, and each cell's label and box in the layout of the output."""
    has_real_drone = rng.random() < _REAL_DRONE_PROBABILITY
    groups = sources.drone_photographs if has_real_drone else sources.empty_photographs
    tile, boxes = _extract_tile(_draw_item(_draw_item(groups, rng), rng), rng)
    for _ in range(0 if has_real_drone else _draw_item(_SPRITE_COUNTS, rng)):
        is_distractor = rng.random() < _DISTRACTOR_PROBABILITY
        drones = sources.cutouts if rng.random() < _CUTOUT_PROBABILITY else sources.meshes
        sprite = _draw_item(sources.distractors if is_distractor else drones, rng)
        if (box := _paste_sprite(tile, sprite, boxes, rng)) and not is_distractor:
            boxes.append(box)
    return _capture_tile(tile, rng), _encode_boxes(boxes)


def _draw_item(items, rng):
    return items[int(rng.random() * len(items))]


def _extract_tile(photograph, rng):
    """Return a float32 tile at a random scale, near a drone if there is one, and its boxes."""
    image, boxes = photograph.image, photograph.boxes
    shape = np.array(image.shape[::-1])
    min_scale = TILE_SIDE_PX / shape.min()
    if len(boxes):
        box = _draw_item(boxes, rng)
        smallest, largest = np.divide(TARGET_SIZES_PX, max(box[2:]))
        largest = min(largest, 1.3)
        scale = sample_log_uniform(rng, min(max(smallest, 0.7 * min_scale), largest), largest)
        centre = box[:2] + rng.uniform(-0.42, 0.42, 2) * TILE_SIDE_PX / scale
    else:
        scale, centre = sample_log_uniform(rng, min(min_scale, 1), 1), rng.random(2) * shape
    side = round(TILE_SIDE_PX / scale)
    centre = np.clip(centre, np.minimum(side, shape) / 2, shape - np.minimum(side, shape) / 2)
    tile = cv2.getRectSubPix(image, (side, side), centre - 0.5)
    tile = cv2.resize(tile, (TILE_SIDE_PX,) * 2, interpolation=cv2.INTER_AREA)
    boxes = (boxes - (*centre, 0, 0)) * TILE_SIDE_PX / side
    if rng.random() < 0.5:
        tile, boxes = tile[:, ::-1], boxes * (-1, 1, 1, 1)
    boxes[:, :2] += TILE_SIDE_PX / 2
    return tile.astype(np.float32), boxes.tolist()


def _paste_sprite(tile, sprite, boxes, rng):
    """Blend `sprite` into `tile` and return its box, unless it would be faint or hide a drone."""
    scale = sample_log_uniform(rng, *TARGET_SIZES_PX) / max(sprite.shape[:2])
    height, width = (max(round(scale * side), 2) for side in sprite.shape[:2])
    left, top = (int(rng.random() * (TILE_SIDE_PX - side)) for side in (width, height))
    x, y = left + width / 2, top + height / 2
    if any(
        abs(x - b[0]) < (width + b[2]) / 2 and abs(y - b[1]) < (height + b[3]) / 2 for b in boxes
    ):
        return None
    sprite = sprite[:, :: _draw_item((-1, 1), rng)]
    grey, alpha = cv2.split(cv2.resize(sprite, (width, height), interpolation=cv2.INTER_AREA))
    region, alpha = tile[top : top + height, left : left + width], alpha / np.float32(255)
    change = np.minimum(grey * np.float32(rng.lognormal(-0.1, 0.3)), 255 * alpha) - alpha * region
    min_contrast = max(_MIN_CONTRAST, _MIN_CONTRAST_TO_CLUTTER * cv2.meanStdDev(region)[1].item())
    if abs(change).sum() <= min_contrast * alpha.sum():
        return None
    region += change
    return [x, y, width, height]


def _capture_tile(tile, rng):
    """Return `tile` with a random tone curve, blur and noise, normalised like part of a frame."""
    tile = 255 * cv2.pow(abs(tile) / 255, rng.lognormal(0, 0.25))
    blur_stds = rng.uniform(0.2, 0.7) + rng.exponential(0.1, 2)
    tile = cv2.GaussianBlur(tile, (5, 5), blur_stds[0], sigmaY=blur_stds[1])
    tile += rng.standard_normal(tile.shape, np.float32) * np.float32(rng.uniform(0.3, 2))
    gain = rng.lognormal(-0.3, 0.4) * (-1 if rng.random() < _INVERSION_PROBABILITY else 1)
    return normalize_image(tile, gain, rng.normal(0, 0.5))


def _encode_boxes(boxes):
    cell_count = TILE_SIDE_PX // STRIDE_PX
    targets = np.zeros((5, cell_count, cell_count), np.float32)
    cell_centres = np.indices((cell_count, cell_count))[::-1] + 0.5
    for x, y, width, height in np.divide(boxes, STRIDE_PX).reshape(-1, 4):
        offsets = np.array([x, y])[:, None, None] - cell_centres
        distances = abs(offsets).max(axis=0)
        is_near = (distances < 1) & (targets[0] != POSITIVE)
        targets[0, is_near] = np.where(distances[is_near] <= 0.5, POSITIVE, NEIGHBOUR)
        targets[1:3, is_near] = offsets[:, is_near]
        targets[3:, is_near] = np.log([[max(width, 0.1)], [max(height, 0.1)]])
    return targets
