"""The stored records. Their field names are the JSON API and the database format."""

import secrets
import time
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, ClassVar

DRONE = "drone"
MARK_CLASSES = {"drone": "drone", "bird": "bird", "false_alarm": "background"}
"""Each mark, and its class in the training directory."""

Json = dict[str, Any]


def create_id() -> str:
    """Return an id that sorts by time and is unique among consoles."""
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"


def format_time(seconds: float) -> str:
    """Return seconds since 1970 in ISO 8601, in UTC, with milliseconds."""
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"


@dataclass
class Record:
    """Times are seconds since 1970 on the console's clock."""

    kind: ClassVar[str]
    id: str = field(default_factory=create_id)
    start_time: float = field(default_factory=lambda: round(time.time(), 3))
    end_time: float | None = None
    is_alarm: bool = False
    is_acknowledged: bool = False

    def format_summary(self) -> str:
        """Return one sentence for a person."""
        raise NotImplementedError

    def get_signature(self) -> tuple:
        """Return the values whose change is saved and notified without delay."""
        return self.end_time, self.is_alarm, self.is_acknowledged, self.format_summary()


@dataclass
class Fault(Record):
    kind = "fault"
    is_alarm: bool = True
    camera: str = ""
    """Empty for the fusion."""
    message: str = ""

    def format_summary(self) -> str:
        subject = f"Camera {self.camera}" if self.camera else "The fusion"
        return f"{subject} has recovered" if self.end_time else f"{subject}: {self.message}"


@dataclass
class Incident(Record):
    kind = "incident"
    last_seen_time: float = 0.0
    label: str = DRONE
    score: float = 0.0
    cameras: list[str] = field(default_factory=list)
    track_ids: dict[str, list[str]] = field(default_factory=dict)
    """By camera; the key of the 3D tracks is empty."""
    position: Json | None = None
    """The latest path point with east, north and up."""
    bearing: Json | None = None
    """The latest path point with a camera and a pixel."""
    zones: list[str] = field(default_factory=list)
    rule: str = ""
    """The name of the rule that raised the alarm."""
    image_version: int = 0
    """How many times the crop and the snapshot have been written."""
    clips: list[Json] = field(default_factory=list)
    """The name and the camera of each."""
    mark: str = ""
    note: str = ""
    merged_into: str = ""
    """The id of the incident that this one turned out to duplicate."""

    def format_summary(self) -> str:
        text = f"{self.label.capitalize()} {'is gone' if self.end_time else 'detected'}"
        text += f" in {', '.join(self.zones)}" if self.zones and not self.end_time else ""
        return text + (f" ({', '.join(self.cameras)})" if self.cameras else "")

    def get_signature(self) -> tuple:
        details = self.position is None, self.image_version, len(self.clips), self.mark, self.note
        return *super().get_signature(), *details
