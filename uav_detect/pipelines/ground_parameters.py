"""The ground detector's parameters, with those that name files."""

from dataclasses import dataclass

from uav_detect.ground.parameters import GroundParameters
from uav_detect.parameters import declare_parameter


@dataclass(frozen=True)
class StationParameters(GroundParameters):
    mask: str = declare_parameter(
        "", "An image of the view that is black where nothing is to be reported"
    )
    evidence_folder: str = declare_parameter("", "Directory for clips, snapshots and the event log")
    evidence_for: str = declare_parameter(
        "alerts", "Keep evidence of each alert, or of each track", choices=("alerts", "tracks")
    )
    evidence_quota: float = declare_parameter(
        1000.0, "Maximum size of one camera's evidence", unit="MB", limits=(0.1, 10_000_000)
    )
