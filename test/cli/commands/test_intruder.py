import json
import shutil

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from rosbags.highlevel import AnyReader

from testing.encounter_scene import Aircraft, render_frames
from uav_detect.cli.commands.intruder import run_command


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("flight") / "nose"
    path.mkdir()
    for number, (image, _, _) in enumerate(render_frames([Aircraft(24, 5.0)], np.arange(25) / 10)):
        cv2.imwrite(str(path / f"{number:03}.png"), image)
    return path


def detect_rows(image_directory, output, *options):
    result = CliRunner().invoke(
        run_command, [str(image_directory), "-o", str(output), "--fps", "10", *options]
    )
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in (output / "nose.jsonl").read_text().splitlines()]


def test_rows_hold_the_geometry_and_the_video_shows_the_threat(image_directory, tmp_path):
    rows = detect_rows(image_directory, tmp_path, "--hfov", "60", "--video", "--bag")
    assert (rows[0]["time_to_collision"], rows[0]["threat"]) == (None, False)
    assert rows[-1]["threat"] is True
    assert rows[-1]["time_to_collision"] == pytest.approx(2.6, rel=0.2)
    assert rows[-1]["elevation"] == pytest.approx(0.125, abs=0.05)
    video = cv2.VideoCapture(str(tmp_path / "nose_annotated.mp4"))
    blue, _, red = [video.read()[1] for _ in range(25)][-1][302, 320]
    assert red > 180 > 100 > blue  # the arrow


def test_stills_without_a_lens_have_null_geometry(image_directory, tmp_path):
    last = detect_rows(image_directory, tmp_path, "--stills")[-1]
    assert last["azimuth"] is last["elevation"] is last["time_to_collision"] is None
    assert last["threat"] is False


def test_a_covered_lens_is_reported_and_its_threat_is_counted_down(
    image_directory, tmp_path, caplog
):
    directory, rng = shutil.copytree(image_directory, tmp_path / "nose"), np.random.default_rng(0)
    for number in range(25, 85):
        cv2.imwrite(
            str(directory / f"{number:03}.pgm"), rng.integers(100, 120, (360, 640), np.uint8)
        )
    detect_rows(directory, tmp_path / "out", "--bag")
    with AnyReader([tmp_path / "out" / "nose_results"]) as reader:
        connections = [item for item in reader.connections if "collision" in item.topic]
        times = [
            reader.deserialize(data, connection.msgtype).data
            for connection, _, data in reader.messages(connections)
        ]
    assert times[35] == pytest.approx(times[24] - 1.1, abs=0.3)
    assert not np.isinf(times[24:]).any() and np.isnan(times[-1])
    assert "the image was blank" in caplog.text
