import cv2
import numpy as np
import pytest

from testing.stills import SMALL_SET, WEATHERS, evaluate_stills, read_preset, read_stills
from uav_detect import Box
from uav_detect.geometry.box_overlap import compute_iou
from uav_detect.intruder.single_frame.detector import SingleFrameDetector, suppress_nested_boxes
from uav_detect.intruder.single_frame.parameters import SingleFrameParameters

STILLS = read_stills(SMALL_SET)


@pytest.fixture(scope="module")
def detector():
    return SingleFrameDetector()


@pytest.fixture(scope="module")
def clear_intruder():
    """An image and the box of an intruder in it that stands out from the sky."""
    still, intruder = max(
        ((s, one) for s in STILLS for one in s.intruders if one["background"] == "sky"),
        key=lambda pair: pair[1]["contrast"] * (24 < pair[1]["size"] < 120),
    )
    return still.read_image(), Box(*intruder["box"])


def compute_best_iou(detections, box):
    return compute_iou([detection.box for detection in detections], [box]).max(initial=0)


def test_recall_on_unseen_renders_has_not_fallen(detector):
    result = evaluate_stills(lambda _: detector, STILLS)
    assert len(result.best_ious) >= 20
    assert result.recall >= 0.9
    assert result.false_positives_per_image <= 2 / len(STILLS)


@pytest.mark.parametrize("weather", WEATHERS)
def test_the_papers_presets_find_a_clear_intruder(clear_intruder, weather):
    parameters = read_preset(weather)
    assert (parameters.windows, parameters.refine) == ("everywhere", False)
    assert (
        compute_best_iou(
            SingleFrameDetector(parameters).detect_objects(clear_intruder[0]), clear_intruder[1]
        )
        >= 0.5
    )


def test_gradients_can_stand_in_for_the_forest(clear_intruder):
    assert (
        compute_best_iou(
            SingleFrameDetector(SingleFrameParameters(edges="gradient")).detect_objects(
                clear_intruder[0]
            ),
            clear_intruder[1],
        )
        >= 0.5
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
        lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2BGRA),
        lambda image: image.astype(np.uint16) * 257,
        lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.uint16) * 3 + 7000,
        lambda image: image / 255,
        lambda image: np.asfortranarray(image[:-1, :-3]),
    ],
)
def test_every_kind_of_image_gives_the_intruder(detector, clear_intruder, convert):
    assert (
        compute_best_iou(detector.detect_objects(convert(clear_intruder[0])), clear_intruder[1])
        >= 0.5
    )


def test_a_roi_gives_boxes_in_the_whole_image(detector, clear_intruder):
    image, box = clear_intruder
    assert (
        compute_best_iou(
            detector.detect_objects(image, Box(box.left - 9.5, box.top - 20, 150, 150)), box
        )
        >= 0.5
    )


@pytest.mark.parametrize("corner", [(-500, -500), (5000, 10), (1279, 719)])
def test_a_roi_off_the_image_finds_nothing(detector, clear_intruder, corner):
    assert detector.detect_objects(clear_intruder[0], Box(*corner, 20, 0)) == []


def test_given_boxes_are_scored(detector, clear_intruder):
    image, box = clear_intruder
    scores = detector.score_boxes(image, [box, (5, 650, 60, 40), (-50, -50, 0, 0)])
    assert scores[0] > 0.9
    assert scores[1:].max() < 0.1
    assert detector.score_boxes(image, []).shape == (0,)


@pytest.mark.parametrize("shape", [(16, 16), (17, 901), (333, 16, 3), (255, 319, 3)])
@pytest.mark.parametrize("noise_std", [0, 3, 60])
def test_noise_holds_no_aircraft(detector, shape, noise_std):
    noise = np.random.default_rng(noise_std).normal(128, noise_std, shape).clip(0, 255)
    assert detector.detect_objects(noise.astype(np.uint8)) == []
    assert detector.detect_objects((noise + 8000).astype(np.uint16)) == []


def test_detections_lie_in_the_image_best_first(detector, clear_intruder):
    image, box = clear_intruder
    cropped = image[:, int(box.centre[0]) :]
    detections = detector.detect_objects(cropped, min_score=0)
    boxes, scores = np.array([f.box for f in detections]), [f.score for f in detections]
    assert scores == sorted(scores, reverse=True)
    assert boxes.min() >= 0
    assert (boxes[:, :2] + boxes[:, 2:] <= np.add(cropped.shape[1::-1], 1e-6)).all()


def test_an_aircraft_beats_its_own_roundel_but_clutter_does_not_beat_an_aircraft():
    boxes = np.array([(0, 0, 200, 80), (50, 30, 15, 15)], float)
    assert suppress_nested_boxes(boxes, np.array([2.0, 4.0])) == [0]
    assert suppress_nested_boxes(boxes, np.array([-1.0, 2.0])) == [1]
