import json
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from rosbags.highlevel import AnyReader

from testing import footage, rtsp
from testing.processes import Process, wait_until
from uav_detect import GroundDetector
from uav_detect.cli.main import main
from uav_detect.io.sources.factory import open_source
from uav_detect.io.writers.detection_files import lock_results

PROGRAM = [sys.executable, "-m", "uav_detect.cli.main"]


def run_ground(*arguments):
    result = CliRunner().invoke(main, ["ground", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, result.output


def read_json_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def clip(tmp_path):
    return footage.write_image_directory(tmp_path / "clip", footage.render_sky_images())


def test_rows_video_and_bag_hold_what_the_detector_finds(clip, tmp_path):
    out = tmp_path / "out"
    for _ in range(2):  # a second run replaces the first
        assert run_ground(clip, "--output", out, "--video", "--bag", "--fps", 25)[0] == 0
    detector = GroundDetector()
    expected = [
        [number + 1, detection.id, *detection.box, detection.score, -1, -1, -1]
        for number, image in enumerate(footage.render_sky_images())
        for detection in detector.detect(image, number / 25)
    ]
    assert len(expected) > 20
    rows = np.loadtxt(out / "clip.txt", delimiter=",")
    assert rows == pytest.approx(np.array(expected), abs=0.01)
    last = read_json_rows(out / "clip.jsonl")[-1]
    assert list(last) == ["frame", "time", "id", "box", "score", "label"]
    assert (last["frame"], last["time"], last["box"]) == (45, 44 / 25, list(rows[-1, 2:6]))

    images = [frame.image for frame in open_source(str(out / "clip_annotated.mp4")).read_frames()]
    assert len(images) == 45
    assert np.ptp(images[-1], axis=2).max() > 80  # colour, on a grey scene

    assert "version: 8" in (out / "clip_results" / "metadata.yaml").read_text()
    with AnyReader([out / "clip_results"]) as bag:
        topic = bag.topics["/detections"]
        assert topic.connections[0].digest.startswith("RIHS01_214274120007f4a683866481336b7031")
        arrays = [bag.deserialize(raw, c.msgtype) for c, _, raw in bag.messages(topic.connections)]
    assert len(arrays) == 45
    box = arrays[-1].detections[-1].bbox
    assert box.center.position.x - box.size_x / 2 == pytest.approx(last["box"][0], abs=0.01)


def test_a_mask_hides_the_drone_and_the_files_still_exist(clip, tmp_path):
    layer = np.zeros((90, 120, 4), np.uint8)
    layer[:60, :, 3] = 255  # black paint on a clear layer
    for mask in (layer, 255 - layer[:, :, 3]):
        cv2.imwrite(str(tmp_path / "mask.png"), mask)
        assert run_ground(clip, "-o", tmp_path / "out", "--mask", tmp_path / "mask.png")[0] == 0
        assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["", ""]


def test_evidence_of_each_track(clip, tmp_path):
    (params := tmp_path / "site.yaml").write_text("evidence_for: tracks")
    assert (
        run_ground(clip, "-o", tmp_path / "out", "--params", params, "--evidence", tmp_path / "e")[
            0
        ]
        == 0
    )
    tracks = {row["id"] for row in read_json_rows(tmp_path / "out" / "clip.jsonl")}
    assert len(list(tmp_path.glob("e/clip/*.jpg"))) == len(tracks) > 0
    assert len(list(tmp_path.glob("e/clip/*.mp4"))) == 1


def test_a_looping_bag_resets_the_detector_with_no_false_positive(tmp_path):
    messages = [footage.encode_image(image, "mono8") for image in footage.render_sky_images()]
    stamps = [footage.START + index * footage.PERIOD for index in range(45)]
    bag = footage.write_bag(tmp_path / "loop", {"/image": messages * 2}, stamps * 2)
    assert run_ground(bag, "-o", tmp_path / "out")[0] == 0
    rows = read_json_rows(tmp_path / "out" / "loop.jsonl")
    first, second = (
        [(r["time"], r["box"]) for r in rows if (r["frame"] > 45) == n] for n in (0, 1)
    )
    assert first == second != []


def test_a_change_of_size_is_handled(tmp_path):
    directory = footage.write_image_directory(
        tmp_path / "a", footage.render_sky_images()[:5] + footage.render_sky_images(35, 241, 181)
    )
    assert run_ground(directory, "-o", tmp_path / "out", "--video")[0] == 0
    assert read_json_rows(tmp_path / "out" / "a.jsonl")[-1]["frame"] == 40


def test_equal_stems_and_a_bad_source_do_not_affect_other_sources(clip, tmp_path):
    second_clip = footage.write_image_directory(
        tmp_path / "east" / "clip", footage.render_sky_images()[:35]
    )
    out = tmp_path / "out"
    command = [*PROGRAM, "ground", clip, tmp_path / "gone.mp4", second_clip, "-o", out]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "gone.mp4 does not exist" in done.stderr
    assert "Traceback" not in done.stderr
    assert {path.stem for path in out.iterdir()} == {"clip", "clip_2"}
    assert [read_json_rows(out / name)[-1]["frame"] for name in ("clip.jsonl", "clip_2.jsonl")] == [
        45,
        35,
    ]


def test_no_user_file_is_overwritten(clip, tmp_path):
    user_paths = [
        tmp_path / name for name in ("clip.txt", "out/clip.txt", "bags/clip_results/notes")
    ]
    for path in user_paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("threshold: 7")
    assert run_ground(clip, "-o", tmp_path)[0] == 1  # the clip's labels
    assert run_ground(clip, "-o", tmp_path / "out", "--params", user_paths[1])[0] == 1
    assert run_ground(clip, "-o", tmp_path / "bags", "--bag")[0] == 1
    assert [path.read_text() for path in user_paths] == ["threshold: 7"] * 3


def test_rows_beside_a_clip_are_replaced_until_they_are_corrected(clip, tmp_path):
    assert run_ground(clip, "-o", tmp_path)[0] == run_ground(clip, "-o", tmp_path)[0] == 0
    rows = tmp_path / "clip.txt"
    rows.write_text(corrected := rows.read_text() + "45,9,1,1,5,5,1,bird\n")
    assert run_ground(clip, "-o", tmp_path)[0] == 1
    assert rows.read_text() == corrected


def test_a_bad_parameter_is_one_line(clip, tmp_path):
    (params := tmp_path / "site.yaml").write_text("treshold: 7")
    status, output = run_ground(clip, "-o", tmp_path / "out", "--params", params)
    assert (status, output.count("\n")) == (1, 1)
    assert "did you mean 'threshold'" in output
    assert not (tmp_path / "out").exists()


def test_ctrl_c_on_a_stream_leaves_whole_files_and_no_password(rtsp_camera, tmp_path):
    rtsp_camera.start_stream()
    out = tmp_path / "out"
    with Process([*PROGRAM, "ground", rtsp_camera.url, "-o", out, "--video"]) as process:
        wait_until(lambda: (out / "sky.txt").exists() and (out / "sky.txt").stat().st_size, 120)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130
    assert len(read_json_rows(out / "sky.jsonl")) == len(
        np.loadtxt(out / "sky.txt", delimiter=",", ndmin=2)
    )
    assert list(open_source(str(out / "sky_annotated.mp4")).read_frames())
    assert "Traceback" not in process.output
    assert rtsp.PASSWORD[:4] not in process.output


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True, text=True
    )
    assert "ground" in done.stdout
    assert "numpy" not in done.stderr


def test_a_second_run_into_the_same_files_is_refused(clip, tmp_path):
    assert run_ground(clip, "-o", tmp_path / "out")[0] == 0
    expected = read_json_rows(tmp_path / "out" / "clip.jsonl")
    with lock_results(tmp_path / "out" / "clip"):
        status, output = run_ground(clip, "-o", tmp_path / "out")
    assert status == 1 and "another run is writing" in output
    assert read_json_rows(tmp_path / "out" / "clip.jsonl") == expected != []


def test_a_file_with_only_a_camera_section_is_accepted(clip, tmp_path):
    (params := tmp_path / "a.yaml").write_text("/**/camera_node: {ros__parameters: {fps: 10.0}}")
    assert run_ground(clip, "-o", tmp_path / "out", "--params", params)[0] == 0
    assert read_json_rows(tmp_path / "out" / "clip.jsonl")[-1]["time"] == 4.4


def test_the_annotated_video_shades_the_excluded_area(clip, tmp_path):
    (params := tmp_path / "a.yaml").write_text("exclude: 0,120 239,120 239,179 0,179")
    assert run_ground(clip, "-o", tmp_path / "out", "--params", params, "--video")[0] == 0
    image = footage.read_frames(tmp_path / "out" / "clip_annotated.mp4")[0].image[:, :, 1]
    gain = image / footage.render_sky_images()[0]
    assert (np.median(gain[30:110]), np.median(gain[130:])) == pytest.approx((1, 0.6), abs=0.05)
    assert gain[:12, :60].min() < 0.4  # the banner


def test_a_usage_error_holds_no_password(clip):
    status, output = run_ground(clip, "-o", "out", "--mask", "rtsp://admin:hunter2@127.0.0.1/a")
    assert status == 2 and "admin:***@" in output
