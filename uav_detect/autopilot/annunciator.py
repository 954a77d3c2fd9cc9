"""What the pilot is told, and how often."""

import math

from pymavlink.dialects.v20 import common as mavlink

from uav_detect.autopilot.vehicle import Vehicle
from uav_detect.intruder.avoidance.advisory import CLEAR, THREAT, Advisory

_THREAT_REPEAT_PERIOD_S, _MIN_THREAT_INTERVAL_S = 3.0, 0.5
_FAULT_DELAY_S, _FAULT_REPEAT_PERIOD_S = 2.0, 30.0


class Annunciator:
    """Only a threat's text holds the word 'traffic'. Times are in seconds."""

    def __init__(self, vehicle: Vehicle) -> None:
        self._vehicle = vehicle
        self._maneuver: str | None = None  # of the threat that was announced last
        self._threat_time, self._fault_due_time = -math.inf, math.inf
        self._is_fault_announced = False

    def announce_advisory(self, advisory: Advisory, time: float) -> None:
        send_text = self._vehicle.send_text
        if advisory.status == THREAT:
            is_new = advisory.maneuver != self._maneuver
            if time - self._threat_time >= (
                _MIN_THREAT_INTERVAL_S if is_new else _THREAT_REPEAT_PERIOD_S
            ):
                self._maneuver, self._threat_time = advisory.maneuver, time
                send_text(mavlink.MAV_SEVERITY_CRITICAL, advisory.format_threat())
        elif advisory.status == CLEAR and self._maneuver is not None:
            self._maneuver = None
            send_text(mavlink.MAV_SEVERITY_NOTICE, "Avoidance: clear of conflict")

        if advisory.blind_cameras:
            self._fault_due_time = min(
                self._fault_due_time,
                time + (_FAULT_REPEAT_PERIOD_S if self._is_fault_announced else _FAULT_DELAY_S),
            )
            if time >= self._fault_due_time:
                self._fault_due_time, self._is_fault_announced = math.inf, True
                send_text(
                    mavlink.MAV_SEVERITY_WARNING,
                    f"Avoidance blind: {', '.join(advisory.blind_cameras)}",
                )
        else:
            if self._is_fault_announced:
                send_text(mavlink.MAV_SEVERITY_NOTICE, "Avoidance: all cameras watching")
            self._fault_due_time, self._is_fault_announced = math.inf, False
