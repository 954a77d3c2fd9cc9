import numpy as np
import pytest

from uav_detect.tracking.measurement import create_measurements
from uav_detect.tracking.tracker import Tracker


def track_frame(tracker, stamp, boxes, shift=(0.0, 0.0)):
    """Process one frame, confirm every track, and return the id of each box."""
    tracker.predict_tracks(stamp, shift)
    tracks = tracker.update_tracks(create_measurements(boxes))
    for row in np.flatnonzero(tracks["id"] == 0):
        tracker.confirm_track(row)
    id_by_measurement = dict(
        zip(tracks["measurement_index"].tolist(), tracks["id"].tolist(), strict=True)
    )
    return [id_by_measurement[index] for index in range(len(boxes))]


def create_tracker():
    extra_fields = [("is_flagged", np.bool_), ("logits", (np.float32, 3))]
    return Tracker(initial_velocity_std=100, process_noise_std=20, extra_fields=extra_fields)


@pytest.mark.parametrize("seed", range(10))
def test_ids_are_stable_under_misses_and_permutations(seed):
    rng = np.random.default_rng(seed)
    starts, velocities = np.arange(6)[:, None] * [300, 0], rng.uniform(-40, 40, (6, 2))
    tracker, id_by_target, stamp = create_tracker(), {}, 0.0
    for frame in range(60):
        stamp += rng.uniform(0.01, 0.08)
        visible = [n for n in rng.permutation(6) if frame < 3 or rng.random() > 0.2]
        positions = starts + velocities * stamp + rng.normal(0, 0.3, (6, 2))
        for target, track_id in zip(
            visible,
            track_frame(tracker, stamp, [(*positions[n], 8, 6) for n in visible]),
            strict=True,
        ):
            assert id_by_target.setdefault(target, track_id) == track_id
    assert len(set(id_by_target.values())) == 6


@pytest.mark.parametrize("seed", range(10))
def test_each_measurement_has_exactly_one_track(seed):
    rng = np.random.default_rng(seed)
    tracker, stamp = create_tracker(), 0.0
    for _ in range(40):
        stamp += rng.choice([0, 0.03, 5])
        boxes = rng.uniform(1, 60, (rng.integers(8), 4))
        assert len(set(track_frame(tracker, stamp, boxes))) == len(boxes)
        assert (tracker.tracks["position_variance"] > 0).all()


def test_crossing_targets_keep_their_ids():
    tracker = create_tracker()
    for frame in range(41):
        boxes = [(3.0 * frame, 50, 6, 6), (120 - 3.0 * frame, 52, 6, 6)]
        assert track_frame(tracker, frame / 30, boxes) == [1, 2]


def test_prediction_applies_the_image_shift():
    tracker = create_tracker()
    for frame in range(10):
        track_frame(tracker, frame / 30, [(10, 10, 4, 4)])
    assert track_frame(tracker, 10 / 30, [(90, 10, 4, 4)], shift=(80.0, 0.0)) == [1]


def test_id_of_a_deleted_track_is_not_reused():
    tracker = create_tracker()
    track_frame(tracker, 0, [(10, 10, 4, 4)])
    for frame in range(1, 60):
        track_frame(tracker, frame / 30, [])
    assert track_frame(tracker, 2, [(10, 10, 4, 4)]) == [2]


def test_point_target_inside_a_large_target_does_not_take_its_id():
    tracker, large_box = create_tracker(), (0, 0, 400, 140)
    assert track_frame(tracker, 0.0, [large_box, (180, 60, 4, 2)]) == [1, 2]
    assert track_frame(tracker, 0.1, [large_box, (290, 110, 4, 2)]) == [1, 3]


def test_tentative_tracks_have_stable_unique_uids():
    tracker, first, second = create_tracker(), (10, 10, 4, 4), (90, 10, 4, 4)
    for index, (boxes, expected) in enumerate([([first], [1]), ([second, first], [1, 2])]):
        tracker.predict_tracks(index / 30)
        tracks = tracker.update_tracks(create_measurements(boxes))
        assert tracks["uid"].tolist() == expected and not tracks["id"].any()
    tracker.clear_tracks()
    assert tracker.update_tracks(create_measurements([first]))["uid"].tolist() == [3]


def test_extra_fields_keep_their_dtypes_and_values():
    tracker = create_tracker()
    track_frame(tracker, 0.0, [(10, 10, 4, 4)])
    tracker.tracks["is_flagged"], tracker.tracks["logits"] = True, (1, 2, 3)
    track_frame(tracker, 0.1, [(10, 10, 4, 4), (90, 10, 4, 4)])
    assert tracker.tracks["is_flagged"].dtype == np.bool_
    assert tracker.tracks["is_flagged"].tolist() == [True, False]
    assert tracker.tracks["logits"].tolist() == [[1, 2, 3], [0, 0, 0]]


def test_a_track_takes_only_measurements_of_the_same_source():
    tracker, box = Tracker(initial_velocity_std=10, process_noise_std=10), (50, 50, 30, 20)
    tracker.update_tracks(create_measurements([box], is_proposed=True))
    tracker.predict_tracks(0.04)
    tracks = tracker.update_tracks(create_measurements([box]))
    assert tracks[["is_proposed", "miss_count"]].tolist() == [(True, 1), (False, 0)]


def track_beside_clutter(target_positions, blurred_frames=()):
    """Return each frame's id of a bright target. Faint clutter lies wherever it is predicted."""
    tracker, ids = create_tracker(), []
    tracker.max_jump_speed = 2000
    for frame, x in enumerate(target_positions):
        tracks = tracker.predict_tracks(frame / 25)
        is_blurred = frame in blurred_frames
        target_box = (x, 50, 18, 6) if is_blurred else (x, 50, 11, 9)
        clutter_boxes = [(left, 50, 11, 9) for left in tracks["left"][:1] if abs(left - x) > 15]
        measurements = create_measurements([target_box, *clutter_boxes])
        measurements["contrast"], measurements["signal_to_clutter_ratio"] = 30, 6
        measurements["contrast"][0] = 100 if is_blurred else 160
        measurements["signal_to_clutter_ratio"][0] = 60
        tracks = tracker.update_tracks(measurements)
        if frame == 0:
            tracker.confirm_track(0)
        ids += tracks["id"][tracks["measurement_index"] == 0].tolist()
    return ids, tracker.tracks[0]


@pytest.mark.parametrize("blurred_frames", [(), (10,)])
def test_a_turret_step_does_not_leave_a_distinct_track_on_faint_clutter(blurred_frames):
    ids, _ = track_beside_clutter([100] * 10 + [60] * 5, blurred_frames)
    assert ids == [1] * 15


def test_the_velocity_follows_a_pan_that_starts_with_a_jump():
    ids, track = track_beside_clutter([500] * 10 + [470 - 30 * step for step in range(4)])
    assert ids == [1] * 14
    assert track["velocity_x"] == pytest.approx(-30 * 25, rel=0.1)
