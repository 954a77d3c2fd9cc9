"""Incidents as CSV and GeoJSON."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from uav_detect.console.records import Incident, Json, format_time

_RECORD_COLUMNS = ("label", "score", "cameras", "zones", "is_alarm", "rule", "mark", "note")
_POSITION_COLUMNS = ("east", "north", "up", "latitude", "longitude", "altitude")
_BEARING_COLUMNS = ("azimuth", "elevation")
CSV_COLUMNS = ("id", "start", "end", *_RECORD_COLUMNS, *_POSITION_COLUMNS, *_BEARING_COLUMNS)

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def list_csv_values(incident: Incident) -> list[Any]:
    """Return the values of CSV_COLUMNS. The position and the bearing are the last known."""
    return [
        incident.id,
        format_time(incident.start_time),
        incident.end_time and format_time(incident.end_time),
        *(getattr(incident, name) for name in _RECORD_COLUMNS),
        *map((incident.position or {}).get, _POSITION_COLUMNS),
        *map((incident.bearing or {}).get, _BEARING_COLUMNS),
    ]


def format_csv(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    # Quoted, so that a spreadsheet that splits at semicolons finds no formula after one either.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_format_cell, row) for row in rows)
    return text.getvalue()


def build_feature(incident: Incident, path: Sequence[Json], cameras: Mapping[str, Json]) -> Json:
    """Return the 3D path, or else the position of the bearing's camera, or else no geometry."""
    points, geometry = [point for point in path if "latitude" in point], None
    properties = dict(zip(CSV_COLUMNS, list_csv_values(incident), strict=True))
    if points:
        properties |= {"geometry_of": "path", "times": [format_time(p["time"]) for p in points]}
    elif "latitude" in (camera := cameras.get((incident.bearing or {}).get("camera", ""), {})):
        points, properties["geometry_of"] = [camera], "camera"
    # RFC 7946: longitude first, and the height above the ellipsoid.
    keys = "longitude", "latitude", "ellipsoid_height"
    coordinates = [[point[key] for key in keys if point[key] is not None] for point in points]
    if len(coordinates) > 1:
        geometry = {"type": "LineString", "coordinates": coordinates}
    elif coordinates:
        geometry = {"type": "Point", "coordinates": coordinates[0]}
    return {"type": "Feature", "id": incident.id, "geometry": geometry, "properties": properties}


def _format_cell(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from evaluating text as a formula."""
    value = ", ".join(value) if isinstance(value, list) else value
    is_formula = isinstance(value, str) and value.lstrip().startswith(_FORMULA_PREFIXES)
    return f"'{value}" if is_formula else value
