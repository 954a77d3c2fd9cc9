"""Taking control of the vehicle for an escape, and giving it back."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from uav_detect.autopilot.flight_stacks import FlightStack, Setpoint, identify_flight_stack
from uav_detect.autopilot.vehicle import Vehicle
from uav_detect.intruder.avoidance.advisory import Advisory

_MIN_HEIGHT_M = 10.0
_MODE_RETRY_PERIOD_S, _MODE_TIMEOUT_S = 0.5, 3.0
_LEVEL_CLIMB_RATE_M_S = 0.5  # with which a level escape holds its height


class ControlState(Enum):
    IDLE = "idle"
    ENGAGING = "engaging"
    ESCAPING = "escaping"
    RESTORING = "restoring"
    YIELDED = "yielded"
    """A mode was set from elsewhere, or refused. Nothing is commanded until disarming."""


@dataclass
class _Escape:
    stack: FlightStack
    original_mode: int
    setpoint: Setpoint
    maneuver_id: int = 0
    setpoint_time: float = -math.inf


class EscapeController:
    """Call `follow_advisory` for each advisory and heartbeat, and at 10 Hz. Times are in s."""

    def __init__(self, vehicle: Vehicle) -> None:
        self.state = ControlState.IDLE
        self._vehicle = vehicle
        self._escape: _Escape | None = None
        self._state_time = self._mode_request_time = -math.inf

    def find_inhibition(self, time: float) -> str:
        """Return why no escape can start now, or an empty string."""
        position = self._vehicle.get_position(time)
        heartbeat, attitude, extended = (
            self._vehicle.get_message(kind, time)
            for kind in ("HEARTBEAT", "ATTITUDE_QUATERNION", "EXTENDED_SYS_STATE")
        )
        if not heartbeat:
            return "no heartbeat"
        if not (stack := identify_flight_stack(heartbeat)) or _is_vtol(heartbeat, extended):
            return "unsupported vehicle"
        if self.state is ControlState.YIELDED:
            return "yielded until disarmed"
        if not (position and attitude and extended):
            return "no telemetry"
        if not _is_armed(heartbeat) or extended.landed_state != mavlink.MAV_LANDED_STATE_IN_AIR:
            return "not in flight"
        if position.relative_alt / 1000 < _MIN_HEIGHT_M:
            return f"below {_MIN_HEIGHT_M:g} m"
        if heartbeat.system_status != mavlink.MAV_STATE_ACTIVE:
            return "in failsafe"
        return "" if heartbeat.custom_mode in stack.automatic_modes else "not in an automatic mode"

    def follow_advisory(self, advisory: Advisory | None, time: float) -> None:
        """Fly the manoeuvre of `advisory`. None, or no manoeuvre, ends an escape."""
        if not (heartbeat := self._vehicle.get_message("HEARTBEAT", time)):
            self._state_time = time  # the mode is unknown, so nothing is sent and nothing times out
            return
        if not _is_armed(heartbeat):
            self._set_state(ControlState.IDLE, time)
            return
        position = self._vehicle.get_position(time)
        attitude = self._vehicle.get_message("ATTITUDE_QUATERNION", time)
        if not (advisory and advisory.maneuver_id and position and attitude):
            advisory = None
        if self.state is ControlState.IDLE and advisory and not self.find_inhibition(time):
            stack, height = identify_flight_stack(heartbeat), position.relative_alt / 1000
            assert stack
            self._escape = _Escape(
                stack, heartbeat.custom_mode, Setpoint(0, 0, 0, height, _get_heading(attitude))
            )
            self._set_state(ControlState.ENGAGING, time)
        if escape := self._escape:
            self._advance_state(escape, heartbeat.custom_mode, bool(advisory), time)
        if escape := self._escape:
            if advisory and self.state is not ControlState.RESTORING:
                _apply_advisory(escape, advisory, attitude)
            self._send_commands(escape, position, time)

    def _advance_state(self, escape: _Escape, mode: int, is_needed: bool, time: float) -> None:
        is_escape_mode, is_original = mode == escape.stack.escape_mode, mode == escape.original_mode
        has_timed_out = time - self._state_time > _MODE_TIMEOUT_S
        if not is_escape_mode and (self.state is ControlState.ESCAPING or not is_original):
            self._set_state(ControlState.YIELDED, time, "Avoidance: mode changed, control yielded")
        elif self.state is ControlState.ENGAGING and is_escape_mode:
            self._set_state(ControlState.ESCAPING, time, "Avoidance: flying the escape")
        elif self.state is ControlState.RESTORING and is_original:
            self._set_state(ControlState.IDLE, time, "Avoidance: previous mode restored")
        elif self.state is not ControlState.ESCAPING and has_timed_out:
            self._set_state(ControlState.YIELDED, time, "Avoidance: mode refused, control yielded")
        if self.state is ControlState.ESCAPING and not is_needed:
            escape.setpoint, escape.setpoint_time = escape.setpoint._replace(speed=0.0), -math.inf
            self._set_state(ControlState.RESTORING, time)

    def _send_commands(self, escape: _Escape, position: Any, time: float) -> None:
        stack, is_engaging = escape.stack, self.state is ControlState.ENGAGING
        is_due = time - escape.setpoint_time >= stack.setpoint_period_s
        if position and is_due and (stack.needs_setpoint_first or not is_engaging):
            escape.setpoint_time = time
            stack.send_setpoint(self._vehicle, escape.setpoint, position)
        is_due = time - self._mode_request_time >= _MODE_RETRY_PERIOD_S
        if is_due and self.state is not ControlState.ESCAPING:
            self._mode_request_time = time
            stack.send_mode(
                self._vehicle, stack.escape_mode if is_engaging else escape.original_mode
            )

    def _set_state(self, state: ControlState, time: float, text: str = "") -> None:
        self.state, self._state_time, self._mode_request_time = state, time, -math.inf
        if state in (ControlState.IDLE, ControlState.YIELDED):
            self._escape = None
        if text:
            self._vehicle.send_text(mavlink.MAV_SEVERITY_WARNING, text)


def _apply_advisory(escape: _Escape, advisory: Advisory, attitude: Any) -> None:
    """Fix the course once for each manoeuvre: without an IMU, the advised turn never shrinks."""
    setpoint = escape.setpoint
    if advisory.maneuver_id != escape.maneuver_id:
        escape.maneuver_id, escape.setpoint_time = advisory.maneuver_id, -math.inf
        setpoint = setpoint._replace(
            course=_get_heading(attitude) + advisory.turn, speed=advisory.speed
        )
    if math.isfinite(advisory.target_height):
        climb_rate = max(abs(advisory.climb_rate), _LEVEL_CLIMB_RATE_M_S)
        setpoint = setpoint._replace(height=advisory.target_height, max_climb_rate=climb_rate)
    escape.setpoint = setpoint


def _is_armed(heartbeat: Any) -> bool:
    return bool(heartbeat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)


def _is_vtol(heartbeat: Any, extended: Any) -> bool:
    """ArduCopter reports MAV_VTOL_STATE_MC, and a QuadPlane reports MAV_TYPE_FIXED_WING."""
    state = extended.vtol_state if extended else mavlink.MAV_VTOL_STATE_UNDEFINED
    is_fixed_wing = heartbeat.type == mavlink.MAV_TYPE_FIXED_WING
    return bool(state and (is_fixed_wing or state != mavlink.MAV_VTOL_STATE_MC))


def _get_heading(attitude: Any) -> float:
    w, x, y, z = attitude.q1, attitude.q2, attitude.q3, attitude.q4
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
