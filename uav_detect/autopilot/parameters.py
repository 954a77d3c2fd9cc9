"""The MAVLink connection's parameters."""

from dataclasses import dataclass

from uav_detect.parameters import Parameters, declare_parameter


@dataclass(frozen=True)
class MavlinkParameters(Parameters):
    connection: str = declare_parameter(
        "", "In pymavlink's syntax, such as udpin:127.0.0.1:14540 or /dev/ttyAMA0,921600"
    )
    system_id: int = declare_parameter(
        0, "The vehicle's; 0 for the first that is heard", limits=(0, 255)
    )
    allow_control: bool = declare_parameter(
        False, "Fly the escape. Otherwise the node only warns, and commands nothing"
    )
    # ArduPlane refuses more than 80% of its loop rate, which is 50 Hz by default.
    imu_rate: float = declare_parameter(
        40.0, "How often the vehicle is asked to send its attitude", unit="Hz", limits=(10.0, 200.0)
    )
    body_frame: str = declare_parameter("base_link", "The body frame: x forward, y left, z up")
