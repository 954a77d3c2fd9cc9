import numpy as np
import pytest

from uav_detect.intruder.avoidance.threat_assessment import Encounter

FOCAL_LENGTH_PX, WARNING_TIME_S = 1100, 12
FORWARD = np.array([0.0, 0, 1])


def assess_frame(encounter, stamp, size, ray=FORWARD, expansion=(np.nan, np.nan)):
    encounter.estimator.add_measurement(stamp, ray, size / FOCAL_LENGTH_PX, expansion)
    return encounter.assess_threat(stamp, size, FOCAL_LENGTH_PX, np.eye(3), True, WARNING_TIME_S)


def raises_threat(wingspan, miss_distance, closing_speed):
    encounter = Encounter()
    for stamp in np.arange(0, 19.5, 0.1):
        position = np.array([miss_distance, 0, closing_speed * (20 - stamp)])
        distance = np.linalg.norm(position)
        size = wingspan * FOCAL_LENGTH_PX / distance
        if assess_frame(encounter, stamp, size, position / distance):
            return True
    return False


@pytest.mark.parametrize("wingspan", [8, 35, 65])
@pytest.mark.parametrize("closing_speed", [20, 80, 160])
def test_miss_of_20_metres_is_a_threat_and_300_metres_is_not(wingspan, closing_speed):
    assert raises_threat(wingspan, 20, closing_speed)
    assert not raises_threat(wingspan, 300, closing_speed)


@pytest.mark.parametrize("frame_rate", [10, 30])
@pytest.mark.parametrize("is_closing", [True, False])
def test_fast_onset_requires_expansion_of_the_target_and_not_of_its_box(is_closing, frame_rate):
    encounter, threats = Encounter(), []
    for stamp in np.arange(0, 1.2, 1 / frame_rate):
        # A box that spreads from the fuselage to the wings expands at a decreasing rate.
        size = 75 / (3 - stamp) if is_closing else 30 - 14 * np.exp(-2 * stamp)
        threats.append(
            assess_frame(encounter, stamp, size, expansion=(is_closing / (3 - stamp), 0.05))
        )
    assert any(threats) == is_closing


def test_time_to_collision_is_extrapolated_while_expansion_is_not_measurable():
    encounter = Encounter()
    for stamp in np.arange(60) / 10:
        size = 300 / (10 - stamp)
        encounter.estimator.add_measurement(stamp, FORWARD, size if stamp < 3.5 else np.nan)
        threat = encounter.assess_threat(
            stamp, size, FOCAL_LENGTH_PX, np.eye(3), True, WARNING_TIME_S
        )
    assert threat.time_to_collision == pytest.approx(10 - stamp, rel=0.01)
