"""Random air traffic for generated scenes."""

import math

import numpy as np

from uav_detect.sim.synthetic.sky_scene import Flyer, SkyScene

# For each kind: the ranges of length in image widths, speed in lengths a second, and sway
# amplitude in lengths.
_MOTION_RANGES = {
    "drone": ((0.012, 0.09), (0.0, 4.0), (0.1, 1.5)),
    "bird": ((0.006, 0.06), (2.0, 14.0), (0.0, 1.5)),
    "airplane": ((0.012, 0.12), (0.3, 2.5), (0.0, 0.01)),
    "helicopter": ((0.015, 0.1), (0.2, 2.5), (0.0, 0.05)),
    "insect": ((0.01, 0.07), (8.0, 40.0), (0.5, 4.0)),
}


def create_random_flyer(
    kind: str, width: int, height: int, start_time: float, rng: np.random.Generator
) -> Flyer:
    """Return a flyer that enters from a side at `start_time` seconds; a slow one starts in view."""
    lengths, speeds, sways = _MOTION_RANGES[kind]
    length = max(width * math.exp(rng.uniform(*np.log(lengths))), 3.0)
    speed, climb = length * rng.uniform(*speeds), rng.normal(0, 0.4 if kind == "insect" else 0.12)
    side = int(rng.choice([-1, 1]))
    border_distance = rng.uniform(0.2, 0.5) * width if speed < width / 15 else -length
    return Flyer(
        kind,
        start=(width / 2 + side * (border_distance - width / 2), rng.uniform(0.1, 0.6) * height),
        velocity=(side * speed * math.cos(climb), speed * math.sin(climb)),
        length=length,
        level=rng.uniform(15, 110) if rng.random() < 0.7 else rng.uniform(230, 255),
        start_time=start_time,
        sway=length * rng.uniform(*sways),
        frequency_scale=rng.uniform(0.5, 1.8) * (3 if kind == "insect" else 1),
    )


def create_busy_sky(seed: int) -> SkyScene:
    """Return a 480x384 scene with two flyers of each kind, which appear in the first 2 s."""
    rng = np.random.default_rng(seed)
    width, height = 480, 384
    flyers = [
        create_random_flyer(kind, width, height, rng.uniform(0, 2), rng)
        for kind in [*_MOTION_RANGES] * 2
    ]
    weather = {"cloud": rng.uniform(0, 25), "noise": rng.uniform(0.5, 3)}
    return SkyScene(width, height, seed=seed, flyers=flyers, land=0.15, **weather)
