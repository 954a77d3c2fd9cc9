"""A seeded model of encounters between a small unmanned aircraft and low-level general aviation.

The frame is x forward, y left and z up, with the origin at home. Units are SI.
"""

from dataclasses import dataclass

import numpy as np

NMAC_RADIUS_M, NMAC_HEIGHT_M = 152.4, 30.48  # near mid-air collision: 500 ft and 100 ft
NEAR_RADIUS_M, FAR_RADIUS_M, MAX_HEIGHT_OFFSET_M = 600.0, 1500.0, 100.0
COLLISION, NEAR_PASS, FAR_PASS = range(3)
"""Strata: a near collision if nothing is done, any other pass within 600 m, and one beyond."""
STRATUM_FRACTIONS = (0.4, 0.4, 0.2)
GEOMETRIES = ("head-on", "crossing", "overtaking")

ENCOUNTER_DTYPE = np.dtype(
    [
        ("stratum", int),
        ("own_speed", float),
        ("own_height", float),
        ("position", float, 3),  # of the intruder, at time 0
        ("velocity", float, 3),
        ("extent", float),
        ("closing_speed", float),
        ("geometry", int),
    ]
)

_OWN_HEIGHT_RANGE_M = (30.0, 120.0)  # the default floor and ceiling
_INTRUDER_SPEED_RANGE_M_S = (25.0, 75.0)
_EXTENT_RANGE_M = (8.0, 14.0)
_LEVEL_FRACTION, _CLIMB_RATE_STD_M_S = 0.7, 1.5
_MIN_INTRUDER_HEIGHT_M = 10.0  # at the closest approach
_HEAD_ON_ANGLE_DEG, _OVERTAKING_ANGLE_DEG = 150.0, 30.0  # between the two courses
_OVERSAMPLING_FACTOR = 150


@dataclass(frozen=True)
class Vehicle:
    name: str
    cruise_speed_range: tuple[float, float]
    max_acceleration: float
    """Horizontal."""


MULTIROTOR = Vehicle("multirotor", (5.0, 15.0), 2.5)
FIXED_WING = Vehicle("fixed wing", (22.0, 28.0), 8.0)
VEHICLES = (MULTIROTOR, FIXED_WING)


def sample_encounters(vehicle, count, seed, closest_time, max_bearing_deg=180.0):
    """Return `count` encounters whose closest approach is at `closest_time` seconds.

    Intruders fly straight on any course. An encounter's probability is proportional to its closing
    speed, as in traffic of uniform density. Each starts within `max_bearing_deg` of the nose.
    """
    rng = np.random.default_rng(seed)
    strata = []
    for stratum, fraction in enumerate(STRATUM_FRACTIONS):
        stratum_count = round(fraction * count)
        pool = _sample_stratum(
            vehicle, stratum, _OVERSAMPLING_FACTOR * stratum_count, closest_time, rng
        )
        x, y, _ = pool["position"].T
        strata.append(pool[abs(np.degrees(np.arctan2(y, x))) <= max_bearing_deg][:stratum_count])
    return np.concatenate(strata)


def _sample_stratum(vehicle, stratum, count, closest_time, rng):
    encounters = np.zeros(count, ENCOUNTER_DTYPE)
    encounters["stratum"] = stratum
    encounters["own_speed"] = rng.uniform(*vehicle.cruise_speed_range, count)
    encounters["own_height"] = rng.uniform(*_OWN_HEIGHT_RANGE_M, count)
    encounters["extent"] = rng.uniform(*_EXTENT_RANGE_M, count)
    course, speed = (
        rng.uniform(-np.pi, np.pi, count),
        rng.uniform(*_INTRUDER_SPEED_RANGE_M_S, count),
    )
    climb_rate = rng.normal(0, _CLIMB_RATE_STD_M_S, count) * (rng.random(count) > _LEVEL_FRACTION)
    encounters["velocity"] = np.column_stack(
        [speed * np.cos(course), speed * np.sin(course), climb_rate]
    )
    relative = encounters["velocity"] - np.outer(encounters["own_speed"], (1, 0, 0))
    closing_speed = encounters["closing_speed"] = np.hypot(*relative[:, :2].T)
    angle = abs(np.degrees(course))
    encounters["geometry"] = (angle < _HEAD_ON_ANGLE_DEG) * 1 + (angle < _OVERTAKING_ANGLE_DEG)

    limits = ((0, NMAC_RADIUS_M), (0, NEAR_RADIUS_M), (NEAR_RADIUS_M, FAR_RADIUS_M))[stratum]
    miss = rng.uniform(*limits, count) * rng.choice((-1, 1), count)
    max_offset = NMAC_HEIGHT_M if stratum == COLLISION else MAX_HEIGHT_OFFSET_M
    offset = rng.uniform(-max_offset, max_offset, count)
    height = encounters["own_height"] + offset
    normal = relative[:, 1::-1] * (-1, 1) / closing_speed[:, None]
    closest = np.column_stack([miss[:, None] * normal, height])
    encounters["position"] = closest - relative * closest_time
    is_collision = (abs(miss) < NMAC_RADIUS_M) & (abs(offset) < NMAC_HEIGHT_M)
    is_kept = (is_collision == (stratum == COLLISION)) & (height > _MIN_INTRUDER_HEIGHT_M)
    is_kept &= encounters["position"][:, 2] > 0
    return encounters[is_kept & (rng.uniform(0, closing_speed.max(), count) < closing_speed)]


def compute_risk_ratio(encounters, is_nmac):
    """Return the near collisions that remain, and those that manoeuvres cause, per original one.

    Their sum is the risk ratio. Each stratum is weighted by its cross-section.
    """
    area_ratio = NEAR_RADIUS_M * MAX_HEIGHT_OFFSET_M / (NMAC_RADIUS_M * NMAC_HEIGHT_M) - 1
    unresolved, induced = (
        is_nmac[encounters["stratum"] == n].mean() for n in (COLLISION, NEAR_PASS)
    )
    return unresolved, area_ratio * induced
