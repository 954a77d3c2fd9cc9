"""The onboard detector's parameters: those of the search, and those of everything over time."""

from dataclasses import dataclass

from uav_detect.intruder.single_frame.parameters import SingleFrameParameters
from uav_detect.parameters import declare_parameter


@dataclass(frozen=True)
class IntruderParameters(SingleFrameParameters):
    stills: bool = declare_parameter(False, "The images are unrelated, so nothing is tracked")
    hfov: float = declare_parameter(
        0.0,
        "The horizontal field of view, where there is no calibration; 0 if unknown",
        unit="degrees",
        limits=(0.0, 179.0),
    )
    mask: str = declare_parameter(
        "", "An image of the view that is black where nothing is to be reported"
    )
    small_targets: bool = declare_parameter(
        True, "Also find targets that are too small for edges, by their contrast over many frames"
    )
    spread_search: bool = declare_parameter(
        True, "Search a part of each frame and around the tracks, rather than all of every frame"
    )
    track_model: str = declare_parameter(
        "", "A file from `uav-detect train tracks`; empty for the shipped one"
    )
    warning_time: float = declare_parameter(
        12.0, "A collision course is a threat from this long before", unit="s", limits=(1.0, 60.0)
    )
    camera_yaw: float = declare_parameter(
        0.0, "How far left of the IMU's x axis the camera looks", unit="degrees", limits=(-180, 180)
    )
    camera_pitch: float = declare_parameter(
        0.0, "How far down it then looks", unit="degrees", limits=(-90, 90)
    )
    camera_roll: float = declare_parameter(
        0.0, "How far its right side then hangs down", unit="degrees", limits=(-180, 180)
    )
