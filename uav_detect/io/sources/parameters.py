"""How a source is opened and played."""

from dataclasses import dataclass

from uav_detect.errors import UavDetectError
from uav_detect.parameters import Parameters, declare_parameter


@dataclass(frozen=True)
class CameraParameters(Parameters):
    source: str = declare_parameter(
        "",
        "A video, image directory, bag, stream URL, device or GStreamer pipeline; expands ${VAR}",
    )
    fps: float = declare_parameter(
        0.0,
        "Rate to play at or to request from a device; 0 is its own, or 30",
        unit="Hz",
        limits=(0, 1000),
    )
    camera_info_url: str = declare_parameter(
        "", "Calibration file: a path, file:// or package:// URL"
    )
    frame_id: str = declare_parameter(
        "", "Optical frame; if empty, a bag's own or <namespace>/camera"
    )
    topic: str = declare_parameter("", "The image topic, in a bag that has several")
    imu_topic: str = declare_parameter("", "The IMU topic, in a bag that has several")
    width: int = declare_parameter(
        0, "Width to request from a device; 0 chooses one", unit="px", limits=(0, 16384)
    )
    height: int = declare_parameter(
        0, "Height to request from a device; 0 chooses one", unit="px", limits=(0, 16384)
    )
    pixel_format: str = declare_parameter(
        "", "Format to request from a device, such as MJPG or YUYV; if empty, Y16 where it has that"
    )
    grey: bool = declare_parameter(False, "Publish colour as mono8, a third of the bytes")
    loop: bool = declare_parameter(False, "Play a file repeatedly")
    replay: bool = declare_parameter(
        False, "Keep a file's own times, publish /clock, and wait for each frame's detections"
    )
    wait_for_advisory: bool = declare_parameter(
        False, "In a replay, wait for each frame's advisory in place of its detections"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.pixel_format) > 4 or not self.pixel_format.isascii():
            raise UavDetectError(
                f"parameter 'pixel_format' must be a code of up to four letters, such as MJPG, "
                f"YUYV or Y16, not '{self.pixel_format}'"
            )
