import math
from dataclasses import replace

import pymap3d
import pytest
from pymavlink.dialects.v20 import common as mavlink

from testing.mavlink_vehicle import COPTER_AUTO, COPTER_GUIDED, COPTER_LOITER, ESCAPE, HOME
from uav_detect.autopilot.parameters import MavlinkParameters
from uav_detect.intruder.avoidance.advisory import CLEAR, Advisory

PX4_MISSION, PX4_OFFBOARD = 0x04040000, 0x00060000


def test_copter_flies_the_escape_and_returns_to_its_mode(link):
    link.advance_time(2, ESCAPE)
    setpoint = link.vehicle.get_commands()[-1]
    assert link.vehicle.mode == COPTER_GUIDED
    assert (setpoint.vx, setpoint.vy, setpoint.vz, setpoint.yaw) == pytest.approx(
        (0, 12, -2.5, 0), abs=1e-5
    )
    link.advance_time(1, Advisory(CLEAR))
    assert link.vehicle.mode == COPTER_AUTO
    commands = {getattr(message, "command", None) for message in link.vehicle.get_commands()}
    assert commands == {None, mavlink.MAV_CMD_DO_SET_MODE}  # and so never an arming command


def test_course_is_fixed_once_for_each_maneuver(link):
    link.advance_time(1, ESCAPE)
    link.vehicle.quaternion = math.cos(math.pi / 4), 0, 0, math.sin(math.pi / 4)
    link.advance_time(1, ESCAPE)
    assert link.vehicle.get_commands()[-1].vy == pytest.approx(12)
    link.advance_time(1, replace(ESCAPE, maneuver_id=2))
    assert link.vehicle.get_commands()[-1].vx == pytest.approx(-12)


@pytest.mark.parametrize(("target_height", "expected_vz"), [(30.0, 1.5), (60.0, 0), (math.nan, 0)])
def test_descent_ends_at_the_target_height(link, target_height, expected_vz):
    link.advance_time(1, replace(ESCAPE, climb_rate=-1.5, target_height=target_height))
    assert link.vehicle.get_commands()[-1].vz == expected_vz


def test_plane_is_sent_to_a_waypoint_around_which_it_would_circle(link):
    link.vehicle.type, link.vehicle.mode = mavlink.MAV_TYPE_FIXED_WING, 10
    link.vehicle.vtol_state = mavlink.MAV_VTOL_STATE_UNDEFINED
    link.advance_time(2, replace(ESCAPE, speed=22.0))
    command = link.vehicle.get_commands()[-1]
    assert (link.vehicle.mode, command.command, command.z) == (
        15,
        mavlink.MAV_CMD_DO_REPOSITION,
        120,
    )
    azimuth, _, distance = pymap3d.geodetic2aer(command.x / 1e7, command.y / 1e7, 0, *HOME, 0)
    assert (azimuth, distance) == pytest.approx((90, 550), abs=0.1)
    link.advance_time(1, Advisory(CLEAR))
    assert link.vehicle.mode == 10


@pytest.mark.parametrize(
    ("vehicle_type", "expected_type"),
    [
        (mavlink.MAV_TYPE_QUADROTOR, "SET_POSITION_TARGET_LOCAL_NED"),
        (mavlink.MAV_TYPE_FIXED_WING, "SET_POSITION_TARGET_GLOBAL_INT"),
    ],
)
def test_px4_gets_setpoints_before_and_during_offboard_mode(link, vehicle_type, expected_type):
    vehicle = link.vehicle
    vehicle.vtol_state = mavlink.MAV_VTOL_STATE_UNDEFINED
    vehicle.autopilot, vehicle.type, vehicle.mode = (
        mavlink.MAV_AUTOPILOT_PX4,
        vehicle_type,
        PX4_MISSION,
    )
    link.advance_time(2, ESCAPE)
    types = [message.get_type() for message in vehicle.get_commands()]
    assert vehicle.mode == PX4_OFFBOARD
    assert types[0] == expected_type and types.count(expected_type) >= 20
    link.advance_time(1, Advisory(CLEAR))
    assert vehicle.mode == PX4_MISSION


@pytest.mark.parametrize(
    "state",
    [
        {"is_armed": False},
        {"landed_state": mavlink.MAV_LANDED_STATE_ON_GROUND},
        {"landed_state": mavlink.MAV_LANDED_STATE_LANDING},
        {"height": 5.0},
        {"mode": 0},
        {"mode": COPTER_LOITER},
        {"system_status": mavlink.MAV_STATE_CRITICAL},
        {"has_telemetry": False},
        {"autopilot": mavlink.MAV_AUTOPILOT_GENERIC},
        {"type": mavlink.MAV_TYPE_GROUND_ROVER},
        {"vtol_state": mavlink.MAV_VTOL_STATE_FW},
        {"type": mavlink.MAV_TYPE_FIXED_WING, "mode": 10},  # with a VTOL state: a QuadPlane
    ],
    ids=str,
)
def test_inhibited_vehicle_is_only_warned(link, state):
    vars(link.vehicle).update(state)
    link.advance_time(2, ESCAPE)
    assert not link.vehicle.get_commands()
    assert link.vehicle.get_texts() == ["traffic 12 o'clock 10 s: turn right, climb"]


def test_nothing_is_commanded_by_default(link):
    link.companion.parameters = MavlinkParameters()
    link.advance_time(2, ESCAPE)
    assert not link.vehicle.get_commands()


@pytest.mark.parametrize("pilot_mode", [COPTER_LOITER, COPTER_AUTO])
def test_change_of_mode_ends_all_commands_until_disarming(link, pilot_mode):
    link.advance_time(1, ESCAPE)
    link.vehicle.mode, link.vehicle.received = pilot_mode, []
    link.advance_time(1, ESCAPE)
    link.advance_time(1, Advisory(CLEAR))
    link.vehicle.mode = COPTER_AUTO
    link.advance_time(1, replace(ESCAPE, maneuver_id=2))
    assert not link.vehicle.get_commands()
    for link.vehicle.is_armed in (False, True):
        link.advance_time(1, ESCAPE)
    assert link.vehicle.mode == COPTER_GUIDED


def test_refused_mode_is_retried_and_then_reported(link):
    link.vehicle.accepts_modes = False
    link.advance_time(10, ESCAPE)
    assert 5 <= len(link.vehicle.get_commands()) <= 8
    assert "Avoidance: mode refused, control yielded" in link.vehicle.get_texts()


def test_mode_is_restored_when_a_lost_link_returns(link):
    link.advance_time(1, ESCAPE)
    link.is_connected = False
    link.advance_time(4, ESCAPE)
    link.advance_time(10, Advisory(CLEAR))
    link.is_connected = True
    link.advance_time(1, Advisory(CLEAR))
    assert link.vehicle.mode == COPTER_AUTO


@pytest.mark.parametrize(("time_to_collision", "min_duration"), [(10.0, 10), (math.nan, 25)])
def test_escape_is_completed_when_the_advisories_stop(link, time_to_collision, min_duration):
    link.advance_time(1, replace(ESCAPE, time_to_collision=time_to_collision))
    link.advance_time(min_duration)
    assert link.vehicle.mode == COPTER_GUIDED
    link.advance_time(6)
    assert link.vehicle.mode == COPTER_AUTO
