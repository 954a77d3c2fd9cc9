import os

import cv2
import numpy as np
import pytest

from testing.console import create_detection, create_site
from testing.processes import wait_until
from uav_detect.console.media.files import enforce_quota
from uav_detect.io.sources.video import VideoSource


def record_incident(console):
    """Return the incident once its clip is ready. The images are 0.1 s, then 0.3 s, apart."""
    console.has_images = True
    path = f"incidents/{console.raise_alarm()['id']}"
    console.advance_time(1)
    console.advance_time(0.9, step_s=0.3)
    console.end_incidents()
    wait_until(lambda: console.request_json(path)["clips"][0]["state"] == "ready")
    return console.request_json(path)


def test_an_incident_has_a_magnified_crop_and_a_seekable_clip(console):
    incident = record_incident(console)
    assert console.requests.recording_cameras == set()
    jpeg = console.send_request("GET", f"/api/media/{incident['id']}.crop.jpg").body
    crop = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert (crop[128] < 100).sum() == pytest.approx(256 / 2.5, abs=8)
    path = f"/api/media/{incident['clips'][0]['name']}.mp4"
    response = console.send_request("GET", path, headers={"Range": "bytes=4-7"})
    assert (response.status, response.body) == (206, b"ftyp")


def test_a_mark_maintains_the_training_directory(console):
    incident = record_incident(console)
    path, name = f"incidents/{incident['id']}", incident["clips"][0]["name"]
    for mark, label in (("bird", "bird"), ("false_alarm", "background")):
        assert console.request_json(path, "PATCH", {"mark": mark})["clips"][0]["is_for_training"]
        rows = (console.directory / "marks" / f"{name}.txt").read_text().split()
        assert rows == [f"{n},1,92.0,56.0,16.0,8.0,1,{label},1" for n in range(1, 14)]
    frames = list(VideoSource(console.directory / "marks" / f"{name}.mp4").read_frames())
    assert np.diff([frame.stamp for frame in frames[:13]]) == pytest.approx([0.1] * 9 + [0.3] * 3)
    is_background = np.abs(frames[0].image.astype(int) - (210, 170, 130)).max(axis=2) < 30
    assert not is_background[56:64, 92:108].any() and (~is_background).sum() < 18 * 10
    console.request_json(path, "PATCH", {"mark": ""})
    assert list((console.directory / "marks").iterdir()) == []


def test_an_interrupted_spool_becomes_a_clip_of_the_marked_incident(console):
    console.has_images = True
    path = f"incidents/{console.raise_alarm()['id']}"
    console.advance_time(1)
    console.request_json(path, "PATCH", {"mark": "drone"})
    console.service.close()
    (spool,) = console.directory.glob("media/*.spool")
    os.truncate(spool, spool.stat().st_size - 100)
    console.start_service()
    wait_until(lambda: console.request_json(path)["clips"][0]["is_for_training"])
    assert len(list(VideoSource(spool.with_suffix(".mp4")).read_frames())) == 9


def test_the_quota_deletes_the_oldest_of_its_own_unmarked_files(tmp_path):
    stems = [f"20240101-00000{n}-abcdef" for n in range(4)]
    for name in (
        "notes.txt",
        *(f"{stem}.{suffix}" for stem in stems for suffix in ("mp4", "json")),
    ):
        (tmp_path / name).write_bytes(bytes(100))
    enforce_quota(tmp_path, 450, {stems[0]})
    assert {path.stem for path in tmp_path.iterdir()} == {"notes", stems[0], *stems[2:]}


def test_images_are_requested_only_for_incidents_and_viewers(start_console):
    console = start_console(create_site(6, has_poses=False))
    console.has_images = True
    assert console.send_request("GET", "/api/cameras/cam1/preview.jpg").status == 204
    console.advance_time(0.2)
    assert console.requests[:2] == ({"cam1"}, set())
    assert console.send_request("GET", "/api/cameras/cam1/preview.jpg").body[:2] == b"\xff\xd8"
    console.advance_time(4)
    assert console.requests[:2] == (set(), set())
    for name in console.site.entries:
        console.raise_alarm(name, create_detection())
    assert console.requests.recording_cameras == {"cam0", "cam1", "cam2"}
