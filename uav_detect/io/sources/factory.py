"""Parsing a source string, and opening the source."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import cv2

from uav_detect.errors import UavDetectError, convert_os_errors
from uav_detect.io.camera_calibration import read_calibration
from uav_detect.io.frame import Source
from uav_detect.io.sources.credentials import expand_variables, get_display_name
from uav_detect.io.sources.device import read_device, read_pipeline
from uav_detect.io.sources.image_directory import IMAGE_SUFFIXES, ImageDirectorySource, list_files
from uav_detect.io.sources.live import LiveSource
from uav_detect.io.sources.parameters import CameraParameters
from uav_detect.io.sources.stream import read_stream
from uav_detect.io.sources.video import VideoSource

_BAG_SUFFIXES = {".bag", ".active", ".db3", ".mcap", ".zstd"}


@dataclass(frozen=True)
class SourceSpec:
    """A parsed source string. Nothing is opened."""

    kind: str
    """'file', 'device', 'stream' or 'pipeline'."""
    location: str
    name: str
    """For display: it holds no secret."""

    @classmethod
    def from_text(cls, text: str) -> "SourceSpec":
        if not text.strip():
            raise UavDetectError("no source: name a video, image directory, bag, stream or device")
        location, name = expand_variables(text), get_display_name(text)
        if location.startswith("file://"):
            location = unquote(location.removeprefix("file://"))
        if re.match(r"[a-zA-Z][\w+]*://", location):
            return cls("stream", location, name)
        if re.match(r"/dev/(video|v4l/)", location):
            return cls("device", location, name)
        try:
            path = Path(location).expanduser()
            if path.exists():
                return cls("device" if path.is_char_device() else "file", str(path), name)
        except (OSError, RuntimeError):
            pass  # too long for a path, or an unknown user's home directory
        if re.fullmatch(r"\d\d?", location):
            return cls("device", f"/dev/video{int(location)}", f"/dev/video{int(location)}")
        if re.match(r"\w+src\b.*!|.* ! ", location):
            return cls("pipeline", location, name)
        return cls("device" if location.startswith("/dev/") else "file", location, name)

    @property
    def stem(self) -> str:
        """The base name of the source's result files."""
        if self.kind == "file":
            path = Path(self.location).absolute()
            if path.name in ("metadata.yaml", ".."):
                path = path.parent if path.name != ".." else path.resolve()
            file_name = path.name.removesuffix(".zstd").removesuffix(".active")
            return path.name if path.is_dir() else Path(file_name).stem
        if self.kind == "stream":  # the last path segment, or the host
            url_path = re.split(r"[?&#]", self.name.split("://")[-1].rpartition("@")[2])[0]
            return re.sub(r"[^\w.-]+", "_", url_path.rstrip("/*").rpartition("/")[2]) or "stream"
        return Path(self.location).name if self.kind == "device" else "pipeline"


def open_source(text: str, camera: CameraParameters | None = None) -> Source:
    """Open a video, image directory, bag, stream URL, device or GStreamer pipeline."""
    spec, camera = SourceSpec.from_text(text), camera or CameraParameters()
    # OpenCV's log holds whole pipelines, with their passwords. OpenCV 5 has moved the function.
    (cv2 if hasattr(cv2, "setLogLevel") else cv2.utils.logging).setLogLevel(0)
    if spec.kind == "file":
        with convert_os_errors(f"cannot read {spec.name}"):
            return _open_file(Path(spec.location), spec.name, camera)
    if spec.kind == "pipeline" and not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
        raise UavDetectError(
            "this OpenCV has no GStreamer, which pip's builds leave out; "
            "use the system's: sudo apt install python3-opencv"
        )
    if spec.kind == "device" and camera.camera_info_url and not (camera.width or camera.height):
        camera_model = read_calibration(camera.camera_info_url)[0]
        camera = replace(camera, width=camera_model.width, height=camera_model.height)
    connectors = {
        "stream": partial(read_stream, spec.location),
        "pipeline": partial(read_pipeline, spec.location),
        "device": partial(read_device, Path(spec.location), camera),
    }
    return LiveSource(spec.name, connectors[spec.kind], camera.fps)


def _open_file(path: Path, name: str, camera: CameraParameters) -> Source:
    if not path.exists():
        raise UavDetectError(f"the source {name} does not exist")
    if path.name == "metadata.yaml":
        path = path.parent
    if path.is_dir():
        bag_files = list_files(path, _BAG_SUFFIXES)
    else:
        bag_files = [path] if path.suffix.lower() in _BAG_SUFFIXES else []
    if bag_files:
        from uav_detect.io.sources.rosbag import RosbagSource  # slow to import

        return RosbagSource(path, bag_files, camera.topic, camera.imu_topic)
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        return ImageDirectorySource(path, camera.fps)
    return VideoSource(path, camera.fps)
