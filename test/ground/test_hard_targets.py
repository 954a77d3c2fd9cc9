"""Targets and scenes that a background model alone misses, with random airframes."""

import cv2
import numpy as np
import pytest

from uav_detect import GroundDetector
from uav_detect.geometry.box_overlap import is_centre_in_box
from uav_detect.sim.compositing.camera_effects import compress_images
from uav_detect.sim.compositing.sprites import MeshAppearance, blend_layer, render_layer
from uav_detect.sim.synthetic.sky_scene import SkyScene

WIDTH, HEIGHT, FPS = 640, 360, 30
SEEDS = range(4)


def render_backgrounds(seed, frame_count, **options):
    for image, _, _ in SkyScene(WIDTH, HEIGHT, seed=seed, flyers=[], **options).render_frames(
        frame_count
    ):
        yield cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)


def add_drone(images, seed, colour, get_pose):
    """Yield each image and the drone's box. `get_pose` maps seconds to x, y and size in px."""
    appearance = MeshAppearance.create_random("drone", False, np.random.default_rng(seed))
    appearance.colours[:, :3], appearance.light[:] = colour, 0
    for index, image in enumerate(images):
        *position, size = get_pose(time := index / FPS)
        attitude = np.array([0.6, -0.25, 0.1 * np.sin(2 * time)])
        layer, corner, box = render_layer(
            appearance, np.array(position), size, attitude, time, blur_std=0.6, smear=np.zeros(2)
        )
        blend_layer(image, layer, corner)
        yield image, box


def get_track_ids(frames):
    """Return, for each frame that shows the drone, the id of its detection, or 0."""
    detector, ids = GroundDetector(), []
    for index, (image, box) in enumerate(frames):
        detections = detector.detect(image, index / FPS)
        if 0 < box.centre[0] < WIDTH:
            region = np.add(box, (-3, -3, 6, 6))
            matches = (item.id for item in detections if is_centre_in_box(item.box, region))
            ids.append(next(matches, 0))
    return np.array(ids)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("px_per_frame", [30, 45, 60])
def test_a_racing_drone_is_reported_in_its_pass(px_per_frame, seed):
    def get_pose(time):
        return (time - 1 - seed / FPS) * FPS * px_per_frame - 20, 60 + 40 * time, 16

    ids = get_track_ids(add_drone(render_backgrounds(seed, 60), seed, 30, get_pose))
    assert (ids > 0).sum() >= len(ids) - 9 and len(set(ids) - {0}) == 1, ids


@pytest.mark.parametrize("seed", SEEDS)
def test_a_drone_that_approaches_in_front_of_land_is_tracked_from_20_px(seed):
    def get_pose(time):
        return 300 + np.sin(time), 260 + np.cos(2 * time), 60 / (9 - time)

    ids = get_track_ids(add_drone(render_backgrounds(seed, 240, land=0.6), seed, 230, get_pose))
    assert (ids[6 * FPS :] > 0).mean() > 0.9, ids


@pytest.mark.parametrize("seed", SEEDS)
def test_a_red_drone_of_the_luminance_of_green_land_keeps_one_id(seed):
    images = (
        cv2.add(image, (-30, 25, -38, 0)) for image in render_backgrounds(seed, 150, land=0.6)
    )
    frames = add_drone(images, seed, (30, 35, 220), lambda time: (60 + 50 * time, 260, 24))
    ids = get_track_ids(frames)[45:]
    assert (ids > 0).mean() > 0.9 and len(set(ids) - {0}) == 1, ids


@pytest.mark.parametrize("seed", SEEDS)
def test_a_dim_drone_in_night_noise_is_tracked(seed):
    rng = np.random.default_rng(seed)
    images = (image // 6 for image in render_backgrounds(seed, 120))
    frames = add_drone(images, seed, 60, lambda time: (100 + 50 * time, 90 + 10 * time, 14))
    noisy_frames = (
        (cv2.add(image[..., 0], rng.normal(0, 6, (HEIGHT, WIDTH)), dtype=cv2.CV_8U), box)
        for image, box in frames
    )
    assert (get_track_ids(noisy_frames)[45:] > 0).mean() > 0.9


def test_a_background_that_moves_throughout_is_learnt():
    detector, states = GroundDetector(), []
    for index, image in enumerate(render_backgrounds(0, 240, land=0.8, wind=4)):
        detector.detect(cv2.convertScaleAbs(image[..., 0], alpha=2, beta=-90), index / FPS)
        states.append(detector.state)
    assert states.count("learning") < 0.1 * len(states)


def test_a_codecs_flicker_is_no_overload():
    detector = GroundDetector()
    for index, image in enumerate(compress_images(render_backgrounds(0, 90, noise=3), 26)):
        detector.detect(image, index / FPS)
    assert detector.state == "watching"
