import numpy as np
import pytest

from testing.sites.scenes import Scene
from testing.sites.scoring import list_positions
from uav_detect.fusion.fusion import Fusion
from uav_detect.fusion.time_synchronizer import TimeSynchronizer

SCENE = Scene.from_simulation(4, 2, 12)


def simulate_arrivals(arrivals, until):
    """Feed (arrival time, scan) pairs; return the synchronizer and (release time, result) pairs."""
    synchronizer, released = TimeSynchronizer(Fusion(list(SCENE.stations.values()))), []
    pending = sorted(arrivals, key=lambda arrival: -arrival[0])
    for now in np.arange(0, until, 0.025):
        while pending and pending[-1][0] <= now:
            synchronizer.add_scan(pending.pop()[1], now)
        released += [(now, result) for result in synchronizer.pop_results(now)]
    return synchronizer, released


def test_delayed_and_reordered_scans_equal_a_replay():
    rng, lag = np.random.default_rng(0), {"cam0": 0, "cam1": 0.05, "cam2": 0.12, "cam3": 0}
    arrivals = [(r.time + lag[r.station] + rng.uniform(0, 0.08), r) for r in SCENE.create_scans()]
    synchronizer, released = simulate_arrivals(arrivals, 15)
    assert synchronizer.late_scan_count == 0
    assert list_positions(result for _, result in released) == list_positions(SCENE.run_fusion())
    assert np.median([now - result.time for now, result in released]) < 0.35


def test_lagging_station_is_included():
    synchronizer, released = simulate_arrivals(
        [(r.time + 0.7 * (r.station == "cam2"), r) for r in SCENE.create_scans()], 12
    )
    assert all(len(t.stations) == 4 for _, p in released[100:] for t in p.targets[:1])
    assert not synchronizer.find_problems()


def test_timed_out_station_is_reported_and_adds_no_latency():
    scans = [r for r in SCENE.create_scans() if r.station != "cam1" or r.time < 4]
    synchronizer, released = simulate_arrivals([(scan.time, scan) for scan in scans], 12)
    assert synchronizer.find_problems() == {"cam1": "has stopped sending"}
    assert (synchronizer.are_all_timed_out(12), synchronizer.are_all_timed_out(15)) == (False, True)
    assert max(now - result.time for now, result in released) < 1.1
    assert released[-1][0] - released[-1][1].time < 0.3


@pytest.mark.parametrize(
    ("error", "message"), [(3600, "ahead of"), (30, "ahead of"), (-30, "behind")]
)
def test_wrong_clock_is_reported_and_adds_no_latency(error, message):
    arrivals = [
        (r.time, r._replace(time=r.time + error)) if r.station == "cam0" else (r.time + 0.3, r)
        for r in SCENE.create_scans()
    ]
    synchronizer, released = simulate_arrivals(arrivals, 12)
    (problem,) = synchronizer.find_problems().items()
    assert problem[0] == "cam0"
    assert message in problem[1]
    assert (
        SCENE.select_interval(2, 11).score_results([result for _, result in released]).coverage
        > 0.95
    )


def test_backward_clock_jump_resets_fusion():
    arrivals = [(scan.time + start, scan) for start in (0, 12) for scan in SCENE.create_scans()]
    _, released = simulate_arrivals(arrivals, 26)
    score = SCENE.score_results([result for now, result in released if now > 12.2])
    assert score.coverage > 0.9
    assert score.false_positive_fraction == 0


def test_detection_overflow_is_reported():
    synchronizer, _ = simulate_arrivals(
        [(0.0, SCENE.stations["cam0"].report(0, np.zeros((500, 2))))], 0.5
    )
    assert "over 100 detections" in synchronizer.find_problems()["cam0"]
