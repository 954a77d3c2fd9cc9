import cv2
import numpy as np
import pytest

from uav_detect import Box
from uav_detect.ground.classification.shape_classifier import (
    SHAPE_FIELDS,
    add_shape_logits,
    extract_shape_crop,
)
from uav_detect.sim.compositing.generated_backgrounds import generate_still
from uav_detect.sim.compositing.sprites import MeshAppearance, blend_layer, render_layer
from uav_detect.tracking.verification.model import CLASS_LOGITS, CLASSES, FLYING, OUTPUT_COUNT
from uav_detect.tracking.verification.verifier import Verification


def render_target(kind, seed, size=50):
    rng, image = np.random.default_rng(seed), np.full((200, 200, 3), 30, np.uint8)
    appearance = MeshAppearance.create_random(kind, True, rng)
    attitude = np.array([rng.uniform(0.8, 2.3), -0.5, 0])
    layer, corner, box = render_layer(
        appearance, np.array([100.0, 100.0]), size, attitude, 0, blur_std=0.6, smear=np.zeros(2)
    )
    blend_layer(image, layer, corner)
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), box


def create_tracks():
    fields = [("id", np.int64), ("miss_count", np.int64), ("start_time", np.float64)]
    return np.zeros(1, [*fields, ("is_proposed", np.bool_), *SHAPE_FIELDS])


def verify_shape(tracks, image, box, stamp=0.0, verifier_outputs=0.0):
    outputs = np.zeros((1, OUTPUT_COUNT), np.float32) + np.float32(verifier_outputs)
    weights, offsets = np.ones(1), np.zeros((1, CLASS_LOGITS.stop))
    boxes = np.array([box], float)
    verification = Verification(np.array([0]), boxes, None, None, outputs, weights, offsets, 0.0)
    add_shape_logits(verification, tracks, [image], np.zeros(1, bool), stamp)
    return verification


def compute_outputs(image, box, verifier_logit=0.0):
    return verify_shape(create_tracks(), image, box, verifier_outputs=verifier_logit).outputs[0]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("drone", "drone"),
        ("folding quadcopter", "drone"),
        ("custom multirotor", "drone"),
        ("flying wing", "drone"),
        ("bird", "bird"),
        ("transport airplane", "airplane"),
        ("crewed airplane", "airplane"),
        ("helicopter", "helicopter"),
    ],
)
def test_a_clear_shape_gives_its_class_and_only_a_drone_earns_a_bonus(kind, expected):
    outputs = np.array([compute_outputs(*render_target(kind, seed)) for seed in range(10)])
    assert np.mean(outputs[:, CLASS_LOGITS].argmax(axis=1) == CLASSES.index(expected)) >= 0.9
    assert (np.median(outputs[:, FLYING]) > 1) == (expected == "drone")


def test_clutter_is_neither_supported_nor_opposed():
    rng = np.random.default_rng(0)
    image = cv2.cvtColor(generate_still(rng), cv2.COLOR_BGR2GRAY)
    logits = [
        compute_outputs(image, Box(*rng.uniform(0, 500, 2), 24, 16))[FLYING] for _ in range(50)
    ]
    assert min(logits) == 0 and np.mean(np.greater(logits, 1)) <= 0.1


@pytest.mark.parametrize(
    ("track_id", "miss_count", "stamp", "is_reused"),
    [(1, 0, 0.1, True), (1, 0, 2.0, False), (1, 1, 0.1, False), (0, 0, 0.1, False)],
)
def test_a_bonus_outlasts_its_crop_only_briefly_on_a_confirmed_and_measured_track(
    track_id, miss_count, stamp, is_reused
):
    tracks, (image, box) = create_tracks(), render_target("drone", 0)
    tracks["id"], tracks["miss_count"] = track_id, miss_count
    assert verify_shape(tracks, image, box).outputs[0, FLYING] > 1
    later = verify_shape(tracks, *render_target("helicopter", 0), stamp)
    assert (later.outputs[0, FLYING] > 1) == is_reused


@pytest.mark.parametrize("size", [5, 12, 50])
def test_the_weights_and_offsets_explain_the_outputs(size):
    result = verify_shape(create_tracks(), *render_target("drone", 0, size), verifier_outputs=1.5)
    expected = result.logit_offsets[0] + 1.5 * np.append(1, result.class_weights.repeat(4))
    assert result.outputs[0, : CLASS_LOGITS.stop] == pytest.approx(expected, abs=1e-5)
    assert (result.class_weights[0] < 1) == (size > 6)


def test_a_shape_does_not_overrule_a_rejection():
    assert compute_outputs(*render_target("drone", 0), verifier_logit=-5)[FLYING] == -5


@pytest.mark.parametrize(
    ("kind", "verifier_logit", "expected_sign"),
    [("drone", -3, 1), ("drone", -7, -1), ("person", 5, -1)],
)
def test_a_proposed_track_needs_a_drones_shape_and_a_verifier_logit_above_the_limit(
    kind, verifier_logit, expected_sign
):
    tracks = create_tracks()
    tracks["is_proposed"] = True
    result = verify_shape(tracks, *render_target(kind, 0), verifier_outputs=verifier_logit)
    assert np.sign(result.outputs[0, FLYING]) == expected_sign


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize("size", [6, 40, 130])
def test_crops_are_independent_of_gain_and_offset(dtype, size):
    image, box = render_target("drone", 1, size)
    crops = [extract_shape_crop(item, box) for item in (image, image.astype(dtype) * 20 + 7000)]
    assert abs(crops[0].astype(int) - crops[1]).max() <= 3 and abs(crops[0]).max() > 60


def test_a_flat_crop_beyond_the_corner_is_zero():
    assert not extract_shape_crop(np.full((20, 20), 9, np.uint8), Box(-50, -50, 400, 10)).any()


def test_the_drone_bias_is_negative_for_a_background_shape():
    image, box = render_target("person", 0)
    tracks = create_tracks()
    offsets = verify_shape(tracks, image, box).logit_offsets[0, CLASS_LOGITS]
    shape_logits = tracks["shape_logits"][0]
    assert shape_logits[0] < 0
    assert offsets[0] == pytest.approx(offsets[1] / shape_logits[1] * shape_logits[0] - 1, abs=1e-3)
