"""The collision avoidance's result."""

import math
from dataclasses import dataclass

CLEAR, UNKNOWN, THREAT = STATUSES = "clear", "unknown", "threat"


@dataclass(frozen=True)
class Advisory:
    """Angles are in radians from the nose, right positive. NaN marks what is unknown."""

    status: str = UNKNOWN
    """Clear only if every camera is watching and every intruder has been assessed."""
    blind_cameras: tuple[str, ...] = ()
    """Each with its reason, such as 'left: frozen'."""
    blind_sectors: tuple[tuple[int, int], ...] = ()
    """Unwatched arcs of the body's horizon: (start, end) in degrees, clockwise from the nose."""
    intruder_count: int = 0
    bearing: float = math.nan
    """Of the most urgent threat, as last measured."""
    time_to_collision: float = math.nan
    """Of that threat, in seconds."""
    maneuver_id: int = 0
    """It changes with the manoeuvre. 0 means that there is none, and the fields below are void."""
    maneuver: str = ""
    """Such as 'turn right, climb'."""
    turn: float = 0.0
    """The course to fly."""
    speed: float = 0.0
    """Over the ground, in m/s."""
    climb_rate: float = 0.0
    """In m/s. It is zero from `target_height` on."""
    target_height: float = math.nan
    """In metres above home."""
    velocity: tuple[float, ...] = (0.0, 0.0, 0.0)
    """All of that as a velocity in the body frame (x forward, y left, z up), in m/s."""

    def format_threat(self) -> str:
        """Return a warning of at most 50 characters, which is what a STATUSTEXT holds."""
        words = ["traffic"]
        if math.isfinite(self.bearing):
            words.append(f"{round(self.bearing / math.tau * 12) % 12 or 12} o'clock")
        if math.isfinite(self.time_to_collision):
            words.append(f"{self.time_to_collision:.0f} s")
        return " ".join(words) + (f": {self.maneuver}" if self.maneuver else "")

    def format_summary(self) -> str:
        parts = [
            self.format_threat() if self.status == THREAT else self.status,
            *self.blind_cameras,
        ]
        return "; ".join(
            parts + [f"blind from {start} to {end} deg" for start, end in self.blind_sectors]
        )
