import numpy as np
import pytest

from testing.avoidance.encounters import (
    COLLISION,
    ENCOUNTER_DTYPE,
    FAR_PASS,
    FIXED_WING,
    VEHICLES,
    sample_encounters,
)
from testing.avoidance.failure_causes import CAUSES, classify_failures
from testing.avoidance.fast_time import CLOSEST_TIME_S, CameraRig, create_results, fly_encounters
from testing.avoidance.panorama_scene import create_panorama
from testing.avoidance.pixel_loop import fly_encounter
from testing.encounter_scene import render_background


@pytest.mark.parametrize("vehicle", VEHICLES, ids=lambda vehicle: vehicle.name)
def test_most_modelled_collisions_are_resolved_and_far_passes_are_ignored(vehicle):
    encounters = sample_encounters(vehicle, 100, 1, CLOSEST_TIME_S, 30.0)
    results = fly_encounters(encounters, vehicle, CameraRig(width=3840))
    assert results["is_nmac"][encounters["stratum"] == COLLISION].mean() < 0.4
    assert (results["maneuver_count"][encounters["stratum"] == FAR_PASS] > 0).mean() <= 0.1


def test_escape_is_flown_with_pixels_in_the_loop():
    """A large, slow aircraft against the sky, 20 m above on the reciprocal course."""
    encounter = np.array(
        (COLLISION, 25, 80, (800, 0, 100), (-25, 0, 0), 20, 50, 0), ENCOUNTER_DTYPE
    )
    panorama = create_panorama(render_background(), pitch_deg=4.0)
    result = fly_encounter(encounter, FIXED_WING, panorama, 16.0, 0, (640, 360))
    assert result["maneuver_count"] and not result["is_nmac"]
    assert result["detection_time"] >= result["alert_time"]


@pytest.mark.parametrize("vehicle", VEHICLES, ids=lambda vehicle: vehicle.name)
def test_failure_is_attributed_to_the_first_stage_that_was_late(vehicle):
    head_on = COLLISION, 15, 80, (1800, 0, 80), (-45, 0, 0), 10, 60, 0
    encounters, results = np.array([head_on] * 4, ENCOUNTER_DTYPE), create_results(4)
    results["detection_time"], results["alert_time"] = (np.nan, 3, 25, 25), (np.nan, 2, 3, 24)
    assert [CAUSES[index] for index in classify_failures(encounters, results, vehicle, 30.0)] == [
        "detected too late",
        "detected too late",
        "alerted too late",
        "wrong manoeuvre",
    ]
