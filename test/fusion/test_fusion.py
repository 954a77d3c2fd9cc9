import random
from dataclasses import replace

import numpy as np
import pytest

from testing.sites.scenes import Scene
from testing.sites.scoring import list_positions
from uav_detect.errors import UavDetectError
from uav_detect.fusion import ekf
from uav_detect.fusion.fusion import RESULT_RATE_HZ, Fusion, compile_kernels
from uav_detect.sim.synthetic.station_network import create_station, simulate_observations

WEST = create_station("west", (-40, 0, 2), (0, 80, 25))
EAST = create_station("east", (40, 0, 2), (0, 80, 25))
NORTH = create_station("north", (10, 170, 2), (0, 80, 25))


def create_line(start, velocity, interval=(0, np.inf)):
    def compute_positions(times):
        is_absent = (times < interval[0]) | (times > interval[1])
        return np.where(is_absent[:, None], np.nan, np.add(start, times[:, None] * velocity))

    return compute_positions


def fuse_views(trajectories_by_station, duration):
    rng = np.random.default_rng(0)
    recordings = [
        station.create_scans(simulate_observations(station, lines, duration, rng, noise_std=0.5))
        for station, lines in trajectories_by_station.items()
    ]
    return list(Fusion(list(trajectories_by_station)).replay_scans(*recordings))


@pytest.mark.parametrize(
    ("station_count", "target_count", "options"),
    [
        (2, 3, {}),
        (16, 10, {"fps": 30}),
        (4, 2, {"fps": 5}),
        (4, 2, {"miss_probability": 0.4}),
        (4, 2, {"speed": 20}),
        (4, 3, {"occluded_fraction": 0.2}),
    ],
)
def test_each_target_gets_one_accurate_track(station_count, target_count, options):
    score = (
        Scene.from_simulation(station_count, target_count, 20, **options)
        .add_clutter()
        .score_results()
    )
    assert score.coverage > 0.9
    assert score.mean_error < 0.2
    assert (score.false_positive_fraction, score.id_switch_count, score.excluded_stations) == (
        0,
        0,
        frozenset(),
    )


def test_results_are_causal_and_periodic():
    scene = Scene.from_simulation(3, 2, 10)
    full, prefix = scene.run_fusion(), scene.select_interval(0, 6).run_fusion()
    assert len(list_positions(prefix)) > 150
    assert list_positions(prefix) == list_positions(full)[: len(list_positions(prefix))]
    assert np.allclose(np.diff([result.time for result in full]), 1 / RESULT_RATE_HZ)


def test_results_are_independent_of_scan_and_station_order():
    scene = Scene.from_simulation(4, 3, 6).add_clutter()
    scans = scene.create_scans()
    end = scans[-1].time
    random.Random(0).shuffle(scans)
    fusion = Fusion(list(scene.stations.values())[::-1])
    for scan in scans + scans[:50]:
        fusion.add(scan)
    assert list_positions(fusion.advance(end)) == list_positions(scene.run_fusion())


def test_replay_reads_recordings_lazily():
    scans = (WEST.report(index / 30, [(900, 500)]) for index in range(1000))
    results = Fusion([WEST, EAST]).replay_scans(scans)
    assert next(results).time == 0
    assert len(list(scans)) > 990


def test_covariance_is_consistent_with_errors():
    scene = Scene.from_simulation(3, 1, 40, noise_std=1.5)
    results_by_time = {round(result.time, 2): result for result in scene.run_fusion()}
    distances = [
        (target.position - expected)
        @ np.linalg.solve(target.covariance, target.position - expected)
        for time, (expected,) in zip(scene.times, scene.true_positions, strict=True)
        for target in results_by_time[round(time, 2)].targets
    ]
    # Chi-squared with three degrees of freedom has a median of 2.4.
    assert 1 < np.median(distances) < 5


def test_one_camera_gives_a_bearing_and_no_position():
    results = fuse_views({WEST: [create_line((0, 80, 25), (2, 0, 0))], EAST: []}, 4)
    assert not list_positions(results)
    (bearing,) = results[-1].bearings
    offset = np.subtract((2 * results[-1].time, 80, 25), WEST.position)
    assert (bearing.station, bearing.id) == ("west", None)
    assert bearing.direction @ offset / np.linalg.norm(offset) > 0.99999


def test_track_id_persists_while_any_camera_sees_the_target():
    def create_segment(*interval):
        return create_line((-20, 70, 25), (2, 1, 0), interval)

    trajectories_by_station = {
        WEST: [create_segment(0, 14)],
        EAST: [create_segment(0, 3), create_segment(19, 22)],
        NORTH: [create_segment(14.3, 22)],
    }
    results = fuse_views(trajectories_by_station, 22)
    assert {row[1] for row in list_positions(results)} == {1}
    assert list_positions(results)[-1][0] > 21
    single_view = [result for result in results if 4 < result.time < 19]
    assert not list_positions(single_view)
    assert {bearing.id for result in single_view for bearing in result.bearings} == {1}


@pytest.mark.parametrize("climb", [0.3, 1, 3])
def test_intersecting_bearings_of_two_birds_create_no_track(climb):
    west = create_line((-10, 60, 20 - 4 * climb), (1, 0, climb))
    east = create_line((-10, 100, 32), (-1, 0, 0))
    assert not list_positions(fuse_views({WEST: [west], EAST: [east]}, 10))


def test_ambiguous_coplanar_targets_require_a_third_camera():
    near, far = create_line((-10, 60, 20), (1, 0, 0)), create_line((15, 90, 29), (-1, 0, 0))
    ambiguous = fuse_views({WEST: [near, far], EAST: [near, far]}, 4)
    assert not list_positions(ambiguous)
    assert len(ambiguous[-1].bearings) == 4
    results = fuse_views({WEST: [near, far], EAST: [near, far], NORTH: [near, far]}, 4)
    assert len(results[-1].targets) == 2
    for time, _, *position in list_positions(results):
        assert min(np.linalg.norm(c(np.array([time])) - position) for c in (near, far)) < 0.5


def test_distant_aircraft_gets_no_range():
    airliner = create_line((0, 9000, 2500), (100, 0, 0))
    assert not list_positions(fuse_views({WEST: [airliner], EAST: [airliner]}, 5))


def test_collocated_cameras_give_no_range():
    trajectory, collocated = create_line((0, 80, 25), (2, 3, 0)), replace(WEST, name="twin")
    results = fuse_views(
        {
            WEST: [trajectory],
            collocated: [trajectory],
            EAST: [create_line((0, 80, 25), (2, 3, 0), (0, 3))],
        },
        6,
    )
    assert 3 < list_positions(results)[-1][0] < 3.6
    assert 1 in {bearing.id for bearing in results[-1].bearings}


def test_dense_clutter_creates_no_track():
    rng, fusion = np.random.default_rng(0), Fusion([WEST, EAST, NORTH])
    scans = [
        station.report(frame / 30, rng.uniform((0, 0), (1920, 1080), (100, 2)))
        for frame in range(90)
        for station in fusion.stations
    ]
    assert not list_positions(fusion.replay_scans(scans))


def test_class_is_the_majority_of_station_votes():
    scene = Scene.from_simulation(3, 1, 3)
    votes = {"cam0": "drone", "cam1": "drone", "cam2": "bird"}
    recordings = {
        name: recording._replace(labels=np.full(len(recording.stamps), votes[name]))
        for name, recording in scene.recordings.items()
    }
    (target,) = replace(scene, recordings=recordings).run_fusion()[-1].targets
    assert target.label == "drone"
    assert dict(target.class_scores)["bird"] == pytest.approx(1 / 3, abs=0.05)


def test_idle_interval_produces_no_results():
    scans = [WEST.report(stamp, [(900, 500)]) for stamp in (0.0, 1.8e9)]
    assert len(list(Fusion([WEST, EAST]).replay_scans(scans))) < 300


def test_unknown_station_is_rejected():
    with pytest.raises(UavDetectError, match="did you mean 'west'"):
        Fusion([WEST]).add(replace(WEST, name="wset").report(0, []))


def test_compile_kernels_covers_the_filter(monkeypatch):
    calls = []
    monkeypatch.setattr(ekf, "update_state", lambda *arguments: calls.append(arguments))
    compile_kernels()
    assert calls
