import math

import numpy as np
import pytest
from rclpy.serialization import serialize_message

from uav_detect.detection import Box, Detection
from uav_detect.errors import UavDetectError
from uav_detect.fusion.results import Target
from uav_detect.geometry.geodesy import AltitudeDatum, Origin
from uav_detect.io.messages.detection import build_detection_array, build_header
from uav_detect.nodes.conversions.cdr import create_message
from uav_detect.nodes.conversions.fusion import build_fix, parse_detections


@pytest.mark.parametrize("count", range(5))
def test_parser_reads_the_serialization_of_rclpy(count):
    detections = [
        Detection(10**n, Box(n, 2 * n, 4, 6), 0.5, "d" * (n + 1), (("bird", 0.1),) * n)
        for n in range(count)
    ]
    header = build_header(create_message, 12_500_000_000, "f" * count)
    raw = serialize_message(build_detection_array(create_message, header, detections))
    stamp, centres, labels = parse_detections(raw)
    assert (stamp, labels) == (12.5, [item.label for item in detections])
    assert centres.tolist() == [list(item.box.centre) for item in detections]
    with pytest.raises(UavDetectError, match="truncated"):
        parse_detections(raw[: len(raw) // 2])


@pytest.mark.parametrize(
    ("datum", "altitude", "vertical_variance"),
    [
        (AltitudeDatum.SEA_LEVEL, 517.0, 1),
        (AltitudeDatum.ELLIPSOID, 470.0, 1),
        (AltitudeDatum.TAKEOFF, math.nan, 1),
        (None, 470.0, 901),
    ],
)
def test_fix_altitude_is_above_the_ellipsoid(datum, altitude, vertical_variance):
    target = Target(3, np.array([0.0, 0, 20]), np.zeros(3), np.eye(3), (), ())
    header = build_header(create_message, 0, "map")
    fix = build_fix(header, target, Origin(47.4, 8.5, 450, datum, 47.0))
    assert (fix.latitude, fix.longitude) == pytest.approx((47.4, 8.5))
    assert fix.altitude == pytest.approx(altitude, nan_ok=True)
    assert fix.position_covariance[8] == vertical_variance
