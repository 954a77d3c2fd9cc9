"""What the set-up page edits: masks, zones, rules and the placement of the site image."""

import math
import re
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np

from uav_detect.console.inputs import ImageSize
from uav_detect.console.records import DRONE
from uav_detect.errors import UavDetectError, format_name_hint
from uav_detect.geometry.polygons import scale_polygons
from uav_detect.imaging.exclusion_mask import ExclusionMask

Item = TypeVar("Item")

_MAX_ITEM_COUNT, _MAX_VERTEX_COUNT, _MAX_NAME_LENGTH = 256, 100, 64
_MAX_DISTANCE_M, _MAX_IMAGE_SIDE_PX = 100_000, 100_000
_ASPECT_RATIO_TOLERANCE = 0.02
_COVERAGE_GRID_SIZE = (256, 256)
_TIME_PATTERN = re.compile(r"([01]\d|2[0-3]):[0-5]\d", re.ASCII)


@dataclass(frozen=True)
class Mask:
    camera: str = ""
    points: list = field(default_factory=list)
    """Vertices as fractions of the image's width and height."""
    width: int = 0
    height: int = 0
    """Of the image that it was drawn on, in pixels. With 0, it applies to any image."""

    def __post_init__(self) -> None:
        validate_text("camera", self.camera)
        _validate_polygon(self.points, 0, 1)
        for name in ("width", "height"):
            min_side = 1 if self.width or self.height else 0
            _validate_number(name, getattr(self, name), min_side, _MAX_IMAGE_SIDE_PX)

    def fits_image(self, image_size: ImageSize | None) -> bool:
        """Another aspect ratio is another view, in which the mask would hide the wrong area."""
        if not self.width or not image_size:
            return True
        aspect_ratios = self.width / self.height, image_size[0] / image_size[1]
        return math.isclose(*aspect_ratios, rel_tol=_ASPECT_RATIO_TOLERANCE)


@dataclass(frozen=True)
class Zone:
    name: str = ""
    camera: str = ""
    """Empty for a zone on the map."""
    points: list = field(default_factory=list)
    """As in a mask, or east and north in metres on the map."""

    def __post_init__(self) -> None:
        validate_text("name", self.name)
        validate_text("camera", self.camera, min_length=0)
        limits = (0, 1) if self.camera else (-_MAX_DISTANCE_M, _MAX_DISTANCE_M)
        _validate_polygon(self.points, *limits)


@dataclass(frozen=True)
class Rule:
    name: str = "Drones"
    classes: list = field(default_factory=lambda: [DRONE])
    zones: list = field(default_factory=list)
    """Zone names; empty for anywhere."""
    days: list = field(default_factory=lambda: list(range(7)))
    """The days on which its period starts; 0 is Monday."""
    start: str = "00:00"
    end: str = "00:00"
    """Local time. The period ends on the next day unless `end` is after `start`."""

    def __post_init__(self) -> None:
        validate_text("name", self.name)
        for label in _validate_list("classes", self.classes, min_count=1):
            validate_text("classes", label)
        for zone in _validate_list("zones", self.zones):
            validate_text("zones", zone)
        for day in _validate_list("days", self.days, min_count=1):
            if type(day) is not int or not 0 <= day <= 6:
                raise UavDetectError(f"'days' must be from 0 (Monday) to 6, not {day!r}")
        for value in (self.start, self.end):
            if not isinstance(value, str) or not _TIME_PATTERN.fullmatch(value):
                raise UavDetectError(f"'start' and 'end' must be 00:00 to 23:59, not {value!r}")


@dataclass(frozen=True)
class ImagePlacement:
    """The site image's centre and width in metres, and its clockwise rotation in degrees."""

    east: float = 0.0
    north: float = 0.0
    width: float = 300.0
    rotation: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            _validate_number(name, value, -_MAX_DISTANCE_M, _MAX_DISTANCE_M)
        _validate_number("width", self.width, 1, _MAX_DISTANCE_M)


@dataclass(frozen=True)
class Configuration:
    revision: int = 0
    """Counts the saves, so that one browser cannot overwrite another's changes."""
    masks: list[Mask] = field(default_factory=list)
    zones: list[Zone] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=lambda: [Rule()])
    site_image: ImagePlacement | None = None

    def get_mask_polygons(self, camera: str, image_size: ImageSize | None = None) -> list:
        return [m.points for m in self.masks if m.camera == camera and m.fits_image(image_size)]


def parse_configuration(tree: Any) -> Configuration:
    """Return the configuration in decoded JSON, or raise UavDetectError with the invalid value."""
    values = dict(vars(_parse_item(Configuration, tree)))
    for key, item_type in (("masks", Mask), ("zones", Zone), ("rules", Rule)):
        if key in tree:
            values[key] = [_parse_item(item_type, item) for item in _validate_list(key, tree[key])]
    if values["site_image"] is not None:
        values["site_image"] = _parse_item(ImagePlacement, values["site_image"])
    configuration = Configuration(**values)
    zone_names = {zone.name for zone in configuration.zones}
    for rule in configuration.rules:
        for name in set(rule.zones) - zone_names:
            raise UavDetectError(f"the rule '{rule.name}' uses '{name}', which is not a zone")
    for camera in {mask.camera for mask in configuration.masks}:
        polygons = scale_polygons(configuration.get_mask_polygons(camera), _COVERAGE_GRID_SIZE)
        try:
            ExclusionMask(_COVERAGE_GRID_SIZE, [p.round().astype(np.int32) for p in polygons], None)
        except UavDetectError:
            raise UavDetectError(f"the masks of '{camera}' cover its whole image") from None
    return configuration


def validate_text(
    name: str, value: Any, min_length: int = 1, max_length: int = _MAX_NAME_LENGTH
) -> str:
    is_valid = isinstance(value, str) and min_length <= len(value) <= max_length
    if not is_valid or re.search("[\0-\x08\x0b-\x1f\ud800-\udfff]", value):
        raise UavDetectError(
            f"'{name}' must be text of {min_length} to {max_length} characters, "
            "without control characters"
        )
    return value


def _parse_item(item_type: type[Item], tree: Any) -> Item:
    names = [item.name for item in fields(item_type)]  # type: ignore[arg-type]
    if not isinstance(tree, dict):
        raise UavDetectError(f"expected an object with the keys {', '.join(names)}")
    for key in tree.keys() - names:
        raise UavDetectError(f"unknown key {key!r}; {format_name_hint(key, names)}")
    return item_type(**tree)


def _validate_list(
    name: str, value: Any, min_count: int = 0, max_count: int = _MAX_ITEM_COUNT
) -> list:
    if not isinstance(value, list) or not min_count <= len(value) <= max_count:
        raise UavDetectError(f"'{name}' must be a list of {min_count} to {max_count} items")
    return value


def _validate_number(name: str, value: Any, minimum: float, maximum: float) -> None:
    if type(value) not in (int, float) or not minimum <= value <= maximum:
        raise UavDetectError(f"'{name}' must be from {minimum} to {maximum}, not {value!r}")


def _validate_polygon(points: Any, minimum: float, maximum: float) -> None:
    for point in _validate_list("points", points, 3, _MAX_VERTEX_COUNT):
        for coordinate in _validate_list("points", point, 2, 2):
            _validate_number("points", coordinate, minimum, maximum)
