import numpy as np
import pytest

from uav_detect.intruder.avoidance.time_to_collision import TimeToCollisionEstimator

FORWARD = np.array([0.0, 0, 1])


def estimate_closure(stamps, sizes):
    estimator = TimeToCollisionEstimator()
    for stamp, size in zip(stamps, sizes, strict=True):
        estimator.add_measurement(stamp, FORWARD, size)
    return estimator.estimate_closure(stamps[-1])


@pytest.mark.parametrize("seed", range(5))
def test_estimate_is_exact_for_uneven_frame_spacing(seed):
    times = np.sort(np.random.default_rng(seed).uniform(0, 4, 25))
    estimate = estimate_closure(1.7e9 + times, 200 / (9 - times)).time_to_collision
    assert estimate == pytest.approx(9 - times[-1], rel=1e-4)


def test_no_estimate_without_measured_expansion():
    times, rng = np.arange(30) / 10, np.random.default_rng(0)
    assert estimate_closure(times, 200 / (9 + times)).time_to_collision is None
    assert estimate_closure(times, rng.normal(12, 0.5, 30)).time_to_collision is None
    assert estimate_closure(times[:3], 200 / (9 - times[:3])).time_to_collision is None


@pytest.mark.parametrize(("std", "is_significant"), [(0.02, True), (0.2, False)])
def test_regressed_expansion_gives_an_estimate_if_it_is_significant(std, is_significant):
    estimator = TimeToCollisionEstimator()
    for stamp in np.arange(30) / 10:
        estimator.add_measurement(stamp, FORWARD, expansion=(1 / (9 - stamp), std))
    expected = pytest.approx(9 - stamp, rel=0.02) if is_significant else None
    assert estimator.estimate_closure(stamp).time_to_collision == expected


@pytest.mark.parametrize("outlier_factor", [0.5, 2.0])
def test_one_wrong_box_does_not_change_the_estimate(outlier_factor):
    times = np.arange(10) / 2
    sizes = 0.2 / (9 - times)
    sizes[4] *= outlier_factor
    assert estimate_closure(times, sizes).time_to_collision == pytest.approx(9 - times[-1], rel=0.1)
