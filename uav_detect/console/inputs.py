"""What the console receives from the stations and the fusion, and what it requests of them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from uav_detect.detection import Box

FUSION = ""
"""In place of a camera's name, for what comes from fusion_node."""
OK, WARN, ERROR = range(3)

ImageSize = tuple[int, int]
"""Width and height in pixels."""


class CameraDetection(NamedTuple):
    id: str
    label: str
    score: float
    box: Box


class FusedDetection(NamedTuple):
    id: str
    label: str
    score: float
    position: tuple[float, float, float]
    """East, north and up, in metres."""
    position_std: tuple[float, float] = (0.0, 0.0)
    """Horizontal and vertical, in metres."""


class Scan(NamedTuple):
    """One message of `detections`, `alerts` or `tracks`."""

    source: str
    """A camera's name, or FUSION."""
    stamp: float
    detections: list


class NodeStatus(NamedTuple):
    """One node's diagnostics."""

    source: str
    node: str
    level: int
    message: str
    state: str = ""
    image_size: ImageSize | None = None


class JpegImage(NamedTuple):
    """A JPEG without annotations. `size` and the boxes refer to the camera's own resolution."""

    stamp: float
    size: ImageSize
    detections: list[CameraDetection]
    jpeg: bytes
    has_detections: bool = True
    """False if no result of the detector matches its stamp."""


@dataclass
class Inputs:
    """All that has arrived since the previous update."""

    scans: list[Scan] = field(default_factory=list)
    """The newest of each source."""
    alerts: list[Scan] = field(default_factory=list)
    statuses: list[NodeStatus] = field(default_factory=list)
    previews: dict[str, JpegImage] = field(default_factory=dict)
    recordings: list[tuple[str, JpegImage]] = field(default_factory=list)
    discovered_cameras: list[str] = field(default_factory=list)


class StationRequests(NamedTuple):
    preview_cameras: set[str]
    recording_cameras: set[str]
    masks: dict[str, list]
    """Each camera's polygons, with vertices as fractions of the image's width and height."""
