"""Local motion in a photograph, as wind and parallax cause it, so that it yields false tracks."""

from dataclasses import replace

import cv2
import numpy as np

from uav_detect.sim.compositing.background import Background
from uav_detect.sim.compositing.trajectories import sample_gauss_markov, sample_log_uniform

_NODE_SPACINGS_PX = (25.0, 200.0)
_SWAY_PER_SPACING, _SWAY_CORRELATION_TIMES_S = (0.003, 0.04), (0.3, 3.0)
_DRIFT_PER_SPACING_S = (0.002, 0.06)


def deform_background(background: Background, rng: np.random.Generator) -> Background:
    """Return an unlabelled background, moved by a smooth field that sways and drifts."""
    size, stamps = background.images[0].shape[1::-1], background.stamps
    spacing = sample_log_uniform(rng, *_NODE_SPACINGS_PX)
    shape = (int(size[1] / spacing) + 2, int(size[0] / spacing) + 2, 2)
    correlation_time = sample_log_uniform(rng, *_SWAY_CORRELATION_TIMES_S)
    sway = sample_gauss_markov(rng, stamps, correlation_time, int(np.prod(shape)))
    sway *= sample_log_uniform(rng, *_SWAY_PER_SPACING)
    velocities = rng.normal(0, sample_log_uniform(rng, *_DRIFT_PER_SPACING_S), sway.shape[1])
    displacements = spacing * (sway + np.outer(stamps - stamps.mean(), velocities))
    grid = np.dstack(np.meshgrid(*map(np.arange, size))).astype(np.float32)
    images = []
    for image, nodes in zip(background.images, displacements.astype(np.float32), strict=True):
        field = cv2.resize(nodes.reshape(shape), size, interpolation=cv2.INTER_CUBIC)
        x, y = cv2.split(grid + field)
        images.append(cv2.remap(image, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))
    return replace(background, images=images)
