"""Camera-based drone and aircraft detection, with or without ROS 2."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uav_detect.detection import Box, Detection
    from uav_detect.errors import UavDetectError
    from uav_detect.ground.detector import GroundDetector
    from uav_detect.ground.parameters import GroundParameters
    from uav_detect.intruder.detection import Intruder
    from uav_detect.intruder.detector import IntruderDetector
    from uav_detect.intruder.parameters import IntruderParameters

__all__ = [
    "Box",
    "Detection",
    "GroundDetector",
    "GroundParameters",
    "Intruder",
    "IntruderDetector",
    "IntruderParameters",
    "UavDetectError",
]

# Numba and OpenCV take most of a second to import, which `uav-detect --help` should not pay.
_MODULE_NAMES = {
    "Box": "detection",
    "Detection": "detection",
    "GroundDetector": "ground.detector",
    "GroundParameters": "ground.parameters",
    "Intruder": "intruder.detection",
    "IntruderDetector": "intruder.detector",
    "IntruderParameters": "intruder.parameters",
    "UavDetectError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_NAMES[name]}"), name)
