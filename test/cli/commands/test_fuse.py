"""The `fuse` and `calibrate` commands."""

import json
import math

import numpy as np
import pytest
from click.testing import CliRunner

from testing.sites.scenes import Scene
from uav_detect.cli.main import main
from uav_detect.geometry.geodesy import Origin
from uav_detect.io.site_file import read_site


def run_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def convert_to_jsonl(csv_path):
    rows = np.loadtxt(csv_path, delimiter=",", skiprows=1).tolist()
    objects = ({"time": t, "box": [x - 4, y - 3, 8, 6], "label": "drone"} for t, x, y in rows)
    csv_path.with_suffix(".jsonl").write_text("".join(json.dumps(row) + "\n" for row in objects))
    csv_path.unlink()


def test_output_equals_the_library_for_csv_and_jsonl(tmp_path):
    scene = Scene.from_simulation(3, 2, 5).shift_clocks()
    stations, output, details = (
        scene.write_files(tmp_path),
        tmp_path / "out.csv",
        tmp_path / "out.jsonl",
    )
    convert_to_jsonl(tmp_path / "cam1.csv")
    result = run_cli("fuse", stations, "--output", output, "--details", details)
    assert result.exit_code == 0
    assert "cam" not in result.output
    assert output.read_text().startswith("time,id,east,north,up\n")
    expected = [(p.time, t.id, *t.position) for p in scene.run_fusion() for t in p.targets]
    assert np.loadtxt(output, delimiter=",", skiprows=1) == pytest.approx(
        np.array(expected), abs=0.005
    )
    objects = [json.loads(line) for line in details.read_text().splitlines()]
    assert (objects[-1]["label"], np.shape(objects[-1]["covariance"])) == ("drone", (3, 3))
    assert len(objects[0]["direction"]) == 3


def test_only_faulty_and_missing_stations_are_reported(tmp_path, caplog):
    stations = Scene.from_simulation(5, 1, 15).rotate_station("cam1", 3).write_files(tmp_path)
    (tmp_path / "cam3.csv").unlink()
    result = run_cli("fuse", stations, "-o", tmp_path / "out.csv")
    messages = result.output + caplog.text
    assert result.exit_code == 0
    assert [index for index in range(5) if f"cam{index}" in messages] == [1, 3]
    assert "rotated by 3." in messages or "rotated by 2.9" in messages


def test_truncated_recording_is_read_up_to_its_last_line(tmp_path, caplog):
    stations = Scene.from_simulation(2, 1, 4).write_files(tmp_path)
    convert_to_jsonl(tmp_path / "cam0.csv")
    with (tmp_path / "cam0.jsonl").open("a") as file:
        file.write('{"time": 4.0, "bo')
    assert "1 tracks" in run_cli("fuse", stations, "-o", tmp_path / "out.csv").output
    assert "truncated" in caplog.text


@pytest.mark.parametrize("name", ["stations.yaml", "cam0.csv"])
def test_input_is_never_overwritten(tmp_path, name):
    stations = Scene.from_simulation(2, 1, 1).write_files(tmp_path)
    before = (tmp_path / name).read_bytes()
    assert "would overwrite an input" in run_cli("fuse", stations, "-o", tmp_path / name).output
    assert (tmp_path / name).read_bytes() == before


def test_calibrate_and_fuse_with_a_geodetic_log(tmp_path):
    scene, world = Scene.from_simulation(3, 1, 80).shift_clocks(), Origin(47.4, 8.5, 450)
    lenses, site, gps = (
        scene.write_files(tmp_path, has_poses=False),
        tmp_path / "site.yaml",
        tmp_path / "gps.csv",
    )
    (tmp_path / "cam2.csv").write_text("time,x,y\n")
    log = np.column_stack([scene.times, world.convert_to_geodetic(scene.true_positions[:, 0])])
    np.savetxt(gps, log, "%.9f", ",", header="time,latitude,longitude,altitude", comments="")
    assert (
        "`uav-detect calibrate` finds them"
        in run_cli("fuse", lenses, "-o", tmp_path / "t.csv").output
    )

    result = run_cli("calibrate", lenses, "--gps", gps, "--output", site)
    assert result.exit_code == 0
    assert "median px" in result.output
    assert "cam2 gets no pose" in result.output
    site_file = read_site(site)
    assert site_file.offsets_from_videos
    assert "assuming 'sea_level'" in result.output
    assert site_file.origin.altitude_datum == "sea_level"
    for station in site_file.stations():
        position = world.convert_to_enu(site_file.origin.convert_to_geodetic(station.position))[0]
        assert math.dist(position, scene.stations[station.name].position) < 0.5

    assert run_cli("fuse", site, "-o", tmp_path / "t.csv").exit_code == 0
    rows = np.genfromtxt(tmp_path / "t.csv", delimiter=",", names=True)
    positions = world.convert_to_enu(
        np.column_stack([rows["latitude"], rows["longitude"], rows["altitude"]])
    )
    assert (
        np.linalg.norm(
            positions - scene.create_reference_trajectory().interpolate_positions(rows["time"]),
            axis=1,
        ).mean()
        < 0.3
    )


def test_live_stamps_keep_their_clock_when_the_log_counts_from_boot(tmp_path):
    scene = Scene.from_simulation(2, 1, 80)
    for name, recording in scene.recordings.items():
        recording.stamps[:] += 1.8e9 + 0.3 * (name == "cam1")
    lenses, gps, site = scene.write_files(tmp_path), tmp_path / "gps.csv", tmp_path / "site.yaml"
    log = np.column_stack([scene.times, scene.true_positions[:, 0]])
    np.savetxt(gps, log, "%.4f", ",", header="time,east,north,up")
    assert "the log's clock is" in run_cli("calibrate", lenses, "--gps", gps, "-o", site).output
    offsets = [station.time_offset for station in read_site(site).stations()]
    assert offsets == pytest.approx([0, -0.3], abs=0.03)


@pytest.mark.parametrize("log", ["plain.csv", "dji_feet.csv", "px4_ulog2csv.csv"])
def test_exported_logs_give_the_same_pose(shared_data, tmp_path, log):
    directory, site = shared_data.parent / "cases" / "gps", tmp_path / "site.yaml"
    run_cli("calibrate", directory / "lenses.yaml", "--gps", directory / log, "-o", site)
    assert read_site(site).stations()[0].position == pytest.approx((61.2, -50.4, -14.7), abs=0.1)


def test_invalid_detections_leave_the_previous_output(tmp_path):
    stations, output = Scene.from_simulation(2, 1, 2).write_files(tmp_path), tmp_path / "out.csv"
    output.write_text("previous")
    (tmp_path / "cam1.csv").write_text("time,x,y\n1,2,three\n")
    assert "line 2, y: 'three' is not a number" in run_cli("fuse", stations, "-o", output).output
    assert output.read_text() == "previous"
