import math

import cv2
import numpy as np
import pytest

from testing.encounter_scene import HEIGHT, WIDTH, Aircraft, render_frames
from testing.encounter_scoring import draw_overlay, score_flight
from uav_detect import IntruderDetector, IntruderParameters, UavDetectError
from uav_detect.evaluation.matching import match_boxes
from uav_detect.geometry.camera_model import CameraModel
from uav_detect.runtime.package_paths import CLIP_DIRECTORY

TIMES = np.arange(70) / 10
COLLISION_TIME_S = 8.0


def run_detector(sequence, **parameters):
    detector = IntruderDetector(IntruderParameters(**{"hfov": 60, **parameters}))
    return detector, [detector.detect(image, stamp) for image, stamp, _ in sequence]


@pytest.fixture(scope="module")
def head_on():
    return list(render_frames([Aircraft(8, COLLISION_TIME_S)], TIMES))


def test_a_collision_course_is_held_under_one_id_from_speck_to_aircraft(head_on):
    _, results = run_detector(head_on)
    for (_, _, boxes), intruders in zip(head_on[15:], results[15:], strict=True):
        assert (
            len(match_boxes([intruder.box for intruder in intruders], boxes)) == len(intruders) == 1
        )
    assert {intruder.id for intruders in results for intruder in intruders} == {1}
    assert results[-1][0].box.width == pytest.approx(head_on[-1][2][0][2], rel=0.25)


def test_a_collision_course_is_a_threat_with_its_time_and_a_steady_right_turn(head_on):
    detector, errors = IntruderDetector(IntruderParameters(hfov=60)), []
    for image, stamp, _ in head_on:
        results = detector.detect(image, stamp)
        if stamp >= COLLISION_TIME_S - 6:
            errors.append(abs(detector.time_to_collision / (COLLISION_TIME_S - stamp) - 1))
        if stamp >= COLLISION_TIME_S - 4:
            assert detector.threats == results != []
            assert detector.escape_direction.tolist() == [1, 0, 0]
    assert np.median(np.nan_to_num(errors, nan=np.inf)) < 0.2


def test_a_safe_pass_is_followed_with_its_bearing_rate_and_is_no_threat():
    passing = Aircraft(12, 16.0, velocity=(25, 0), position=(200, 100))
    detector, results = run_detector(render_frames([passing], TIMES[:50], seed=1))
    assert all(len(intruders) == 1 and not intruders[0].threat for intruders in results[15:])
    focal = WIDTH / 2 / math.tan(math.radians(30))
    assert results[-1][0].azimuth_rate == pytest.approx(25 / (1 - 4.2 / 16) ** 2 / focal, rel=0.2)
    assert detector.time_to_collision == math.inf
    assert not detector.escape_direction.any()


@pytest.mark.parametrize("land", [True, False])
def test_an_empty_flight_gives_nothing(land):
    assert not any(run_detector(render_frames([], TIMES[:40], seed=2, land=land))[1])


def test_a_collision_course_over_blank_sky_is_still_a_threat():
    detector, results = run_detector(
        render_frames([Aircraft(12, COLLISION_TIME_S)], TIMES, seed=3, land=False)
    )
    assert all(len(intruders) == 1 for intruders in results[15:])
    assert np.mean([intruders[0].threat for intruders in results[40:]]) > 0.9
    assert detector.time_to_collision == pytest.approx(COLLISION_TIME_S - TIMES[-1], rel=0.25)


def test_a_four_pixel_target_that_neither_moves_nor_grows_is_found_and_has_no_time():
    _, results = run_detector(render_frames([Aircraft(5)], TIMES[:40], seed=4))
    assert all(len(intruders) == 1 for intruders in results[20:])
    assert all(
        intruder.time_to_collision is None for intruders in results for intruder in intruders
    )


def test_dirt_on_the_lens_is_not_reported_once_the_camera_has_swayed():
    sequence = list(render_frames([], TIMES[:50], seed=2))
    for image, _, _ in sequence:
        image[80:83, 300:303] = 40
    assert not any(run_detector(sequence)[1][35:])


def test_late_and_repeated_frames_change_nothing(head_on):
    disturbed = []
    for index, (image, stamp, boxes) in enumerate(head_on[:50]):
        again = [head_on[index], (image, stamp + 0.03, boxes), head_on[max(index - 3, 0)]]
        disturbed += [head_on[index], again[index % 3]]
    assert run_detector(disturbed)[1][::2] == run_detector(head_on[:50])[1]


def test_stamps_that_stand_still_are_no_clear_sky(head_on):
    detector, _ = run_detector([(image, 5.0, boxes) for image, _, boxes in head_on[:10]])
    assert detector.state == "frozen" and math.isnan(detector.time_to_collision)


def test_gaps_do_not_bend_the_time_to_collision(head_on):
    kept = [frame for index, frame in enumerate(head_on[:60]) if index % 10 not in (2, 5, 6, 7)]
    detector, _ = run_detector(kept)
    assert detector.time_to_collision == pytest.approx(COLLISION_TIME_S - kept[-1][1], rel=0.2)


def test_it_restarts_when_stamps_jump_back_and_never_reuses_an_id(head_on):
    _, results = run_detector(head_on[40:60] + head_on[20:40])
    assert [intruder.id for intruder in results[19] + results[20] + results[-1]] == [1, 2]


def test_bearings_need_a_lens_and_threats_do_not(head_on):
    last = run_detector(head_on[30:60], hfov=0)[1][-1][0]
    assert last.threat
    assert last.azimuth is last.elevation is last.azimuth_rate is None


def test_the_bearing_includes_distortion(head_on):
    camera_model = CameraModel(WIDTH, HEIGHT, (400, 0, 200, 0, 400, 300, 0, 0, 1), (-0.2, 0, 0, 0))
    detector = IntruderDetector(camera_model=camera_model)
    for image, stamp, _ in head_on[40:55]:
        results = detector.detect(image, stamp)
    assert (results[0].azimuth, results[0].elevation) == pytest.approx(
        camera_model.compute_angles(results[0].box.centre)[0]
    )
    assert results[0].azimuth > 0 < results[0].elevation


def test_the_turn_is_about_the_true_vertical_when_an_imu_gives_it(head_on):
    detector, half = IntruderDetector(), math.radians(30) / 2
    for image, stamp, _ in head_on[30:60]:
        detector.add_imu(stamp, None, (math.sin(half), 0, 0, math.cos(half)))  # right wing down
        detector.detect(image, stamp)
    assert detector.escape_direction == pytest.approx([math.cos(2 * half), -0.5, 0])


@pytest.mark.parametrize("depth", [np.uint16, np.float32])
def test_deep_grey_images_give_the_same_threat(head_on, depth):
    deep = [(image[:, :, 1].astype(depth) * 9 + 7000, t, b) for image, t, b in head_on[30:60]]
    assert [intruder.threat for intruder in run_detector(deep)[1][-1]] == [True]


def test_a_frozen_image_is_no_clear_sky(head_on):
    detector, _ = run_detector([(head_on[0][0], stamp, None) for stamp in TIMES[:25]])
    assert detector.state == "frozen"
    assert math.isnan(detector.time_to_collision)


def test_stills_are_not_tracked(head_on):
    _, results = run_detector([head_on[-1]] * 2, stills=True)
    assert [[intruder.id for intruder in intruders] for intruders in results] == [[1], [2]]
    assert results[0][0].time_to_collision is None
    assert results[0][0].azimuth is not None


def test_with_our_stages_off_only_the_search_finds_things(head_on):
    _, results = run_detector(head_on[:5] + head_on[-3:], small_targets=False, spread_search=False)
    assert [len(intruders) for intruders in results[-3:]] == [1, 1, 1]


@pytest.mark.parametrize("shape", [(16, 16), (17, 900), (700, 16, 3), (90, 130, 4)])
def test_noise_of_any_shape_is_taken(shape):
    rng = np.random.default_rng(0)
    noise = [(rng.integers(0, 256, shape, np.uint8), stamp, None) for stamp in TIMES[:12]]
    assert not any(
        intruder.threat for intruders in run_detector(noise)[1] for intruder in intruders
    )


def test_a_stamp_must_be_a_number(head_on):
    with pytest.raises(UavDetectError, match="stamp"):
        IntruderDetector().detect(head_on[0][0], math.nan)


def test_the_demo_clip_keeps_its_figures():
    (head_on, safe, _), _, false_threat_count = score_flight(CLIP_DIRECTORY / "onboard.mp4")
    assert np.mean(head_on.is_reported + safe.is_reported) > 0.85
    assert np.mean(head_on.is_flagged) >= 0.9
    assert all(head_on.is_flagged[-20:])
    assert np.median(head_on.time_errors) < 0.2
    assert not (safe.was_threat or false_threat_count)


def test_the_frame_rate_changes_neither_the_threat_nor_its_time():
    times = np.arange(180) / 30
    sequence = list(render_frames([Aircraft(8, COLLISION_TIME_S)], times))
    detector, results = run_detector(sequence)
    for (_, _, boxes), intruders in zip(sequence[45:], results[45:], strict=True):
        assert len(match_boxes([intruder.box for intruder in intruders], boxes)) == 1
    assert detector.time_to_collision == pytest.approx(COLLISION_TIME_S - times[-1], rel=0.2)


def test_an_overlay_is_not_reported():
    sequence = render_frames([], TIMES[:50], seed=5)
    overlaid = [(draw_overlay(image, n), t, b) for n, (image, t, b) in enumerate(sequence)]
    assert not any(run_detector(overlaid)[1])


@pytest.mark.parametrize("stills", [False, True])
def test_nothing_is_reported_under_the_mask(head_on, stills):
    mask = np.full((36, 64), 255, np.uint8)
    mask[:20, 20:45] = 0
    detector = IntruderDetector(IntruderParameters(stills=stills), mask=mask)
    assert not any(detector.detect(image, stamp) for image, stamp, _ in head_on[50:65])


@pytest.mark.parametrize("fault", ["gap", "black"])
def test_a_threat_is_counted_down_when_the_image_is_lost(head_on, fault):
    detector, _ = run_detector(head_on[:45])
    direction, empty = detector.escape_direction, next(render_frames([], [0.0]))[0]
    start, image = (6.6, empty) if fault == "gap" else (4.5, np.zeros_like(empty))
    for index, stamp in enumerate(np.arange(start, 7.1, 0.1)):
        detector.detect(image + np.uint8(index % 2), stamp)
        assert detector.time_to_collision == pytest.approx(COLLISION_TIME_S - stamp, abs=0.8)
        assert len(detector.threats) == 1
        assert detector.escape_direction.tolist() == direction.tolist() != [0, 0, 0]


def test_the_sky_is_unknown_just_after_a_gap():
    detector, _ = run_detector(render_frames([], [*TIMES[:10], 5.0, 5.1]))
    assert math.isnan(detector.time_to_collision)


def test_a_format_1_track_model_still_finds_a_threat(head_on, format1_directory):
    detector, results = run_detector(
        head_on[:60], track_model=str(format1_directory / "tracks.npz")
    )
    assert all(len(intruders) == 1 for intruders in results[25:])
    assert detector.threats == results[-1]


def test_a_hot_spot_does_not_hide_an_aircraft(shared_data):
    paths = sorted((shared_data.parent / "cases/scenes/thermal_hot_spot").glob("*.png"))
    images = [cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in paths]
    assert run_detector((image, n / 10, None) for n, image in enumerate(images))[1][-1]


def lose_image(fault, image, frozen_image, stamp):
    if fault == "frozen":
        return frozen_image
    if fault == "frozen under a clock":
        return cv2.putText(frozen_image.copy(), f"12:00:{stamp:04.1f}", (9, 24), 0, 0.6, (255,) * 3)
    if fault == "smeared":
        image = cv2.blur(image, (41, 41))
    else:
        image = cv2.convertScaleAbs(image, None, 0.06, 170)
    return image + np.random.default_rng(round(10 * stamp)).integers(0, 4, image.shape, np.uint8)


@pytest.mark.parametrize("fault", ["frozen", "frozen under a clock", "smeared", "fogged"])
def test_a_lost_image_holds_the_threat_and_is_never_clear(head_on, fault):
    detector, _ = run_detector(head_on[20:45])
    empty_image = next(render_frames([], TIMES[-1:]))[0]
    direction, collision_time = detector.escape_direction.tolist(), 4.4 + detector.time_to_collision
    for index in range(45, 10 * max(math.ceil(collision_time) + 2, 10)):
        stamp = index / 10
        image = head_on[index][0] if index < len(head_on) else empty_image
        detector.detect(lose_image(fault, image, head_on[44][0], stamp), stamp)
        assert detector.time_to_collision != math.inf
        if stamp < collision_time - 1:
            assert detector.time_to_collision == pytest.approx(collision_time - stamp, abs=1)
            assert detector.escape_direction.tolist() == direction != [0, 0, 0]
    assert detector.state == ("frozen" if "frozen" in fault else "blank")
    assert math.isnan(detector.time_to_collision)
