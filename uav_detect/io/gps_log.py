"""The GPS log of a calibration flight, as a trajectory in the site's frame."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uav_detect.errors import UavDetectError, prefix_errors
from uav_detect.fusion.calibration.reference_trajectory import ReferenceTrajectory
from uav_detect.fusion.station import MAX_TIME_S
from uav_detect.geometry.geodesy import MAX_GEOID_HEIGHT_M, AltitudeDatum, Origin, read_geoid_height
from uav_detect.io.gps_formats import Columns, read_gps_columns

_GPS_EPOCH_S = 315_964_800 - 18  # in Unix time, less the leap seconds up to 2017
_WEEK_S = 7 * 86_400
_MIN_FIX_TYPE = 3  # a 3D fix, in PX4 and ArduPilot
_UTC_OFFSET_PERCENTILE = 99  # truncation and latency only reduce the offset
# Altitudes without a datum are above take-off if they start near zero, unless the origin is low.
_MAX_TAKEOFF_ALTITUDE_M, _MAX_LOW_ORIGIN_ALTITUDE_M = 1.0, 30.0
_ALTITUDE_FIELDS = ("sea_level", "altitude", "ellipsoid", "takeoff")  # in order of preference


class GpsLog(NamedTuple):
    trajectory: ReferenceTrajectory
    origin: Origin | None
    assumptions: list[str]
    """Statements about the altitude datum that the user must check."""


def read_gps_log(
    path: Path, origin: Origin | None = None, datum: AltitudeDatum | None = None
) -> GpsLog:
    """Read a log into the ENU frame of `origin`, which defaults to a geodetic log's first fix.

    `datum` overrides the log's altitude datum. A given origin keeps its coordinates.
    """
    columns = _select_fixes(read_gps_columns(path))
    with prefix_errors(path):
        if "up" in columns:
            positions = np.column_stack([columns[name] for name in ("east", "north", "up")])
            is_valid = np.isfinite(positions.sum(axis=1))
            trajectory = ReferenceTrajectory(_compute_times(columns)[is_valid], positions[is_valid])
            return GpsLog(trajectory, origin, [])
        return _convert_geodetic_log(columns, origin, datum)


def _select_fixes(columns: Columns) -> Columns:
    """Return one receiver's rows that have a time and a 3D fix, in time order."""
    keep_mask = np.isfinite(columns["time"])
    if "fix_type" in columns:
        keep_mask &= ~(columns["fix_type"] < _MIN_FIX_TYPE)
    if "latitude" in columns:
        # Receivers write zeros until they have a fix.
        keep_mask &= np.hypot(columns["latitude"], columns["longitude"]) > 0
    if "receiver" in columns and keep_mask.any():
        receivers, indices = np.unique(columns["receiver"][keep_mask], return_inverse=True)
        weights = 1 + np.nan_to_num(columns.get("is_in_use", keep_mask)[keep_mask])
        keep_mask &= columns["receiver"] == receivers[np.bincount(indices, weights).argmax()]
    rows = np.flatnonzero(keep_mask)
    rows = rows[np.argsort(columns["time"][rows], kind="stable")]
    return {field: values[rows] for field, values in columns.items()}


def _compute_times(columns: Columns) -> np.ndarray:
    """Return Unix time if the log has it, else the log's own clock, in seconds."""
    times = columns["time"]
    utc = columns.get("utc", np.zeros(len(times)))
    if "gps_week" in columns and "gps_time_of_week" in columns:
        utc = _GPS_EPOCH_S + _WEEK_S * columns["gps_week"] + columns["gps_time_of_week"]
    has_utc = utc > _GPS_EPOCH_S + _WEEK_S  # an unset clock gives 1970, or GPS week 0
    if has_utc.all() and (utc % 1).any():
        return utc
    if has_utc.any():
        return times + np.percentile((utc - times)[has_utc], _UTC_OFFSET_PERCENTILE)
    if np.abs(times).max(initial=0) > MAX_TIME_S:
        raise UavDetectError(
            f"time must be in seconds, not {times[-1]:g}; name another unit as in 'time (ms)'"
        )
    return times


def _convert_geodetic_log(
    columns: Columns, origin: Origin | None, datum: AltitudeDatum | None
) -> GpsLog:
    fields = [field for field in _ALTITUDE_FIELDS if np.isfinite(columns.get(field, [])).any()]
    if not fields:
        raise UavDetectError("no row has a time, a 3D fix, a latitude, a longitude and an altitude")
    # Some exporters fill an unavailable column with zeros.
    field = max(fields, key=lambda name: (np.nan_to_num(columns[name]).any(), name == datum))
    columns = {name: values[np.isfinite(columns[field])] for name, values in columns.items()}
    geodetic = np.column_stack([columns["latitude"], columns["longitude"], columns[field]])
    if ((limits := np.abs(geodetic[:, :2]).max(axis=0)) > (90, 360)).any():
        raise UavDetectError(
            f"latitude and longitude must be in degrees, not {limits[0]:g} and {limits[1]:g}"
        )

    assumptions = []
    if datum is None and field != "altitude":
        datum = AltitudeDatum(field)
    elif datum is None and (datum := _infer_datum(geodetic[0, 2], origin)):
        assumptions.append(
            f"the log does not state its altitude datum; assuming '{datum.value}' "
            "(--altitude-datum sets another)"
        )
    latitude, longitude, altitude = geodetic[0].round(10).tolist()
    origin = origin or Origin(latitude, longitude, altitude, datum)
    if datum is AltitudeDatum.TAKEOFF and origin.altitude_datum is not datum:
        geodetic[:, 2] += origin.altitude
        assumptions.append(
            f"the log's altitudes are above take-off; assuming take-off at the origin's altitude, "
            f"{origin.altitude:g} m"
        )
    elif datum in (AltitudeDatum.SEA_LEVEL, AltitudeDatum.ELLIPSOID):
        # All poses are refitted, so an origin without an absolute datum can adopt the log's.
        if origin.altitude_datum in (None, AltitudeDatum.TAKEOFF):
            origin = replace(origin, altitude_datum=datum)
        if origin.geoid_height is None:
            origin = replace(origin, geoid_height=_find_geoid_height(columns, origin))
        if origin.altitude_datum is not datum:
            if origin.geoid_height is None:
                raise UavDetectError(
                    f"its altitude datum, '{datum.value}', is not the origin's; install the geoid "
                    "grid (sudo apt install proj-data), or set the origin's 'geoid_height'"
                )
            geodetic[:, 2] += origin.geoid_height * (1 if datum is AltitudeDatum.SEA_LEVEL else -1)
    trajectory = ReferenceTrajectory(_compute_times(columns), origin.convert_to_enu(geodetic))
    return GpsLog(trajectory, origin, assumptions)


def _infer_datum(first_altitude: float, origin: Origin | None) -> AltitudeDatum | None:
    is_origin_low = origin is not None and abs(origin.altitude) < _MAX_LOW_ORIGIN_ALTITUDE_M
    if abs(first_altitude) < _MAX_TAKEOFF_ALTITUDE_M and not is_origin_low:
        return AltitudeDatum.TAKEOFF
    return origin.altitude_datum if origin else AltitudeDatum.SEA_LEVEL


def _find_geoid_height(columns: Columns, origin: Origin) -> float | None:
    """Prefer the receiver's own value, which restores its height above the ellipsoid exactly."""
    heights = columns.get("geoid_height", np.empty(0))
    if "sea_level" in columns and "ellipsoid" in columns and columns["ellipsoid"].any():
        heights = columns["ellipsoid"] - columns["sea_level"]
    heights = heights[(heights != 0) & (np.abs(heights) < MAX_GEOID_HEIGHT_M)]
    height = (
        np.median(heights) if len(heights) else read_geoid_height(origin.latitude, origin.longitude)
    )
    return None if math.isnan(height) else round(float(height), 3)
