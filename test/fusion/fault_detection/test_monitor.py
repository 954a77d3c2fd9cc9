from dataclasses import replace

import numpy as np
import pytest

from testing.sites.scenes import Scene
from uav_detect.fusion.station import Observations

FAULTS = {
    "yaw": lambda scene: scene.rotate_station("cam0", 3),
    "pitch": lambda scene: scene.rotate_station("cam0", -3, "pitch"),
    "half turn": lambda scene: scene.rotate_station("cam0", 180),
    "position": lambda scene: scene.displace_station("cam0"),
    "clock": lambda scene: scene.update_station("cam0", time_offset=1.0),
}


@pytest.mark.parametrize("station_count", [3, 5])
@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_station_is_excluded_without_loss_of_accuracy(station_count, fault):
    score = FAULTS[fault](Scene.from_simulation(station_count, 1, 60).add_clutter()).score_results()
    assert score.excluded_stations == {"cam0"}
    assert score.coverage > 0.95
    assert score.mean_error < 0.25
    assert score.false_track_count == 0


def test_station_with_birds_and_occlusions_is_not_excluded():
    assert (
        not Scene.from_simulation(4, 1, 60, bird_count=1, occluded_fraction=0.4)
        .score_results()
        .excluded_stations
    )


def test_station_with_arbitrary_pose_is_excluded():
    """As after a fit to the wrong flight: a large position error, and the target rarely in view."""
    scene = Scene.from_simulation(3, 1, 100).update_station(
        "cam0", position=(0, 0, 80), time_offset=13.0
    )
    assert scene.score_results().excluded_stations == {"cam0"}


def test_stations_in_disjoint_sectors_are_not_excluded():
    first, second = (Scene.from_simulation(2, 1, 100, seed, bird_count=1) for seed in (0, 1))
    stations, recordings = dict(first.stations), dict(first.recordings)
    for name, station in second.stations.items():
        position = tuple(np.add(station.position, (0, 2000, 0)))
        stations[f"far_{name}"] = replace(station, name=f"far_{name}", position=position)
        recordings[f"far_{name}"] = second.recordings[name]
    results = replace(first, stations=stations, recordings=recordings).run_fusion()
    assert not any(result.left_out for result in results)
    assert len(results[-1].targets) == 2


def test_rotated_station_is_excluded_until_restored():
    scene = Scene.from_simulation(4, 1, 70)
    stamps, pixels, labels = scene.recordings["cam1"]
    shifted_pixels = pixels + np.outer((stamps > 20) & (stamps < 45), (90, 0))
    recordings = scene.recordings | {"cam1": Observations(stamps, shifted_pixels, labels)}
    results = replace(scene, recordings=recordings).run_fusion()
    with_exclusion = [result for result in results if result.left_out]
    assert 20 < with_exclusion[0].time < 35
    assert 45 < with_exclusion[-1].time < 65
    assert "rotated by 3." in with_exclusion[len(with_exclusion) // 3].left_out["cam1"]
    assert all("cam1" not in target.stations for p in with_exclusion[1:] for target in p.targets)
    assert scene.score_results(results).p95_error < 0.3
