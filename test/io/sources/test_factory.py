import cv2
import pytest

from testing.footage import read_frames_until_error
from uav_detect.io.sources.factory import SourceSpec, open_source


@pytest.mark.parametrize("content", [b"", b"1,1,302,77,4,2,1,drone,1\n" * 400, bytes(range(256))])
@pytest.mark.parametrize("ending", ["mp4", "txt", "png", "mcap", "db3", "bag"])
def test_what_cannot_be_decoded_is_named(tmp_path, ending, content):
    (tmp_path / f"clip.{ending}").write_bytes(content)
    assert read_frames_until_error(f"clip.{ending}", tmp_path / f"clip.{ending}") == []


def test_what_is_missing_is_named(tmp_path):
    read_frames_until_error("clip.mp4 does not exist", tmp_path / "clip.mp4")
    read_frames_until_error("holds no images", tmp_path)
    read_frames_until_error("no source", "")
    read_frames_until_error("NOT_SET.* is not set", "${NOT_SET}/clip.mp4")


@pytest.mark.parametrize(
    ("text", "kind", "stem"),
    [
        ("0", "device", "video0"),
        ("/dev/v4l/by-id/usb-FLIR", "device", "usb-FLIR"),
        ("rtsp://me:p@ss/w@127.0.0.1:554/live/north?token=abc", "stream", "north"),
        ("rtsp://me:secret@127.0.0.1", "stream", "127.0.0.1"),
        ("v4l2src device=/dev/video1 ! videoconvert ! appsink", "pipeline", "pipeline"),
        ("file:///clips/a%20b.mp4", "file", "a b"),
        ("clips/look! a drone.v2.mp4", "file", "look! a drone.v2"),
        ("run/run_0.db3.zstd", "file", "run_0"),
        ("run/metadata.yaml", "file", "run"),
    ],
)
def test_kinds_and_stems(text, kind, stem):
    assert (SourceSpec.from_text(text).kind, SourceSpec.from_text(text).stem) == (kind, stem)


def test_a_gstreamer_pipeline_runs_or_says_what_to_install():
    pipeline = "videotestsrc is-live=true ! video/x-raw,width=64,height=48"
    if cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
        assert next(open_source(pipeline).read_frames()).image.shape[:2] == (48, 64)
    else:
        read_frames_until_error("apt install python3-opencv", pipeline)
