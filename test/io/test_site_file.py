from pathlib import Path

import pytest
import yaml

from uav_detect.errors import UavDetectError
from uav_detect.io.site_file import read_site

CALIBRATION = """
image_width: 1920
image_height: 1080
camera_matrix: {rows: 3, cols: 3, data: [900, 0, 960, 0, 900, 540, 0, 0, 1]}
distortion_model: equidistant
distortion_coefficients: {rows: 1, cols: 4, data: [0.1, 0, 0, 0]}
"""
SITE = """
version: 1
origin: {latitude: 47.4, longitude: 8.5, altitude: 450, altitude_datum: sea_level, geoid_height: 47}
stations:
  gate:
    calibration: lens.yaml
    size: [960, 540]
    position: [1, 2, 3]
    orientation_xyzw: [0, 0, 0, 1]
    time_offset: -1.5
    source: gate.mp4
  roof:
    size: [640, 512]
    hfov: 90
    source: rtsp://admin:${PASSWORD}@camera.invalid//main
  shed: {size: [320, 240], source: 0}
  yard:
"""


def read_example(tmp_path, text=SITE):
    (tmp_path / "lens.yaml").write_text(CALIBRATION)
    (tmp_path / "gate.mp4").touch()
    (tmp_path / "site.yaml").write_text(text)
    return read_site(tmp_path / "site.yaml")


def test_lenses_poses_and_sources_are_read(tmp_path, caplog):
    site = read_example(tmp_path)
    (gate,) = site.stations()
    assert "roof is left out" in caplog.text
    assert (gate.lens.focal_length, gate.lens.model) == (450, "equidistant")
    assert (gate.position, gate.time_offset) == ((1, 2, 3), -1.5)
    assert site.entries["roof"].lens.focal_length == pytest.approx(320)
    assert site.entries["gate"].launch["source"] == str(tmp_path / "gate.mp4")


def test_a_rectified_topic_takes_the_projection_matrix(tmp_path):
    projection = "projection_matrix: {data: [800, 0, 960, 0, 0, 800, 540, 0, 0, 0, 1, 0]}"
    (tmp_path / "lens.yaml").write_text(CALIBRATION + projection)
    (path := tmp_path / "site.yaml").write_text(
        "stations:\n"
        "  raw: {calibration: lens.yaml, image_topic: /camera/image_raw}\n"
        "  rectified: {calibration: lens.yaml, image_topic: /camera/image_rect}\n"
    )
    assert [entry.lens.focal_length for entry in read_site(path).entries.values()] == [900, 800]


@pytest.mark.parametrize("directory", [".", "elsewhere"])
def test_written_file_round_trips(tmp_path, directory):
    site, copy = read_example(tmp_path), tmp_path / directory / "copy.yaml"
    copy.parent.mkdir(exist_ok=True)
    copy.write_text(site.format_yaml(copy.parent))
    assert (read_site(copy).entries, read_site(copy).origin) == (site.entries, site.origin)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 1", "version: 2\nnovelty: 1", "reads version 1, not 2"),
        ("time_offset", "time_ofset", "gate: unknown key 'time_ofset'; did you mean 'time_offset'"),
        ("roof:", "roof-2:", "ROS namespace"),
        ("roof:", "gate:", "given twice"),
        ("[1, 2, 3]", "[1, 2]", "'position' must be 3 numbers"),
        ("[1, 2, 3]", "[1, .nan, 3]", "finite"),
        ("[0, 0, 0, 1]", "[0, 0, 90, 1]", "unit quaternion"),
        ("    position: [1, 2, 3]\n", "", "'position' is missing"),
        ("hfov: 90", "hfov: 90\n    calibration: lens.yaml", "only one of"),
        ("hfov: 90", "hfov: yes", "'hfov' must be one number"),
        ("hfov: 90", "hfov: 90,5", "'hfov' must be"),
        ("hfov: 90", "dist_coeffs: [0.1, 0, 0, 0]", "unknown key 'dist_coeffs'"),
        ("[640, 512]", "[1.920, 1.080]", "'size' must be two positive integers"),
        ("source: gate.mp4", "params: {mask: mask.png}", "'params' must be text"),
        ("sea_level", "msl", "unknown altitude_datum 'msl'"),
        ("altitude_datum: sea_level, ", "", "requires an 'altitude_datum'"),
        ("lens.yaml", "lost.yaml", "cannot read .*lost.yaml"),
        ("47.4", "4740", "degrees"),
    ],
)
def test_invalid_file_is_rejected(tmp_path, old, new, message):
    with pytest.raises(UavDetectError, match=message):
        read_example(tmp_path, SITE.replace(old, new))


def test_station_without_a_lens_is_read_but_not_fused(tmp_path):
    site = read_example(tmp_path, "stations: {shed: {source: 0, size: [320, 240]}}")
    entry = site.entries["shed"]
    assert (entry.lens, entry.size, entry.launch) == (None, (320, 240), {"source": "0"})
    with pytest.raises(UavDetectError, match="gives no station a lens, a position"):
        site.stations()
    site = read_example(tmp_path, SITE.replace("    calibration: lens.yaml\n", ""))
    with pytest.raises(UavDetectError, match="gate has a pose but no lens"):
        site.stations()


def test_error_omits_a_value_that_is_joined_to_its_key(tmp_path):
    with pytest.raises(UavDetectError, match="space must follow") as error:
        read_example(tmp_path, "stations: {gate: {source:S3cret}}")
    assert "S3cret" not in str(error.value)


def test_file_written_by_release_0_1_keeps_its_values():
    path = Path(__file__).parents[1] / "data" / "released" / "site.yaml"
    site = read_site(path)
    assert [station.name for station in site.stations()] == ["cam0", "cam1"]
    assert site.origin.altitude_datum is None
    assert yaml.safe_load(site.format_yaml(path.parent)) == yaml.safe_load(path.read_text())
