import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

from uav_detect.errors import UavDetectError
from uav_detect.geometry.camera_model import CameraModel
from uav_detect.io import detection_log
from uav_detect.io.detection_log import read_observations, stream_observations

LENS = CameraModel.from_field_of_view(640, 480, 1.0)


@pytest.mark.parametrize("is_sorted", [True, False])
def test_chunks_hold_whole_frames_in_time_order(tmp_path, monkeypatch, is_sorted):
    monkeypatch.setattr(detection_log, "_CHUNK_ROW_COUNT", 4)
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(0, 30, 200), rng.integers(0, 480, (200, 2))])
    expected = rows[np.argsort(rows[:, 0], kind="stable")]
    path = tmp_path / "gate.csv"
    np.savetxt(path, expected if is_sorted else rows, "%d", ",", header="time,x,y")
    chunks = [chunk for chunk in stream_observations(tmp_path, "gate", LENS) if len(chunk.stamps)]
    assert all(first.stamps[-1] < second.stamps[0] for first, second in pairwise(chunks))
    stamps, pixels, _ = read_observations(tmp_path, "gate", LENS)
    assert np.array_equal(np.column_stack([stamps, pixels]), expected)


@pytest.mark.parametrize(
    ("name", "header", "template"),
    [
        ("gate.csv", "time,x,y\n", "{}.5,20,30\n"),
        ("gate.jsonl", "", '{{"time":{},"box":[1,2,3,4]}}\n'),
    ],
)
def test_memory_is_independent_of_file_size(tmp_path, monkeypatch, name, header, template):
    monkeypatch.setattr(detection_log, "_CHUNK_ROW_COUNT", 100)
    (tmp_path / name).write_text(header + "".join(map(template.format, range(20_000))))
    tracemalloc.start()
    row_count = sum(len(chunk.stamps) for chunk in stream_observations(tmp_path, "gate", LENS))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert row_count == 20_000
    assert peak_bytes < (tmp_path / name).stat().st_size


def test_one_detection_outside_the_image_is_reported(tmp_path, caplog):
    (tmp_path / "gate.csv").write_text("time,x,y\n" + "1,642,20\n" * 100 + "1.5,,\n2,20,500\n")
    assert len(read_observations(tmp_path, "gate", LENS).stamps) == 101
    assert "1 detections lie outside its 640x480 image" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("gate.csv", "time,x,y\n1,2,3\n2,nan,3", "line 3: time, x or y is missing"),
        ("gate.csv", "time,x,y\n1,2", "line 2: time, x or y is missing"),
        ("gate.csv", "time,x,y\n1777888800000,2,3", "time must be in seconds"),
        ("gate.jsonl", '{"time": 1, "box": [1, 2]}\n', "line 1: expected an object"),
    ],
)
def test_invalid_row_is_rejected(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UavDetectError, match=message):
        read_observations(tmp_path, "gate", LENS)
