import numpy as np
import pytest

from testing.avoidance_simulation import simulate_encounter
from uav_detect.intruder.avoidance.escape_advisory import EscapeAdvisor
from uav_detect.intruder.avoidance.threat_assessment import Threat


def select_maneuver(*miss_vector, up_vector=None):
    threats = [Threat(5, np.array(miss_vector))]
    return EscapeAdvisor().select_maneuver(threats, 0, up_vector).tolist()


def test_maneuver_is_a_right_turn_unless_that_crosses_the_intruder_path():
    for miss_x in (0, -3, 0.8):
        assert select_maneuver(miss_x, 0, 0) == [1, 0, 0]
    assert select_maneuver(3, 0.5, 0) == [0, -1, 0]
    assert select_maneuver(3, -1.2, 0) == pytest.approx([0.6, 0.8, 0])


def test_vertical_camera_uses_the_image_axes():
    assert select_maneuver(0, 0, 0, up_vector=np.array([0.0, 0, 1])) == [1, 0, 0]


def test_maneuver_is_held_when_the_miss_vector_changes():
    advisor, miss_vectors = EscapeAdvisor(), np.random.default_rng(0).normal(0, 3, (50, 3))
    maneuvers = {
        tuple(advisor.select_maneuver([Threat(5, miss_vector)], index / 10, None))
        for index, miss_vector in enumerate(miss_vectors)
    }
    assert len(maneuvers) == 1
    assert not advisor.select_maneuver([], 5, None).any()


@pytest.mark.parametrize("kind", ["head-on", "crossing", "overtaking"])
def test_following_the_advisory_increases_the_miss_distance(kind):
    for seed in range(4):
        ignored, followed = simulate_encounter(kind, seed, 0), simulate_encounter(kind, seed, 1)
        assert ignored.miss_distance < 20 < 30 < followed.miss_distance
        assert followed.reversal_count == 0
