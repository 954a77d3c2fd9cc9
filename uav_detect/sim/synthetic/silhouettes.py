"""Polygon silhouettes of flying objects, for generated scenes."""

import math

import cv2
import numpy as np

_SUPERSAMPLING, _MAX_SUPERSAMPLED_LENGTH_PX = 4, 64

Polygon = list[tuple[float, float]]


def _create_bar(x0: float, y0: float, x1: float, y1: float, thickness: float) -> Polygon:
    return [(x0, y0 - thickness), (x1, y1 - thickness), (x1, y1 + thickness), (x0, y0 + thickness)]


def _create_ellipse(x: float, y: float, radius_x: float, radius_y: float) -> Polygon:
    angles = np.linspace(0, math.tau, 12, endpoint=False)
    return [(x + radius_x * math.cos(angle), y + radius_y * math.sin(angle)) for angle in angles]


def _create_polygons(kind: str, phase: float) -> list[Polygon]:
    """Return polygons that face right, one unit long, at the origin. `phase` is in cycles."""
    if kind == "drone":
        side = [_create_bar(0, 0, 0.34, -0.05, 0.035), _create_ellipse(0.33, -0.11, 0.17, 0.03)]
        side += [
            _create_ellipse(0.34, -0.05, 0.045, 0.08),
            _create_bar(0.1, 0.05, 0.17, 0.2, 0.045),
        ]
        return [
            _create_ellipse(0, 0.02, 0.16, 0.1),
            *side,
            *([(-x, y) for x, y in part] for part in side),
        ]
    if kind == "bird":
        lift = math.sin(math.tau * phase)
        wing = [(0.0, -0.06), (0.22, -0.07 - 0.2 * lift), (0.5 - 0.1 * lift**2, -0.33 * lift)]
        wing += [(0.2, 0.04 - 0.17 * lift), (0.0, 0.07)]
        return [_create_ellipse(0, 0, 0.1, 0.08), wing, [(-x, y) for x, y in wing]]
    if kind == "airplane":
        fin = [(-0.5, -0.2), (-0.43, -0.2), (-0.3, 0.0), (-0.47, 0.0)]
        wing = [(0.14, 0.0), (-0.12, 0.16), (-0.18, 0.16), (-0.06, 0.0)]
        return [_create_ellipse(0, 0, 0.5, 0.06), fin, wing]
    if kind == "helicopter":
        blade = 0.15 + 0.2 * abs(math.sin(math.tau * phase))
        tail = [
            _create_bar(-0.47, -0.05, 0.0, -0.01, 0.028),
            _create_ellipse(-0.46, -0.08, 0.04, 0.09),
        ]
        rotor = [
            _create_bar(0.15 - blade, -0.17, 0.15 + blade, -0.17, 0.012),
            _create_ellipse(0.15, -0.1, 0.04, 0.08),
        ]
        return [_create_ellipse(0.17, 0.02, 0.24, 0.12), *tail, *rotor]
    return [_create_ellipse(0, 0, 0.5, 0.3 + 0.15 * math.sin(math.tau * phase))]


def render_silhouette(
    kind: str, centre: tuple[float, float], length: float, phase: float, leftward: bool
) -> tuple[np.ndarray, int, int]:
    """Return a square coverage map (0 to 1), and its left and top in the image. Units: pixels."""
    side = math.ceil(length) + 4
    left, top = int(centre[0] - side / 2), int(centre[1] - side / 2)
    scale = _SUPERSAMPLING if length < _MAX_SUPERSAMPLED_LENGTH_PX else 1
    canvas = np.zeros((side * scale, side * scale), np.uint8)
    for polygon in _create_polygons(kind, phase):
        corners = np.array(polygon) * (-length if leftward else length, length)
        corners = (corners + centre - (left, top)) * scale - 0.5
        cv2.fillPoly(canvas, [np.round(corners * 16).astype(np.int32)], (255,), shift=4)
    coverage = cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA)
    return coverage.astype(np.float32) / 255, left, top
