import math
import struct

import numpy as np
import pytest

from uav_detect.geometry import geodesy
from uav_detect.geometry.geodesy import AltitudeDatum, Origin, read_geoid_height


def test_degree_lengths_equal_tabulated_values():
    north, east = Origin(45, 8, 0).convert_to_enu([(45.001, 8, 0), (45, 8.001, 0)])
    assert north == pytest.approx((0, 111.132, 0), abs=0.002)
    assert east == pytest.approx((78.847, 0, 0), abs=0.002)


@pytest.mark.parametrize("geodetic", [(47.4, 8.5, 450), (-33.9, 179.9999, -20), (89.5, -70, 3000)])
def test_conversion_round_trips(geodetic):
    origin, points = Origin(*geodetic), np.random.default_rng(0).uniform(-5000, 5000, (50, 3))
    assert np.abs(origin.convert_to_enu(origin.convert_to_geodetic(points)) - points).max() < 1e-4


@pytest.mark.skipif(not geodesy.EGM96_GRID_PATH.is_file(), reason="needs proj-data")
def test_geoid_heights_equal_egm96_values():
    assert read_geoid_height(0, 0) == pytest.approx(17.16, abs=0.01)
    assert read_geoid_height(4.75, 78.75) == pytest.approx(-106.99, abs=0.01)


def test_geoid_interpolation_wraps_at_the_antimeridian(tmp_path, monkeypatch):
    header = struct.pack(">4d2i", -90, -180, 90, 90, 3, 4)
    (path := tmp_path / "geoid.gtx").write_bytes(header + np.arange(12, dtype=">f4").tobytes())
    monkeypatch.setattr(geodesy, "EGM96_GRID_PATH", path)
    points = (0, 0), (45, 0), (0, 135), (0, 270)
    assert [read_geoid_height(*point) for point in points] == pytest.approx([6, 8, 5.5, 5])


@pytest.mark.parametrize(
    ("datum", "geoid_height", "offset", "warning"),
    [
        (AltitudeDatum.SEA_LEVEL, 47.3, 47.3, ""),
        (AltitudeDatum.ELLIPSOID, 47.3, 0, ""),
        (AltitudeDatum.SEA_LEVEL, None, math.nan, "proj-data"),
        (AltitudeDatum.TAKEOFF, None, math.nan, "take-off point's elevation"),
        (None, None, 0, "no 'altitude_datum'"),
    ],
)
def test_ellipsoid_offset_is_known_or_has_a_warning(
    tmp_path, monkeypatch, datum, geoid_height, offset, warning
):
    monkeypatch.setattr(geodesy, "EGM96_GRID_PATH", tmp_path / "missing.gtx")
    origin = Origin(47.4, 8.5, 450, datum, geoid_height)
    assert origin.ellipsoid_offset == pytest.approx(offset, nan_ok=True)
    assert warning in origin.datum_warning
    assert bool(warning) == bool(origin.datum_warning)
