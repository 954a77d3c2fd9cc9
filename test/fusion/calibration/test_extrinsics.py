import math

import numpy as np
import pytest

from testing.sites.scenes import Scene
from uav_detect.errors import UavDetectError
from uav_detect.fusion.calibration.extrinsics import calibrate_station
from uav_detect.fusion.calibration.reference_trajectory import ReferenceTrajectory
from uav_detect.sim.synthetic.station_network import (
    create_random_trajectory,
    create_station,
    simulate_observations,
)

STATION = create_station("west", (-80, -30, 3), (0, 0, 28))
TIMES = np.arange(0, 90, 0.2)


def calibrate_from_trajectory(trajectory, logged=None):
    observations = simulate_observations(STATION, [trajectory], 90, np.random.default_rng(0))
    log = ReferenceTrajectory(TIMES + 21.3, (logged or trajectory)(TIMES))
    return calibrate_station("west", STATION.lens, observations, log)


def test_pose_and_clock_are_found_among_birds_and_false_positives():
    scene = Scene.from_simulation(2, 1, 120, bird_count=1).add_clutter().shift_clocks()
    for name, expected in scene.stations.items():
        calibration = calibrate_station(
            name, expected.lens, scene.recordings[name], scene.create_reference_trajectory()
        )
        assert math.dist(calibration.station.position, expected.position) < 0.3
        assert calibration.station.time_offset == pytest.approx(expected.time_offset, abs=0.02)
        assert np.abs(calibration.station.rotation - expected.rotation).max() < 0.004
        assert 0.3 < calibration.inlier_fraction < 0.6
        assert 1 < calibration.median_error < 3


def test_planar_flight_determines_the_pose():
    trajectory = create_random_trajectory(np.random.default_rng(1))
    calibration = calibrate_from_trajectory(
        lambda times: trajectory(times) * (1, 1, 0) + (0, 0, 30)
    )
    assert math.dist(calibration.station.position, STATION.position) < 0.5


def test_offset_from_video_time_to_unix_time_is_found():
    trajectory = create_random_trajectory(np.random.default_rng(2))
    observations = simulate_observations(STATION, [trajectory], 90, np.random.default_rng(0))
    station = calibrate_station(
        "west", STATION.lens, observations, ReferenceTrajectory(TIMES + 1.8e9, trajectory(TIMES))
    ).station
    assert station.time_offset == pytest.approx(1.8e9, abs=0.02)


@pytest.mark.parametrize(
    "trajectory",
    [
        lambda t: np.column_stack([0 * t, 20 * np.sin(t * t / 200), 0 * t + 30]),
        lambda t: np.column_stack([20 * np.cos(t / 3), 20 * np.sin(t / 3), 0 * t + 30]),
        lambda t: np.column_stack([0 * t, 0 * t, 0 * t + 30]),
    ],
    ids=["line", "circle", "hover"],
)
def test_degenerate_flight_is_rejected(trajectory):
    with pytest.raises(UavDetectError, match="flight"):
        calibrate_from_trajectory(trajectory)


def test_log_of_another_flight_is_rejected():
    flown, logged = (create_random_trajectory(np.random.default_rng(seed)) for seed in (3, 4))
    with pytest.raises(UavDetectError, match="no pose and clock offset fit"):
        calibrate_from_trajectory(flown, logged)


def test_offset_is_found_in_a_log_of_over_half_an_hour():
    trajectory = create_random_trajectory(np.random.default_rng(2))
    observations = simulate_observations(STATION, [trajectory], 90, np.random.default_rng(0))
    times = np.arange(-2000, 90, 1.0)
    log = ReferenceTrajectory(times + 2000, trajectory(times.clip(0)))
    station = calibrate_station("west", STATION.lens, observations, log).station
    assert station.time_offset == pytest.approx(2000, abs=0.05)
