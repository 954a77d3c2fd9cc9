"""A quadcopter in three dimensions, drawn as a camera sees it."""

import math

import cv2
import numpy as np

from uav_detect.fusion.station import Station

_SUPERSAMPLING = 6
_ROTOR_OPACITY = 0.3
_BLUR_STD_PX = 0.55
_AIRFRAME_BGR = (44, 40, 38)
_CORNERS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], float)


def _create_rod(start: tuple, end: tuple, radius: float) -> np.ndarray:
    return np.vstack([start + radius * _CORNERS, end + radius * _CORNERS])


def _create_parts() -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the convex solids and the rotor discs: x forward, z up, about one unit across."""
    solids = [_CORNERS * (0.15, 0.09, 0.055), _create_rod((0.1, 0, -0.07), (0.11, 0, -0.12), 0.035)]
    angles = np.linspace(0, math.tau, 16)
    disc, rotors = 0.2 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]), []
    for x, y, _ in _CORNERS[::2] * 0.27:
        solids.append(_create_rod((0, 0, 0.01), (x, y, 0.03), 0.016))
        solids.append(_create_rod((x, y, 0.02), (x, y, 0.07), 0.03))
        solids.append(_create_rod((0.3 * x, 0.3 * y, -0.04), (0.45 * x, 0.6 * y, -0.21), 0.009))
        rotors.append(disc + np.array([x, y, 0.11]))
    solids += [_create_rod((-0.17, y, -0.21), (0.17, y, -0.21), 0.008) for y in (-0.16, 0.16)]
    return solids, rotors


_SOLIDS, _ROTORS = _create_parts()


def draw_multirotor(
    image: np.ndarray, station: Station, position: np.ndarray, rotation: np.ndarray, span_m: float
) -> None:
    """Draw on an 8-bit BGR image. `rotation` (3, 3) is from the body frame to east-north-up."""
    solids, rotors = (
        [station.project_points(position + span_m * part @ rotation.T) for part in parts]
        for parts in (_SOLIDS, _ROTORS)
    )
    pixels = np.vstack(solids + rotors)
    if not np.isfinite(pixels).all():
        return
    left, top = np.maximum(pixels.min(axis=0) - 3, 0).astype(int)
    right, bottom = np.maximum(pixels.max(axis=0) + 4, 0).astype(int)
    if not (patch := image[top:bottom, left:right]).size:
        return
    coverage = np.zeros(np.multiply(patch.shape[:2], _SUPERSAMPLING), np.float32)
    for parts, opacity in ((rotors, _ROTOR_OPACITY), (solids, 1.0)):
        for part in parts:
            vertices = ((part - (left, top)) * _SUPERSAMPLING).astype(np.int32)
            cv2.fillConvexPoly(coverage, cv2.convexHull(vertices), (opacity,))
    coverage = cv2.resize(coverage, patch.shape[1::-1], interpolation=cv2.INTER_AREA)
    coverage = cv2.GaussianBlur(coverage, (0, 0), _BLUR_STD_PX)[..., None]
    patch[:] = patch + coverage * (np.array(_AIRFRAME_BGR, np.float32) - patch)
