import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from testing import footage, rtsp
from testing.processes import wait_until
from uav_detect import UavDetectError
from uav_detect.io.sources.factory import open_source
from uav_detect.io.sources.stream import read_stream


@contextmanager
def collect_frames(source):
    frames = []
    thread = threading.Thread(target=lambda: frames.extend(source.read_frames()))
    thread.start()
    try:
        yield frames
    finally:
        source.stop_reading()
        thread.join()


def test_a_stream_that_is_absent_hangs_or_vanishes_comes_back(rtsp_camera, capfd, caplog):
    camera, source = rtsp_camera, open_source(rtsp_camera.url)
    with collect_frames(source) as frames:
        wait_until(lambda: "cannot connect" in source.error)
        camera.start_stream()
        wait_until(lambda: frames)
        for fail, restore in [
            (camera.suspend_processes, camera.resume_processes),
            (camera.stop_stream, camera.start_stream),
        ]:
            fail()
            wait_until(lambda: source.error)
            frames.clear()
            restore()
            wait_until(lambda: len(frames) > 5)
            assert not source.error
    assert source.outage_count >= 2
    assert frames[0].image.shape == (180, 240, 3)
    assert "retrying" in caplog.text
    assert rtsp.PASSWORD[:4] not in caplog.text + "".join(capfd.readouterr())


def test_a_slow_reader_gets_the_newest_frame(rtsp_camera):
    rtsp_camera.start_stream()
    source = open_source(rtsp_camera.url)
    frames = source.read_frames()
    first, dropped = next(frames), source.dropped_count
    wait_until(lambda: source.dropped_count >= dropped + 10)
    assert next(frames).number > first.number + 10
    frames.close()


@pytest.mark.usefixtures("ffmpeg")
def test_mjpeg_over_http_is_live_and_a_video_file_is_not(tmp_path):
    footage.write_h264(tmp_path / "clip.mp4", footage.render_sky_images(), "-movflags", "faststart")
    jpegs = (
        footage.compress_image(image, "jpeg").data.tobytes()
        for image in footage.render_sky_images()
    )
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
    (tmp_path / "live").write_bytes(b"".join(part % (len(jpeg), jpeg) for jpeg in jpegs))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        live, recording = (
            f"http://127.0.0.1:{server.server_port}/{n}" for n in ("live", "clip.mp4")
        )
        assert next(read_stream(live))[0].width == 240
        with pytest.raises(UavDetectError, match="a recording"):
            next(read_stream(recording))
        server.shutdown()


def test_an_absent_device_is_retried_and_named(tmp_path):
    source = open_source("/dev/video63")
    source.first_frame_timeout_s, started = 1.0, time.monotonic()
    with pytest.raises(UavDetectError, match="/dev/video63: there is no such device"):
        next(source.read_frames())
    assert time.monotonic() - started > 1


def test_a_mute_rtsp_port_ends_in_an_error():
    script = """
import sys
from uav_detect.cli import detection_job, main
detection_job._FIRST_FRAME_TIMEOUT_S = 1.0
main.main(["ground", sys.argv[1], "-o", "unused"])
"""
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"rtsp://127.0.0.1:{server.getsockname()[1]}/live"
        result = subprocess.run([sys.executable, "-c", script, url], capture_output=True, text=True)
    assert result.returncode == 1
    assert f"Error: no frames from {url}" in result.stderr


def test_the_users_capture_options_reach_ffmpeg(monkeypatch):
    monkeypatch.setenv("OPENCV_FFMPEG_CAPTURE_OPTIONS", "user_agent;site-camera|timeout;200000")
    with socket.create_server(("127.0.0.1", 0)) as server:
        with pytest.raises(UavDetectError, match="cannot connect"):
            next(read_stream(f"rtsp://127.0.0.1:{server.getsockname()[1]}/live"))
        with server.accept()[0] as connection:
            assert b"User-Agent: site-camera" in connection.recv(4096)


def test_a_timed_out_stream_yields_no_stale_frame(rtsp_camera):
    rtsp_camera.start_stream()
    connection = read_stream(rtsp_camera.url)
    next(connection)
    rtsp_camera.suspend_processes()
    arrival_times = [time.monotonic()] + [time.monotonic() for _ in connection]
    assert max(np.diff(arrival_times), default=0) < 2.5  # the socket timeout
