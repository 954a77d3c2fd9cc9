import numpy as np
import pytest

from uav_detect.ground.classification import motion_classifier as motion
from uav_detect.ground.tracker import GroundTracker
from uav_detect.tracking.verification.model import (
    CLASS_LOGITS,
    CLASSES,
    DRONE_INDEX,
    FLYING,
    OUTPUT_COUNT,
)
from uav_detect.tracking.verification.verifier import Verification

STAMPS = np.arange(45) * 0.133
STRAIGHT_PATH = np.outer(STAMPS, (8, 0.5))
WANDERING_PATH = np.column_stack([12 * np.sin(0.9 * STAMPS), 9 * np.cos(0.6 * STAMPS)])
FLAPPING_PATH = 6 * STRAIGHT_PATH + WANDERING_PATH + np.outer(np.sin(25 * STAMPS), (0, 1))


def create_track(path, size=6.0, flicker=0.03, pan_speed=0.0):
    """Return one track, with a history of `path` as a camera that pans in px/s would measure it."""
    rng, tracks = np.random.default_rng(0), np.zeros(1, GroundTracker().tracks.dtype)
    for stamp, (x, y) in zip(STAMPS, path + rng.normal(0, 0.015 * size, path.shape), strict=True):
        gain, shift = rng.lognormal(0, flicker), (-pan_speed * stamp, 0.0)
        tracks["x"], tracks["y"], tracks["contrast"] = x + shift[0], y, 80 * gain
        tracks["width"], tracks["height"] = size, size / 2 * gain
        motion.extend_histories(tracks, stamp, shift)
    return tracks


def compute_class_logits(tracks, is_in_sky=True, stamp=STAMPS[-1]):
    tracks["is_in_sky"], outputs = is_in_sky, np.zeros((1, OUTPUT_COUNT), np.float32)
    outputs[:, FLYING], offsets = 3, np.zeros((1, CLASS_LOGITS.stop))
    verification = Verification(np.arange(1), None, None, None, outputs, None, offsets, 0.8)
    motion.add_motion_logits(verification, tracks, stamp)
    assert outputs[0, CLASS_LOGITS] == pytest.approx(offsets[0, CLASS_LOGITS])
    return outputs[0, CLASS_LOGITS]


@pytest.mark.parametrize(
    ("path", "flicker", "expected"),
    [
        (WANDERING_PATH, 0.03, ["drone"]),
        (STRAIGHT_PATH, 0.03, ["airplane", "helicopter"]),
        (FLAPPING_PATH, 0.2, ["bird"]),
    ],
)
def test_the_path_gives_the_class(path, flicker, expected):
    assert CLASSES[compute_class_logits(create_track(path, flicker=flicker)).argmax()] in expected


def test_a_straight_course_in_front_of_land_does_not_count_against_a_drone():
    logits = compute_class_logits(create_track(STRAIGHT_PATH), is_in_sky=False)
    assert logits[DRONE_INDEX] == logits.max()


def test_the_features_ignore_scale_heading_and_pan():
    tracks = create_track(WANDERING_PATH)
    expected = motion.compute_motion_features(tracks["history"][0])
    tracks = create_track(-3 * WANDERING_PATH[:, ::-1], size=18.0, pan_speed=200.0)
    assert motion.compute_motion_features(tracks["history"][0]) == pytest.approx(expected, abs=0.2)


def test_the_history_keeps_the_latest_keyframes():
    tracks = create_track(STRAIGHT_PATH)
    length = tracks["history_length"][0]
    assert length < len(STAMPS)
    assert tracks["history"][0, :, motion.TIME] == pytest.approx(STAMPS[-length:])


def test_an_outdated_history_gives_no_logits():
    assert not compute_class_logits(create_track(STRAIGHT_PATH), stamp=STAMPS[-1] + 5).any()
