"""WGS 84 coordinates, altitude datums and a site's east-north-up (ENU) frame."""

import math
import struct
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path

import numpy as np
import pymap3d
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates

EGM96_GRID_PATH = Path("/usr/share/proj/egm96_15.gtx")
"""From the package proj-data of Debian and Ubuntu."""
MAX_GEOID_HEIGHT_M = 110.0

_GTX_HEADER = struct.Struct(">4d2i")


class AltitudeDatum(str, Enum):
    SEA_LEVEL = "sea_level"
    ELLIPSOID = "ellipsoid"
    TAKEOFF = "takeoff"


@dataclass(frozen=True)
class Origin:
    """The origin of an ENU frame, in degrees and metres. The fields are station file keys."""

    latitude: float
    longitude: float
    altitude: float
    altitude_datum: AltitudeDatum | None = None
    """The reference of all altitudes here; None if it is not stated."""
    geoid_height: float | None = None
    """The height of sea level above the ellipsoid; None to use EGM96."""

    def convert_to_enu(self, geodetic: ArrayLike) -> np.ndarray:
        """Return the (n, 3) east, north, up of (n, 3) latitude, longitude, altitude."""
        columns = np.reshape(geodetic, (-1, 3)).T.astype(float)
        origin = self.latitude, self.longitude, self.altitude
        return np.column_stack(pymap3d.geodetic2enu(*columns, *origin))

    def convert_to_geodetic(self, enu: ArrayLike) -> np.ndarray:
        """Return the (n, 3) latitude, longitude, altitude of (n, 3) east, north, up."""
        columns = np.reshape(enu, (-1, 3)).T.astype(float)
        origin = self.latitude, self.longitude, self.altitude
        return np.column_stack(pymap3d.enu2geodetic(*columns, *origin))

    @cached_property
    def ellipsoid_offset(self) -> float:
        """Metres to add to an altitude for the height above the ellipsoid.

        It is NaN if unknown, and 0 for an unstated datum. `datum_warning` describes both cases.
        """
        if self.altitude_datum is not AltitudeDatum.SEA_LEVEL:
            return math.nan if self.altitude_datum is AltitudeDatum.TAKEOFF else 0.0
        if self.geoid_height is not None:
            return self.geoid_height
        return read_geoid_height(self.latitude, self.longitude)

    @property
    def datum_warning(self) -> str:
        """Why heights above the ellipsoid are unknown or unreliable; empty if they are known."""
        if self.altitude_datum is None:
            return (
                "the origin has no 'altitude_datum', so its altitude is used as the height above "
                "the ellipsoid, which is up to 106 m from sea level; add 'altitude_datum: "
                "sea_level' or 'altitude_datum: ellipsoid' to the origin"
            )
        if not math.isnan(self.ellipsoid_offset):
            return ""
        remedy = (
            "add the take-off point's elevation to the origin's 'altitude', and set "
            "'altitude_datum: sea_level'"
            if self.altitude_datum is AltitudeDatum.TAKEOFF
            else "install the geoid grid (sudo apt install proj-data), or set the origin's "
            "'geoid_height'"
        )
        return f"heights above the ellipsoid are unknown (NaN in NavSatFix); {remedy}"


def read_geoid_height(latitude: float, longitude: float) -> float:
    """Return the EGM96 geoid's height above the ellipsoid in metres, or NaN without the grid."""
    if not EGM96_GRID_PATH.is_file():
        return math.nan
    data = EGM96_GRID_PATH.read_bytes()
    south, west, latitude_step, longitude_step, *shape = _GTX_HEADER.unpack_from(data)
    grid = np.frombuffer(data, ">f4", offset=_GTX_HEADER.size).reshape(shape).astype(float)
    indices = [(latitude - south) / latitude_step], [(longitude - west) / longitude_step]
    return float(map_coordinates(grid, indices, order=1, mode="grid-wrap")[0])
