"""Why a near collision remained: the first stage after which no escape was left."""

from itertools import product

import numpy as np

from testing.avoidance.fast_time import TIME_STEP_S, Fleet, create_results, record_separation
from uav_detect.intruder.avoidance.parameters import AvoidanceParameters

CAUSES = ("detected too late", "alerted too late", "wrong manoeuvre")

_TURNS_RAD = np.radians(np.arange(0, 360, 22.5))
_INTEGRATION_STEP_S, _FINAL_TIME_S = 0.1, 10.0


def classify_failures(encounters, results, vehicle, closest_time):
    """Return an index into CAUSES for each of `results`, which are near collisions."""
    at_detection, at_alert = (
        are_avoidable(encounters, vehicle, closest_time - results[name], closest_time)
        for name in ("detection_time", "alert_time")
    )
    return np.where(at_detection, 1 + at_alert, 0)


def are_avoidable(encounters, vehicle, start_times, closest_time):
    """Return whether any escape within the default limits, from `start_times` on, succeeds.

    This is what exact knowledge of the intruder would achieve. A NaN start time means never.
    """
    parameters = AvoidanceParameters()
    options = list(product(_TURNS_RAD, (0, parameters.climb_rate, -parameters.descent_rate)))
    turns, climb_rates = np.tile(np.transpose(options), len(encounters))
    encounters, start_times = encounters.repeat(len(options)), start_times.repeat(len(options))
    fleet, results = Fleet(encounters, vehicle), create_results(len(encounters))
    speeds, cruise = np.maximum(encounters["own_speed"], parameters.escape_speed), fleet.velocities
    escape = np.column_stack([speeds * np.cos(turns), speeds * np.sin(turns), climb_rates])
    for time in np.arange(0, closest_time + _FINAL_TIME_S, _INTEGRATION_STEP_S):
        offsets = encounters["position"] + encounters["velocity"] * time - fleet.positions
        record_separation(results, offsets)
        heights = fleet.positions[:, 2]
        is_free = np.where(
            climb_rates > 0, heights < parameters.ceiling, heights > parameters.floor
        )
        escape[:, 2] = climb_rates * is_free
        is_escaping = time >= start_times + TIME_STEP_S
        fleet.advance_vehicles(np.where(is_escaping[:, None], escape, cruise), _INTEGRATION_STEP_S)
    return ~results["is_nmac"].reshape(-1, len(options)).all(axis=1)
