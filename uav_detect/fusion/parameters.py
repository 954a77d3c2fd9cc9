"""Fusion parameters."""

from dataclasses import dataclass

from uav_detect.parameters import Parameters, declare_parameter


@dataclass(frozen=True)
class FusionParameters(Parameters):
    stations: str = declare_parameter("", "The station file")
    frame_id: str = declare_parameter("map", "The site's east-north-up frame")
    tolerance: float = declare_parameter(
        0.02,
        "Maximum bearing error; a station that exceeds it persistently is excluded",
        unit="rad",
        limits=(0.002, 0.2),
    )
    min_delay: float = declare_parameter(
        0.2,
        "Minimum latency of live tracks, for detections that arrive out of order",
        unit="s",
        limits=(0.0, 10.0),
    )
    max_delay: float = declare_parameter(
        1.0,
        "Timeout of live tracks for a station that lags or has stopped sending",
        unit="s",
        limits=(0.1, 10.0),
    )
