"""An IP camera on loopback: mediamtx, fed a clip by ffmpeg."""

import json
import os
import shutil
import signal

from testing.processes import Process, find_free_port, wait_until

MEDIAMTX = os.getenv("MEDIAMTX") or shutil.which("mediamtx")
SKIP_REASON = (
    "" if MEDIAMTX and shutil.which("ffmpeg") else "needs ffmpeg, and mediamtx from conda-forge"
)
USER, PASSWORD = "guard", "s3cr#t@Word"


class RtspCamera:
    """It is off until `start_stream`. `clip` must be H.264, and is played in a loop."""

    def __init__(self, clip, directory):
        self._address = f"127.0.0.1:{find_free_port()}"
        self.url = f"rtsp://{USER}:{PASSWORD}@{self._address}/sky"
        self._clip, self._config, self._processes = clip, directory / "mediamtx.yml", []
        users = [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": USER, "pass": PASSWORD, "permissions": [{"action": "read"}]},
        ]
        settings = {"rtspAddress": self._address, "rtspTransports": ["tcp"]}
        settings |= dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False)
        settings |= {"authInternalUsers": users, "paths": {"sky": {}}, "readTimeout": "60s"}
        self._config.write_text(json.dumps(settings))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop_stream()

    def start_stream(self):
        """Return when the stream can be read."""
        server = Process([MEDIAMTX, self._config], cwd=self._config.parent)
        self._processes = [server]
        wait_until(lambda: "[RTSP]" in server.output, description="mediamtx")
        command = [
            "ffmpeg",
            "-v",
            "error",
            "-re",
            "-stream_loop",
            "-1",
            "-i",
            self._clip,
            "-c",
            "copy",
        ]
        command += ["-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://{self._address}/sky"]
        self._processes.append(Process(command))
        wait_until(lambda: "is publishing" in server.output, description="ffmpeg")

    def stop_stream(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def suspend_processes(self):
        """Connections stay open, and no data is sent."""
        for process in self._processes:
            process.send_signal(signal.SIGSTOP)

    def resume_processes(self):
        for process in self._processes:
            process.send_signal(signal.SIGCONT)
