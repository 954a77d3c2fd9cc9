"""Files that release 0.1.0 wrote. Its station file and models are tested beside their readers."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from uav_detect import Box, Detection
from uav_detect.geometry.camera_model import CameraModel
from uav_detect.io.datasets.annotation_formats import read_labels
from uav_detect.io.detection_log import read_observations
from uav_detect.io.sources.rosbag_storage import read_records
from uav_detect.io.writers.detection_files import is_unedited_result
from uav_detect.io.writers.event_store import EventStore
from uav_detect.io.writers.rosbag import ResultBag


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(Path(__file__).parent / "data" / "released", tmp_path / "released")


def test_result_rows_can_be_evaluated_fused_and_replaced(directory):
    labels = read_labels(directory / "ground.txt")
    assert list(labels) == [4, 5, 6]
    assert labels[4][0].box == Box(1073, 144, 26, 8)
    lens = CameraModel.from_field_of_view(1280, 720, 1.0)
    observations = read_observations(directory, "ground", lens)
    assert observations.stamps.tolist() == [0.2, 0.266667, 0.333333]
    assert observations.pixels[0].tolist() == [1086, 148]
    assert is_unedited_result(directory / "ground")


def test_a_result_bag_can_be_read_and_replaced(directory):
    path = directory / "ground_results"
    assert len(list(read_records(path / "ground_results.db3", ()))) == 1
    ResultBag(path, {}).close()
    assert not list(read_records(path / "ground_results.db3", ()))


def test_an_event_log_is_continued_and_its_files_count_towards_the_quota(directory):
    log_path = directory / "events.csv"
    released_text = log_path.read_text()
    snapshot, clip = released_text.splitlines()[1].split(",")[-2:]
    (directory / snapshot).write_bytes(bytes(6000))
    (directory / f".partial_{clip}").touch()  # that release's temporary file
    with closing(EventStore(directory, quota_bytes=10_000)) as store:
        stem = store.append_event(1_700_001_000, Detection(7, Box(1, 2, 3, 4), 0.5), None)
        with store.create_file(f"{stem}.jpg") as path:
            path.write_bytes(bytes(6000))
    new_row = f"2023-11-14T22:30:00.000+00:00,7,unknown,0.50,1.00,2.00,3.00,4.00,{stem}.jpg"
    assert log_path.read_text() == f"{released_text}{new_row},{stem}.mp4\n"
    assert [path.name for path in directory.glob("*_track*")] == [f"{stem}.jpg"]
