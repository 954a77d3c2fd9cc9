"""Random flying objects and distractors for a training clip.

Distractors are composited in the same way as targets, so that compositing itself tells nothing.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from uav_detect.sim.compositing.background import Background
from uav_detect.sim.compositing.scene import MAX_FLOATING_SPEED, SceneObject
from uav_detect.sim.compositing.sprites import Appearance, CutoutAppearance, MeshAppearance
from uav_detect.sim.compositing.trajectories import (
    follow_background,
    integrate_velocities,
    sample_flight,
    sample_gauss_markov,
    sample_log_uniform,
)

Cutouts = Mapping[tuple[str, bool], Sequence[np.ndarray]]
"""Sprites from photographs, by class and by whether they are monochrome."""

_PIXELS_PER_TARGET = 24_000
_ONBOARD_CLASSES = {"drone": 0.25, "bird": 0.15, "airplane": 0.45, "helicopter": 0.15}
_GROUND_CLASSES = {"drone": 0.36, "bird": 0.28, "airplane": 0.19, "helicopter": 0.17}
# Seen from the ground, crewed aircraft are rarely in front of land.
_LOW_FLYING_CLASSES = {"drone": 0.62, "bird": 0.32, "airplane": 0.02, "helicopter": 0.04}
_SMALL_SIZES_PX, _LARGE_SIZES_PX = (3.5, 20.0), (12.0, 110.0)
_MIN_VEHICLE_SIZE_PX = 11.0  # a smaller one on arbitrary land looks just like an aircraft
_CUTOUT_PROBABILITY = 0.35
_MAX_PROBABILITY_PER_CUTOUT = 0.006  # or a network overfits a class with few cut-outs
_SHAPELESS_PROBABILITIES = ((7.0, 22.0), (0.5, 0.0))  # by size in px
_FLARE_SIZES_PX, _FLARE_SPRITE_SIDE_PX = (16.0, 90.0), 64
_DEBRIS_PROBABILITY, _DEBRIS_COUNTS, _DEBRIS_SPEEDS_PX_S = 0.2, (12, 45), (2.0, 60.0)
_FLOATING_CLASSES = {"blob": 0.6, "person": 0.25, "vehicle": 0.15}  # a vehicle stands for a boat
_FLOATING_SIZES_PX, _PIXELS_PER_FLOATING_OBJECT = (2.5, 30.0), 14_000
_DAYLIGHT_LEVEL = 130.0
_FOLLOWED_PROBABILITY, _AIMING_SPEEDS_PX_S = 0.5, (3.0, 60.0)


def populate_scene(
    background: Background, is_onboard: bool, cutouts: Cutouts, rng: np.random.Generator
) -> list[SceneObject]:
    """Return distractors and then targets, in drawing order."""
    size = np.array(background.images[0].shape[1::-1])
    count = max(round(size.prod() / _PIXELS_PER_TARGET), 3)
    is_thermal = background.is_monochrome and rng.random() < 0.8
    blur_std = rng.uniform(0.35, 1.0)
    light = min(background.images[0][::8, ::8].mean() / _DAYLIGHT_LEVEL, 1.0) ** rng.uniform(0, 0.8)

    def create_appearance(kind: str) -> Appearance:
        sprites = cutouts.get((kind, is_thermal), ())
        if rng.random() < min(_CUTOUT_PROBABILITY, _MAX_PROBABILITY_PER_CUTOUT * len(sprites)):
            return CutoutAppearance.create_random(
                kind, sprites[int(rng.integers(len(sprites)))], rng
            )
        appearance = MeshAppearance.create_random(kind, is_thermal, rng)
        appearance.colours[:, :3] *= 1.0 if is_thermal else light
        return appearance

    objects = []
    land = background.find_land()
    for position in rng.permutation(land)[: round(count * min(len(land) / 400, 0.8))]:
        kind = rng.choice(("blob", "vehicle", "person"), p=(0.45, 0.37, 0.18))
        objects.append(_create_ground_object(background, create_appearance(kind), position, rng))
    if box := background.water_box:
        floating_count = rng.poisson(box.width * box.height / _PIXELS_PER_FLOATING_OBJECT)
        for position in box[:2] + rng.random((floating_count, 2)) * box[2:]:
            kind = rng.choice(list(_FLOATING_CLASSES), p=list(_FLOATING_CLASSES.values()))
            appearance = create_appearance(kind)
            objects.append(_create_floating_object(background, appearance, position, rng))
    for position in rng.random((rng.poisson(0.35 * count), 2)) * size:
        objects.append(_create_cloud_puff(background, position, rng))
    for position in rng.random((rng.poisson(0.2 * count * is_onboard), 2)) * size:
        objects.append(_create_lens_flare(background, position, rng))
    for position in rng.random((0 if is_onboard or rng.random() < 0.7 else count, 2)) * size:
        objects.append(_create_insect(background, create_appearance("blob"), position, rng))
    if not is_onboard and rng.random() < _DEBRIS_PROBABILITY:
        objects += _create_debris_field(background, rng)
    objects = [replace(item, blur_std=math.hypot(item.blur_std, blur_std)) for item in objects]
    for position in rng.random((count, 2)) * size:
        classes = _GROUND_CLASSES if background.is_in_sky(position) else _LOW_FLYING_CLASSES
        classes = _ONBOARD_CLASSES if is_onboard else classes
        kind = rng.choice(list(classes), p=list(classes.values()))
        length = sample_log_uniform(
            rng, *(_SMALL_SIZES_PX if rng.random() < 0.6 else _LARGE_SIZES_PX)
        )
        path = sample_flight(background, kind, position, length, is_onboard, rng)
        transmission = 1 - rng.uniform(0, 0.9) ** 2
        if rng.random() < np.interp(length, *_SHAPELESS_PROBABILITIES):
            kind = "blob"  # a balloon, or any flying object of no class
        objects.append(SceneObject(create_appearance(kind), path, True, transmission, 1, blur_std))
    return objects


def follow_targets(
    objects: Sequence[SceneObject], pan: np.ndarray, stamps: np.ndarray, rng: np.random.Generator
) -> list[SceneObject]:
    """Return `objects` with some targets moved along `pan`, as if the operator followed them.

    Otherwise only overlays and drops on the lens would keep their position in a moving view.
    """
    middle, result = len(stamps) // 2, []
    for item in objects:
        if item.is_flying and rng.random() < _FOLLOWED_PROBABILITY:
            errors = integrate_velocities(sample_gauss_markov(rng, stamps, 0.5, 2), stamps)
            offsets = pan + errors * sample_log_uniform(rng, *_AIMING_SPEEDS_PX_S)
            positions = item.trajectory.positions[middle] + offsets - offsets[middle]
            item = replace(item, trajectory=replace(item.trajectory, positions=positions))
        result.append(item)
    return result


def _create_ground_object(
    background: Background, appearance: Appearance, position: np.ndarray, rng: np.random.Generator
) -> SceneObject:
    """Return a vehicle or a person, or a blob that stands for a bush, a rock or a lamp."""
    is_blob, tilt = appearance.kind == "blob", rng.uniform(0.1, 1.0)
    size = sample_log_uniform(rng, *((3, 25) if is_blob else (_MIN_VEHICLE_SIZE_PX, 60)))
    speed = 1e-3 if is_blob else size * rng.uniform(0, 4 if appearance.kind == "vehicle" else 1)
    heading = rng.uniform(0, 2 * math.pi)
    velocity = speed * np.array([math.cos(heading), math.sin(heading) * math.sin(tilt)])
    path = follow_background(background, position + rng.normal(0, 5, 2), size, velocity, tilt)
    jitter = rng.uniform(0, 0.3) * sample_gauss_markov(rng, background.stamps, 0.3, 2)
    path = replace(path, positions=path.positions + jitter)
    return SceneObject(appearance, path, False, rng.uniform(0.4, 1), blur_std=0)


def _create_floating_object(
    background: Background, appearance: Appearance, position: np.ndarray, rng: np.random.Generator
) -> SceneObject:
    """Return a swimmer, a buoy, a boat or a speck that drifts and bobs on water."""
    size = sample_log_uniform(rng, *_FLOATING_SIZES_PX)
    heading, speed = rng.uniform(0, 2 * math.pi), sample_log_uniform(rng, 0.2, MAX_FLOATING_SPEED)
    velocity = size * speed * np.array([math.cos(heading), 0.6 * math.sin(heading)])
    path = follow_background(background, position, size, velocity, rng.uniform(0, 0.6))
    roughness, stamps = rng.random() ** 2, background.stamps
    # A sum of velocities, because waves move an object smoothly.
    bobbing = roughness * integrate_velocities(sample_gauss_markov(rng, stamps, 0.7, 5), stamps)
    path = replace(
        path,
        positions=path.positions + size * bobbing[:, :2],
        attitudes=path.attitudes + 0.5 * bobbing[:, 2:],
    )
    return SceneObject(appearance, path, False, rng.uniform(0.3, 1), blur_std=0)


def _create_cloud_puff(
    background: Background, position: np.ndarray, rng: np.random.Generator
) -> SceneObject:
    """Return a soft translucent patch that drifts slowly: a cloud or a shadow."""
    size = sample_log_uniform(rng, 5, 60)
    path = follow_background(background, position, size, rng.normal(0, 0.1 * size, 2), 0.0)
    appearance = MeshAppearance.create_random("blob", True, rng)
    appearance.colours[:, :3] = rng.choice((255, 240, 40))
    thickness = sample_log_uniform(rng, 0.1, 1)  # the thinnest are wisps and contrails
    appearance.mesh.triangles[..., 2] *= thickness
    path.attitudes[:, 2] = rng.normal(0, 0.5)
    opacity, blur_std = sample_log_uniform(rng, 0.08, 0.7), size * thickness * rng.uniform(0.1, 0.3)
    return SceneObject(appearance, path, False, 1, opacity, blur_std)


def _create_debris_field(background: Background, rng: np.random.Generator) -> list[SceneObject]:
    """Return flat specks that drift together, as foam and leaves do on calm water."""
    size = np.array(background.images[0].shape[1::-1])
    centre, extent = rng.uniform((0, 0.6), 1) * size, rng.uniform(0.05, 0.2) * size * (1, 0.5)
    velocity = rng.normal(0, (1, 0.25)) * sample_log_uniform(rng, *_DEBRIS_SPEEDS_PX_S)
    level, flatness = rng.choice((245, 210, 40), p=(0.5, 0.3, 0.2)), rng.uniform(0.15, 0.7)
    objects = []
    for position in rng.normal(centre, extent, (rng.integers(*_DEBRIS_COUNTS), 2)):
        length, appearance = (
            rng.lognormal(1.7, 0.5),
            MeshAppearance.create_random("blob", True, rng),
        )
        appearance.colours[:, :3] = level
        appearance.mesh.triangles[..., 2] *= flatness
        path = follow_background(background, position, length, velocity * rng.normal(1, 0.08), 0.0)
        objects.append(SceneObject(appearance, path, False, 1, rng.uniform(0.15, 0.9), 0.3))
    return objects


def _create_lens_flare(
    background: Background, position: np.ndarray, rng: np.random.Generator
) -> SceneObject:
    """Return a ghost of the sun: a translucent disc or glow that moves as freely as an aircraft."""
    size = sample_log_uniform(rng, *_FLARE_SIZES_PX)
    path = sample_flight(background, "drone", position, size, True, rng)
    path = replace(path, sizes=np.full(len(path.sizes), size))
    side = _FLARE_SPRITE_SIDE_PX
    corner_count, aspect = int(rng.choice((6, 8, 40, 40))), rng.uniform(0.5, 1)
    angles = np.linspace(0, 2 * math.pi, corner_count, endpoint=False) + rng.uniform(0, 1)
    corners = side / 2 * (1 + np.column_stack([np.cos(angles), aspect * np.sin(angles)]))
    sprite = np.zeros((side, side, 4), np.float32)
    colour = np.clip(rng.uniform(130, 255) + rng.normal(0, 30, 3), 0, 255)
    cv2.fillConvexPoly(sprite, corners.astype(np.int32), (*colour, 1))
    path.attitudes[:, 2] += rng.uniform(0, math.pi)
    opacity, blur_std = (
        sample_log_uniform(rng, 0.1, 0.7),
        size * sample_log_uniform(rng, 0.02, 0.25),
    )
    return SceneObject(CutoutAppearance("blob", sprite, 0), path, False, 1, opacity, blur_std)


def _create_insect(
    background: Background, appearance: Appearance, position: np.ndarray, rng: np.random.Generator
) -> SceneObject:
    """Return an insect, a raindrop or a snowflake near the lens: fast, erratic and unfocused."""
    size, speed = sample_log_uniform(rng, 3, 20), sample_log_uniform(rng, 150, 1200)
    path = follow_background(background, position, size, np.zeros(2), 0.0)
    velocities = speed * sample_gauss_markov(rng, background.stamps, rng.uniform(0.08, 0.4), 2)
    offsets = integrate_velocities(velocities, background.stamps)
    path = replace(path, positions=path.positions + offsets - offsets[rng.integers(len(offsets))])
    return SceneObject(
        appearance, path, False, 1, rng.uniform(0.4, 1), size * rng.uniform(0.1, 0.3)
    )
