import cv2
import numpy as np
import pytest

from uav_detect import GroundDetector, GroundParameters
from uav_detect.geometry.box_overlap import compute_iou, is_centre_in_box
from uav_detect.ground.appearance_search import MAX_PROPOSAL_COUNT, AppearanceSearch
from uav_detect.ground.proposal_network import load_proposal_network, search_pyramid
from uav_detect.ground.tracker import GroundTracker
from uav_detect.imaging.exclusion_mask import ExclusionMask
from uav_detect.sim.compositing.sprites import MeshAppearance, blend_layer, render_layer
from uav_detect.tracking.measurement import create_measurements

WIDTH, HEIGHT, FRAME_PERIOD_S = 480, 360, 0.04


def generate_terrain_texture(rng):
    """Return a BGR texture with detail at every scale, in which no target can be segmented."""
    shapes = [(HEIGHT // step, WIDTH // step) for step in (2, 5, 12, 30)]
    octaves = [cv2.resize(rng.normal(0, 22, shape), (2 * WIDTH, 2 * HEIGHT)) for shape in shapes]
    return cv2.cvtColor((125 + sum(octaves)).clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)


def render_followed_drone(seed, size, frame_count=75, has_drone=True):
    """Yield grey frames and boxes, from a camera that pans, rolls and zooms after a drone."""
    rng = np.random.default_rng(seed)
    land = generate_terrain_texture(rng)
    appearance = MeshAppearance.create_random("drone", False, rng)
    appearance.colours[:, :3] = 20
    for index in range(frame_count):
        time = index * FRAME_PERIOD_S
        view = cv2.getRotationMatrix2D((WIDTH, HEIGHT), 5 * np.sin(2 * time), 1 + 0.1 * time)
        view[:, 2] -= 200 + 110 * time, HEIGHT / 2
        image = cv2.warpAffine(land, view, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)
        position = np.array([240 + 25 * np.sin(2 * time), 180 + 15 * np.cos(3 * time)])
        attitude = np.array([0.6, -0.25, 0.1 * np.sin(3 * time)])
        layer, corner, box = render_layer(
            appearance, position, size, attitude, time, blur_std=0.6, smear=np.zeros(2)
        )
        blend_layer(image, layer * has_drone, corner)
        yield cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), box


def run_detector(frames, **parameters):
    """Return each frame's detections with its true box, and the alerts."""
    detector, results, alerts = GroundDetector(GroundParameters(**parameters)), [], []
    for index, (image, box) in enumerate(frames):
        results.append((detector.detect(image, index * FRAME_PERIOD_S), box))
        alerts += detector.alerts
    return results, alerts


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("size", [40, 80, 130])
def test_the_best_proposal_is_the_drone(size, dtype):
    network, ious = load_proposal_network(), []
    for seed in range(10):
        image, box = next(render_followed_drone(seed, size))
        image = image if dtype == np.uint8 else image.astype(dtype) * 20 + 7000
        proposals = search_pyramid(network, image, 0.0, image.size / 4)
        ious.append(compute_iou(proposals[:1, 1:], [box]).max(initial=0))
    assert np.mean(np.greater(ious, 0.4)) >= 0.8


@pytest.mark.parametrize("shape", [(1, 1), (20, 900), (64, 64), (300, 400)])
def test_a_flat_image_gives_no_proposals(shape):
    image = np.full(shape, 90, np.uint8)
    assert search_pyramid(load_proposal_network(), image, 0.0, np.inf).shape == (0, 5)


def test_most_followed_drones_in_front_of_land_are_tracked_and_alert():
    successes = []
    for seed in range(1, 8):  # blobs alone find one of these
        results, alerts = run_detector(render_followed_drone(seed, 90))
        hits = [is_centre_in_box([d.box for d in found], [box]).any() for found, box in results]
        successes.append(len(alerts) == 1 and np.mean(hits[-30:]) >= 0.8)
    assert sum(successes) >= 5


@pytest.mark.parametrize("seed", range(4))
def test_the_same_land_without_the_drone_gives_no_detections(seed):
    results, _ = run_detector(render_followed_drone(seed, 90, has_drone=False))
    assert not any(found for found, _ in results)


def test_an_excluded_drone_is_not_reported():
    assert run_detector(render_followed_drone(3, 90))[1]
    results, _ = run_detector(render_followed_drone(3, 90), exclude="130,90 350,90 350,270 130,270")
    assert not any(found for found, _ in results)


def test_the_measurements_of_many_proposed_tracks_are_limited():
    image, box = next(render_followed_drone(3, 90))
    tracks = np.zeros(50, GroundTracker().tracks.dtype)
    tracks["left"], tracks["top"], tracks["width"], tracks["height"] = box
    tracks["is_proposed"] = True
    search = AppearanceSearch(ExclusionMask(image.shape, [], None), 0.0)
    measurements = search.add_measurements(create_measurements([]), image, tracks, 1.0, True)
    assert len(measurements) == MAX_PROPOSAL_COUNT
