"""Polygons: the syntax of the parameter `exclude`, and containment tests."""

import re
from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import ArrayLike

from uav_detect.errors import UavDetectError

_MAX_COORDINATE_PX = 1_000_000


def parse_polygons(text: str) -> list[np.ndarray]:
    """Parse 'x,y x,y x,y; x,y ...' into one (n, 2) int32 array of pixel vertices per polygon.

    Brackets are ignored.
    """
    return [_parse_polygon(part.strip()) for part in text.split(";") if part.strip()]


def format_polygons(polygons: Iterable[np.ndarray]) -> str:
    """Return (n, 2) arrays of pixel vertices in the syntax of `parse_polygons`."""
    return "; ".join(" ".join(f"{x:.0f},{y:.0f}" for x, y in polygon) for polygon in polygons)


def scale_polygons(polygons: Iterable[ArrayLike], size: tuple[int, int]) -> list[np.ndarray]:
    """Convert vertices from fractions of an image's (width, height) to pixels."""
    return [np.asarray(polygon, float).reshape(-1, 2) * size for polygon in polygons]


def is_inside_polygon(point: np.ndarray, vertices: ArrayLike) -> bool:
    """Return whether a point, shape (2,), is inside or on the polygon of (n, 2) vertices."""
    return cv2.pointPolygonTest(np.asarray(vertices, np.float32), point.tolist(), False) >= 0


def is_ray_crossing_polygon(origin: np.ndarray, direction: np.ndarray, vertices: ArrayLike) -> bool:
    """Return whether a 2D ray meets an edge of the polygon of (n, 2) vertices."""
    dx, dy = direction
    along, across = ((np.asarray(vertices) - origin) @ np.array([[dx, -dy], [dy, dx]])).T
    next_along, next_across = np.roll(along, -1), np.roll(across, -1)
    # The sign of the distance along the ray at which each edge's line crosses it.
    signs = (along * next_across - next_along * across) * (next_across - across)
    return bool((((across > 0) != (next_across > 0)) & (signs >= 0)).any())


def _parse_polygon(text: str) -> np.ndarray:
    error = UavDetectError(
        f"parameter 'exclude' requires at least 3 x,y vertices per polygon, each coordinate "
        f"within ±{_MAX_COORDINATE_PX} px, not '{text}'"
    )
    try:
        vertices = np.array(re.findall(r"[^\s,()\[\]]+", text), float).reshape(-1, 2)
    except ValueError:
        raise error from None
    if len(vertices) < 3 or not (np.abs(vertices) <= _MAX_COORDINATE_PX).all():
        raise error
    return vertices.round().astype(np.int32)
