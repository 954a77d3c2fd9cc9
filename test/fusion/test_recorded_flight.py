"""Accuracy on the real six-camera flight must not drop."""

import math

import pytest

from testing.sites.scenes import Scene
from uav_detect.fusion.calibration.extrinsics import calibrate_station


@pytest.fixture(scope="module")
def scene(shared_data):
    return Scene.from_directory(shared_data / "multiview")


def test_accuracy_as_recorded(scene):
    score = scene.score_results()
    assert score.coverage > 0.98
    assert score.mean_error < 0.14
    assert score.p95_error < 0.45
    assert (score.false_positive_fraction, score.id_switch_count, score.excluded_stations) == (
        0,
        0,
        frozenset(),
    )


@pytest.mark.parametrize("name", ["cam0", "cam2"])
def test_accuracy_with_a_rotated_station_and_false_positives(scene, name):
    score = scene.add_clutter().rotate_station(name, 3).score_results()
    assert score.coverage > 0.95
    assert score.mean_error < 0.25
    assert (score.false_positive_fraction, score.id_switch_count, score.excluded_stations) == (
        0,
        0,
        {name},
    )


def test_calibration_from_the_first_half(scene):
    half = scene.select_interval(0, 330).shift_clocks()
    for name, expected in half.stations.items():
        calibration = calibrate_station(
            name, expected.lens, half.recordings[name], half.create_reference_trajectory()
        )
        station = calibration.station
        assert math.dist(station.position, expected.position) < 2.5 * calibration.position_std
        assert math.dist(station.position, expected.position) < 0.3
        assert station.time_offset == pytest.approx(expected.time_offset, abs=0.01)
