"""The collision avoidance's parameters."""

import re
from dataclasses import dataclass

from uav_detect.errors import UavDetectError
from uav_detect.parameters import Parameters, declare_parameter

MAX_CAMERA_COUNT = 6

_NAMESPACE_PATTERN = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


@dataclass(frozen=True)
class AvoidanceParameters(Parameters):
    cameras: str = declare_parameter(
        "", "The detectors' namespaces, separated by commas; empty for the node's own"
    )
    floor: float = declare_parameter(
        30.0, "No descent goes below this height above home", unit="m", limits=(0.0, 10000.0)
    )
    ceiling: float = declare_parameter(
        120.0, "No climb goes above this height above home", unit="m", limits=(0.0, 10000.0)
    )
    escape_speed: float = declare_parameter(
        12.0, "The least ground speed of an escape", unit="m/s", limits=(1.0, 100.0)
    )
    climb_rate: float = declare_parameter(
        2.5, "What the vehicle can sustain; 0 forbids a climb", unit="m/s", limits=(0.0, 20.0)
    )
    descent_rate: float = declare_parameter(
        1.5, "What the vehicle can sustain; 0 forbids a descent", unit="m/s", limits=(0.0, 20.0)
    )
    require_expansion: bool = declare_parameter(
        False, "Escape only from an intruder that has a time to collision: later, and less often"
    )
    body_frame: str = declare_parameter("base_link", "The body frame: x forward, y left, z up")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.floor > self.ceiling:
            raise UavDetectError(
                f"parameter 'floor' ({self.floor:g} m) is above 'ceiling' ({self.ceiling:g} m)"
            )
        names = self.camera_names
        is_valid = not self.cameras or all(map(_NAMESPACE_PATTERN.fullmatch, names))
        if not is_valid or len(set(names)) < len(names) or len(names) > MAX_CAMERA_COUNT:
            raise UavDetectError(
                f"parameter 'cameras' must list up to {MAX_CAMERA_COUNT} different namespaces, "
                f"such as 'front,left', not '{self.cameras}'"
            )

    @property
    def camera_names(self) -> list[str]:
        return [name.strip() for name in self.cameras.split(",")]
