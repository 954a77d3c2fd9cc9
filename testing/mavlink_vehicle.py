"""A scripted MAVLink vehicle, with or without a socket."""

import math
import threading
import time

from pymavlink import mavutil
from pymavlink.dialects.v20 import common as mavlink

from uav_detect.intruder.avoidance.advisory import THREAT, Advisory

SYSTEM_ID, HOME = 7, (47.0, 8.0)
COPTER_AUTO, COPTER_GUIDED, COPTER_LOITER = 3, 4, 5
ESCAPE = Advisory(
    THREAT, bearing=0.0, time_to_collision=10.0, maneuver_id=1, maneuver="turn right, climb",
    turn=math.pi / 2, speed=12.0, climb_rate=2.5, target_height=120.0,
)  # fmt: skip


class ScriptedVehicle:
    """An ArduCopter that flies north in AUTO. Tests change its attributes."""

    def __init__(self, file, get_boot_time):
        self.protocol, self.get_boot_time = mavlink.MAVLink(file, SYSTEM_ID, 1), get_boot_time
        self.autopilot, self.type = mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA, mavlink.MAV_TYPE_QUADROTOR
        self.mode, self.is_armed, self.accepts_modes = COPTER_AUTO, True, True
        self.system_status, self.landed_state = (
            mavlink.MAV_STATE_ACTIVE,
            mavlink.MAV_LANDED_STATE_IN_AIR,
        )
        self.vtol_state, self.height, self.has_telemetry = mavlink.MAV_VTOL_STATE_MC, 60.0, True
        self.quaternion, self.rates = (1, 0, 0, 0), (0, 0, 0)
        self.received = []

    def send_state(self):
        protocol, milliseconds = self.protocol, round(self.get_boot_time() * 1000)
        base_mode = mavlink.MAV_MODE_FLAG_SAFETY_ARMED * self.is_armed
        protocol.heartbeat_send(self.type, self.autopilot, base_mode, self.mode, self.system_status)
        if self.has_telemetry:
            position = [round(angle * 1e7) for angle in HOME]
            protocol.global_position_int_send(
                milliseconds, *position, 0, round(self.height * 1000), 1000, 0, 0, 0
            )
            protocol.attitude_quaternion_send(milliseconds, *self.quaternion, *self.rates)
            protocol.extended_sys_state_send(self.vtol_state, self.landed_state)

    def receive_message(self, message):
        self.received.append(message)
        if message.get_type() == "TIMESYNC":
            self.protocol.timesync_send(round(self.get_boot_time() * 1e9), message.ts1)
        elif getattr(message, "command", 0) == mavlink.MAV_CMD_DO_SET_MODE and self.accepts_modes:
            main_mode, sub_mode = int(message.param2), int(message.param3)
            is_px4 = self.autopilot == mavlink.MAV_AUTOPILOT_PX4
            self.mode = main_mode << 16 | sub_mode << 24 if is_px4 else main_mode

    def get_texts(self):
        return [message.text for message in self.received if message.get_type() == "STATUSTEXT"]

    def get_commands(self):
        """Return every received message that could move the vehicle."""
        return [
            message
            for message in self.received
            if message.get_type() not in ("HEARTBEAT", "TIMESYNC", "STATUSTEXT")
            and getattr(message, "command", 0) != mavlink.MAV_CMD_SET_MESSAGE_INTERVAL
        ]


class ListeningVehicle(ScriptedVehicle):
    """Serves pymavlink's `udpin` or `tcpin` on loopback, and sends its state at 20 Hz."""

    def __init__(self, scheme="udp", port=0):
        self._server = mavutil.mavlink_connection(f"{scheme}in:127.0.0.1:{port}")
        self.port = (self._server.port if scheme == "udp" else self._server.listen).getsockname()[1]
        self.address = f"{'udpout' if scheme == 'udp' else 'tcp'}:127.0.0.1:{self.port}"
        start_time = time.monotonic()
        super().__init__(self._server, lambda: time.monotonic() - start_time)
        self._stop_event, self._thread = (
            threading.Event(),
            threading.Thread(target=self._serve_connection, daemon=True),
        )

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop_event.set()
        self._thread.join()
        self._server.close()

    def _serve_connection(self):
        due_time = 0.0
        while not self._stop_event.is_set():
            if self._server.select(0.01):
                for message in self.protocol.parse_buffer(self._server.recv(4096) or b"") or ():
                    message.arrival_time = time.time()
                    self.receive_message(message)
            if time.monotonic() > due_time:
                due_time = time.monotonic() + 0.05
                self.send_state()
