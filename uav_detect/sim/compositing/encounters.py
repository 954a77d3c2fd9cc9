"""Collision courses and safe passes in real background video, with exact geometry."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from uav_detect.sim.compositing.background import Background
from uav_detect.sim.compositing.scene import FIRST_OBJECT_ID, SceneObject, composite_frames
from uav_detect.sim.compositing.sprites import MeshAppearance
from uav_detect.sim.compositing.trajectories import project_flight
from uav_detect.sim.flightgear.encounter_renderer import Flight, Frame

# For each kind: the ranges of the closing speed in m/s, and of the yaw from the line of sight.
_ENCOUNTERS = {
    "head-on": ((55, 90), (2.9, 3.4)),
    "crossing": ((40, 60), (1.9, 2.5)),
    "overtaking": ((15, 25), (-0.3, 0.3)),
    "safe": ((30, 70), (1.2, 1.9)),
}
_EXTENT_RANGE_M = (8.0, 14.0)
_FINAL_TIME_RANGE_S = (0.6, 1.5)  # from the last frame to a collision
_COLLISION_MISS_STD_M = 4.0
_SAFE_MISS_RANGE_M, _SAFE_TIME_RANGE_S = (300.0, 500.0), (12.0, 20.0)
_MAX_BEARING_FRACTIONS = (0.22, 0.12)  # of the image's width and height, from its centre


def composite_flight(
    background: Background, kinds: Sequence[str], rng: np.random.Generator
) -> Flight:
    """Return the background with one intruder of each of `kinds`, like a FlightGear flight."""
    stamps, camera = background.stamps, background.camera
    size, middle = np.array([camera.width, camera.height]), len(stamps) // 2
    objects, descriptions = [], []
    for number, kind in enumerate(kinds, 1):
        speed, yaw = (rng.uniform(*limits) for limits in _ENCOUNTERS[kind])
        position = size * (0.5 + rng.uniform(-1, 1, 2) * _MAX_BEARING_FRACTIONS)
        ray, side = camera.unproject_pixels(position)[0], rng.choice((-1, 1))
        miss, lead = rng.normal(0, _COLLISION_MISS_STD_M, 2), rng.uniform(*_FINAL_TIME_RANGE_S)
        if kind == "safe":
            miss, lead = (
                np.array([side * rng.uniform(*_SAFE_MISS_RANGE_M), 0]),
                rng.uniform(*_SAFE_TIME_RANGE_S),
            )
        closest_time = stamps[-1] + lead
        # The relative track is turned so that the intruder is at `position` in the middle frame.
        distances = speed * (closest_time - stamps)
        offsets = np.column_stack([np.tile(miss, (len(stamps), 1)), distances])
        rotation = Rotation.align_vectors(
            [ray], [offsets[middle] / np.linalg.norm(offsets[middle])]
        )[0]
        offsets = rotation.apply(offsets) @ background.motions[middle].attitude.T
        attitudes = np.tile((side * yaw, math.asin(ray[1]), 0), (len(stamps), 1))
        extent, name = (
            rng.uniform(*_EXTENT_RANGE_M),
            rng.choice(("airplane", "helicopter"), p=(0.8, 0.2)),
        )
        appearance = MeshAppearance.create_random(name, background.is_monochrome, rng)
        path = project_flight(background, offsets, extent, attitudes)
        objects.append(SceneObject(appearance, path, True, rng.uniform(0.6, 1)))
        descriptions.append({
            "id": number, "encounter": kind, "kind": str(name), "extent": round(extent, 1),
            "closest_time": round(closest_time, 3), "miss_distance": round(math.hypot(*miss), 1),
        })  # fmt: skip
    return Flight(
        {"hfov": background.hfov_deg, "intruders": descriptions},
        _annotate_frames(background, objects),
    )


def _annotate_frames(background: Background, objects: Sequence[SceneObject]) -> Iterator[Frame]:
    for index, (image, labels) in enumerate(composite_frames(background, objects)):
        boxes = {label.id - FIRST_OBJECT_ID: label.box for label in labels if label.score}
        annotations = []
        for number, item in enumerate(objects):
            azimuth, elevation = background.camera.compute_angles(item.trajectory.positions[index])[
                0
            ]
            annotations.append({
                "id": number + 1,
                "box": np.round(boxes[number], 2).tolist() if number in boxes else None,
                "range": round(item.trajectory.ranges[index], 1),
                "azimuth": round(azimuth, 5), "elevation": round(elevation, 5),
            })  # fmt: skip
        yield Frame(image, {"time": round(background.stamps[index], 4), "intruders": annotations})
