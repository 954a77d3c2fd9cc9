import math

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink
from scipy.spatial.transform import Rotation

from testing.mavlink_vehicle import ESCAPE, SYSTEM_ID
from uav_detect.autopilot.clock_offset import ClockOffsetEstimator
from uav_detect.autopilot.connection import MavlinkConnection
from uav_detect.errors import UavDetectError
from uav_detect.intruder.avoidance.advisory import CLEAR, UNKNOWN, Advisory
from uav_detect.intruder.avoidance.camera_report import CameraReport


def test_heartbeats_take_the_system_id_of_the_autopilot_only(link):
    link.vehicle.type, link.vehicle.autopilot = mavlink.MAV_TYPE_GCS, mavlink.MAV_AUTOPILOT_INVALID
    link.advance_time(2, ESCAPE)
    assert {(m.get_type(), m.get_srcSystem()) for m in link.vehicle.received} == {("HEARTBEAT", 1)}
    link.vehicle.type, link.vehicle.autopilot = (
        mavlink.MAV_TYPE_QUADROTOR,
        mavlink.MAV_AUTOPILOT_PX4,
    )
    link.advance_time(2, ESCAPE)
    last = link.vehicle.received[-1]
    assert (last.get_srcSystem(), last.get_srcComponent()) == (SYSTEM_ID, 196)


def test_attitude_is_converted_to_ros_axes_and_the_image_clock(link):
    x, y, z, w = Rotation.from_euler("ZYX", [30, 10, 20], degrees=True).as_quat()
    link.vehicle.quaternion, link.vehicle.rates = (w, x, y, z), (0.1, 0.2, 0.3)
    link.advance_time(3)
    stamp, rate, orientation = link.samples[-1]
    assert stamp == pytest.approx(1003, abs=0.002)
    assert rate == pytest.approx((0.1, -0.2, -0.3))
    angles = Rotation.from_quat(orientation).as_euler("ZYX", degrees=True)
    assert angles == pytest.approx((60, -10, 20), abs=1e-3)


@pytest.mark.parametrize("has_timesync", [True, False])
def test_clock_offset_survives_jitter_and_a_reboot(has_timesync):
    estimator, rng = ClockOffsetEstimator(), np.random.default_rng(0)
    for boot_time in (100.0, 130.0):
        for time in np.arange(0, 20, 0.02):
            delays = 0.005 + rng.exponential(0.02, 2)
            if has_timesync and time % 1 < 0.01:
                estimator.add_round_trip(
                    boot_time + time - delays[0], time, boot_time + time + delays[1]
                )
            stamp = estimator.convert_time(time, boot_time + time + delays[1])
        assert stamp == pytest.approx(boot_time + time, abs=0.01)


def test_threat_is_repeated_and_its_end_is_announced_only_when_clear(link):
    link.vehicle.has_telemetry = False
    link.advance_time(7, ESCAPE)
    link.advance_time(1, Advisory(UNKNOWN))
    assert link.vehicle.get_texts() == [ESCAPE.format_threat()] * 3
    link.advance_time(1, Advisory(CLEAR))
    assert link.vehicle.get_texts()[3:] == ["Avoidance: clear of conflict"]


def test_blind_camera_and_silent_detector_are_announced(link):
    link.advance_time(3, Advisory(UNKNOWN, ("left: frozen",)))
    link.advance_time(1, Advisory(CLEAR))
    link.advance_time(4)
    assert link.vehicle.get_texts() == [
        "Avoidance blind: left: frozen",
        "Avoidance: all cameras watching",
        "Avoidance blind: no results",
    ]


def test_detector_alone_gives_warnings_and_no_commands(link):
    for time_to_collision in (math.inf, 8.0):
        link.companion.add_camera_report(
            CameraReport(0.0, "watching", time_to_collision), link.time
        )
        link.advance_time(0.5)
    assert link.vehicle.get_texts() == ["traffic 8 s"]
    assert not link.vehicle.get_commands()


@pytest.mark.parametrize("address", ["", "udpin:127.0.0.1", "tcp:127.0.0.1:70000", __file__])
def test_invalid_address_is_refused_before_anything_is_opened(address):
    with pytest.raises(UavDetectError, match="parameter 'connection' must be"):
        MavlinkConnection(address, print)
