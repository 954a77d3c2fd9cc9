"""The fixed geometry of a site, as the page and the TAK server draw it."""

import math

import numpy as np

from uav_detect.console.incidents.track import compute_angles
from uav_detect.console.records import Json
from uav_detect.fusion.station import Station
from uav_detect.geometry.geodesy import Origin

_DRONE_SPAN_M, _MIN_TARGET_SPAN_PX = 0.35, 4.0  # define the length of a camera's wedge


def describe_station(station: Station, origin: Origin | None) -> Json:
    """Return its position and range in metres, and its direction and field of view in degrees."""
    lens = station.lens
    edges = [(x, lens.height / 2) for x in (0, lens.width)]
    return {
        **dict(zip(("east", "north", "up"), map(float, station.position), strict=True)),
        **compute_angles(station.rotation[:, 2]),
        "fov": round(math.degrees(np.ptp(lens.compute_angles(edges)[:, 0])), 1),
        "range": round(lens.focal_length * _DRONE_SPAN_M / _MIN_TARGET_SPAN_PX),
        **describe_location(np.array(station.position), origin),
    }


def describe_location(position: np.ndarray, origin: Origin | None) -> Json:
    """Return the geographic coordinates of an east-north-up position, if there is an origin."""
    if not origin:
        return {}
    latitude, longitude, altitude = origin.convert_to_geodetic(position)[0].tolist()
    height = altitude + origin.ellipsoid_offset
    return {
        "latitude": round(latitude, 7),
        "longitude": round(longitude, 7),
        "altitude": round(altitude, 2),
        "ellipsoid_height": None if math.isnan(height) else round(height, 2),
    }
