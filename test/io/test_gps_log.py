import math
from datetime import datetime, timezone

import numpy as np
import pytest

from uav_detect.errors import UavDetectError
from uav_detect.geometry.geodesy import AltitudeDatum, Origin
from uav_detect.io import gps_log
from uav_detect.io.gps_log import read_gps_log

SEA_LEVEL, ELLIPSOID = AltitudeDatum.SEA_LEVEL, AltitudeDatum.ELLIPSOID
UTC_START = 1_777_888_800.4  # 2026-05-04 10:00:00.4, in GPS week 2417
TIMES = np.arange(50) / 5
POSITIONS = np.column_stack([5 * TIMES, 20 * np.sin(TIMES / 3), 3 * TIMES])
MODEL_GEOID_HEIGHT, RECEIVER_GEOID_HEIGHT = 48.0, 47.5

PLAIN = "time,latitude,longitude,altitude", "{t},{lat},{lon},{alt}"
PX4_NEW = (
    "timestamp,latitude_deg,longitude_deg,altitude_msl_m,altitude_ellipsoid_m,time_utc_usec,fix_type",
    "{boot_us},{lat},{lon},{alt},{hae},{utc_us},6",
)
AIRDATA_RELATIVE = (
    "time(millisecond),latitude,longitude,height_above_takeoff(meters)",
    "{ms},{lat},{lon},{height}",
)
ARDUPILOT_COLUMNS = "TimeUS,I,Status,GMS,GWk,NSats,HDop,Lat,Lng,Alt,U"
# Header, row template, time of the first fix, and geoid height.
FORMATS = {
    "plain": (*PLAIN, 0, 48),
    "units": ("time (ms),lat,lon,alt [ft]", "{ms},{lat},{lon},{alt_ft}", 0, 48),
    "airdata": (
        "time(millisecond),datetime(utc),latitude,longitude,height_above_takeoff(feet),"
        "height_above_ground_at_drone_location(feet),altitude_above_seaLevel(feet),altitude(feet)",
        "{ms},{date:%Y-%m-%d %H:%M:%S},{lat},{lon},{height_ft},Not available,{alt_ft},0",
        UTC_START,
        48,
    ),
    "airdata from a spreadsheet": (
        "time(millisecond),datetime(utc),latitude,longitude,altitude_above_seaLevel(meters)",
        "{ms},{date:%m/%d/%Y %H:%M},{lat},{lon},{alt}",
        0,
        48,
    ),
    "dji": (
        "sep=,\nCUSTOM.date [local],OSD.flyTime,OSD.flyTime [s],OSD.latitude,OSD.longitude,"
        "OSD.height [ft],OSD.altitude [ft],HOME.latitude",
        "5/4/2026,0m {t}s,{t},{lat},{lon},{height_ft},{alt_ft},1",
        0,
        48,
    ),
    "px4 new": (*PX4_NEW, UTC_START, 47.5),
    "px4 old": (
        "timestamp,time_utc_usec,lat,lon,alt,alt_ellipsoid,fix_type",
        "{boot_us},{utc_us},{lat_e7},{lon_e7},{alt_mm},{hae_mm},3\n{boot_us}5,{utc_us},7,7,7,7,2",
        UTC_START,
        47.5,
    ),
    "px4 without utc": (
        "timestamp,time_utc_usec,lat,lon,alt,alt_ellipsoid",
        "{boot_us},0,{lat_e7},{lon_e7},{alt_mm},0",
        20,
        48,
    ),
    "px4 global position": (
        "timestamp,timestamp_sample,lat,lon,alt,alt_ellipsoid,delta_alt,eph",
        "{boot_us},0,{lat},{lon},{alt},{hae},0,0.5",
        20,
        47.5,
    ),
    "ardupilot with two receivers": (
        f"timestamp,{ARDUPILOT_COLUMNS}",
        "1,{boot_us},0,3,{gms},2417,6,2,49,9,1,0\n1,{boot_us},1,6,{gms},2417,20,1,{lat},{lon},{alt},1",
        UTC_START,
        48,
    ),
    "ardupilot position": ("timestamp,TimeUS,Lat,Lng,Alt", "1,{boot_us},{lat},{lon},{alt}", 20, 48),
    "ardupilot text": (
        "FMT, 128, 89, FMT, BBnNZ, Type,Length,Name,Format,Columns\n"
        + "PARM, 1, NAME, 0\n" * 100
        + f"FMT, 130, 51, GPS, QBBIHBcLLeB, {ARDUPILOT_COLUMNS}",
        "ATT, 1, 2\nGPS, {boot_us}, 0, 3, {gms}, 2417, 9, 1, {lat}, {lon}, {alt}, 1",
        UTC_START,
        48,
    ),
    "gpx": (
        '<?xml version="1.0"?><gpx xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>',
        '<trkpt lat="{lat}" lon="{lon}"><ele>{alt}</ele><time>{date:%Y-%m-%dT%H:%M:%S.%f}Z</time>'
        '<geoidheight>47.5</geoidheight></trkpt><trkpt lat="1" lon="1"/>',
        UTC_START,
        47.5,
    ),
}


@pytest.fixture(autouse=True)
def geoid_model(monkeypatch):
    monkeypatch.setattr(gps_log, "read_geoid_height", lambda *_: MODEL_GEOID_HEIGHT)


def write_log(directory, header, template):
    lines = [header]
    geodetic = Origin(50, -10, 300).convert_to_geodetic(POSITIONS).tolist()
    for t, (lat, lon, alt) in zip(TIMES.tolist(), geodetic, strict=True):
        values = {"lat": lat, "lon": lon, "lat_e7": round(lat * 1e7), "lon_e7": round(lon * 1e7)}
        heights = {"alt": alt, "height": alt - 300, "hae": alt + RECEIVER_GEOID_HEIGHT}
        for name, metres in heights.items():
            values |= {name: metres, f"{name}_ft": metres / 0.3048}
            values[f"{name}_mm"] = round(metres * 1000)
        values |= {"t": t, "ms": round(t * 1000), "boot_us": round((t + 20) * 1e6)}
        values["gms"] = round((86_400 + 10 * 3600 + 18.4 + t) * 1000)
        values["utc_us"] = round((UTC_START + t) * 1e6)
        date = datetime.fromtimestamp(round(UTC_START + t, 3), timezone.utc)
        lines.append(template.format(date=date, **values))
    path = directory / "flight.log"
    path.write_text("\n".join(lines) + ("</trkseg></trk></gpx>" if "<gpx" in header else "\n"))
    return path


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_trajectory(tmp_path, name):
    header, template, start_time, geoid_height = FORMATS[name]
    trajectory, origin, assumptions = read_gps_log(write_log(tmp_path, header, template))
    assert trajectory.times - start_time == pytest.approx(TIMES, abs=1e-3)
    assert trajectory.positions == pytest.approx(POSITIONS, abs=0.01)
    assert (origin.latitude, origin.longitude, origin.altitude) == pytest.approx((50, -10, 300))
    assert (origin.altitude_datum, origin.geoid_height) == (SEA_LEVEL, geoid_height)
    assert bool(assumptions) == (name in ("plain", "units", "gpx"))


@pytest.mark.parametrize(
    ("log", "origin", "datum", "first_ellipsoidal_height", "is_assumed"),
    [
        (PLAIN, None, None, 348, True),
        (PLAIN, None, ELLIPSOID, 300, False),
        (PLAIN, Origin(50, -10, 280, ELLIPSOID), None, 300, True),
        (PLAIN, Origin(50, -10, 280, ELLIPSOID), SEA_LEVEL, 348, False),
        (PLAIN, Origin(50, -10, 280, SEA_LEVEL), ELLIPSOID, 300, False),
        (PX4_NEW, None, ELLIPSOID, 347.5, False),
        (PX4_NEW, Origin(50, -10, 280), None, 347.5, False),
        (PX4_NEW, Origin(50, -10, 280, ELLIPSOID), None, 347.5, False),
        (AIRDATA_RELATIVE, None, None, math.nan, False),
        (AIRDATA_RELATIVE, Origin(50, -10, 300, SEA_LEVEL, 48), None, 348, True),
        ((PLAIN[0], AIRDATA_RELATIVE[1].replace("ms", "t")), None, None, math.nan, True),
    ],
)
def test_datum_gives_the_ellipsoidal_height(
    tmp_path, log, origin, datum, first_ellipsoidal_height, is_assumed
):
    trajectory, result, assumptions = read_gps_log(write_log(tmp_path, *log), origin, datum)
    height = result.convert_to_geodetic(trajectory.positions[0])[0, 2] + result.ellipsoid_offset
    assert height == pytest.approx(first_ellipsoidal_height, abs=0.01, nan_ok=True)
    assert bool(assumptions) == is_assumed
    assert origin is None or result.altitude == origin.altitude


def test_origin_without_a_datum_is_unchanged_by_a_log_without_one(tmp_path):
    origin = Origin(50, -10, 280)
    trajectory, result, _ = read_gps_log(write_log(tmp_path, *PLAIN), origin)
    assert result == origin
    assert trajectory.positions[0] == pytest.approx((0, 0, 20), abs=0.01)


def test_datum_conversion_without_a_geoid_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(gps_log, "read_geoid_height", lambda *_: math.nan)
    with pytest.raises(UavDetectError, match="proj-data"):
        read_gps_log(write_log(tmp_path, *PLAIN), Origin(50, -10, 280, ELLIPSOID), SEA_LEVEL)


def test_rows_without_a_fix_are_skipped_and_gaps_are_not_covered(tmp_path):
    path, times = tmp_path / "gps.csv", [*range(1, 20), *range(30, 40)]
    lines = [f"{time},{45 + (time - 1) / 1e5},8,400" for time in reversed(times)]
    path.write_text("\n".join(["time,lat,lon,alt", "0,0,0,0", "25,,,400", "26,45,8,", *lines]))
    trajectory, origin, _ = read_gps_log(path)
    assert (origin.latitude, origin.longitude, origin.altitude) == (45, 8, 400)
    position = trajectory.interpolate_positions(np.array([11.0]))[0]
    assert position == pytest.approx((0, 11.11, 0), abs=0.01)
    assert trajectory.is_covered(np.array([0.5, 10.5, 25, 35, 41])).tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ULog\x01\x125\x01", "ulog2csv"),
        (b"\xa3\x95\x80\x80", "mavlogdump"),
        (b"<gpx><trk>", "not a valid GPX file"),
        (b'<gpx><trkpt lat="1" lon="1"><ele>1</ele></trkpt></gpx>', "no row has a time"),
        (b"time,lat,lon,alt\n", "no row has a time"),
        (b"time,lat,lon,alt\n1,500000935,100001216,321191", "must be in degrees"),
        (b"time,lat,lon,alt\n1777888800000,50,10,300", "time must be in seconds"),
        (b"time,east,north,up\n1777888800000,1,2,3", "time must be in seconds"),
        (b"time,east,north,up\n1,1,2,3", "at least 20 fixes"),
        (b"time,east,north,up\n", "at least 20 fixes"),
        (b"time,lat\n1,2", "needs a header line"),
    ],
)
def test_invalid_log_is_rejected(tmp_path, content, message):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(UavDetectError, match=message):
        read_gps_log(tmp_path / "log")
