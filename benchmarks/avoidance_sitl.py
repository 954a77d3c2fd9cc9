"""Flies avoidance_node and mavlink_node against ArduPilot SITL, with an ideal 60-degree camera.

BINARY is arducopter or arduplane, and DEFAULTS its parameter file. SITL listens on every
interface, so run this in a network namespace of its own.
"""

import math
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pymap3d
from diagnostic_msgs.msg import DiagnosticArray
from pymavlink import mavutil
from pymavlink.dialects.v20 import common as mavlink
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2

from testing.avoidance.exact_measurement import measure_intruder
from testing.avoidance.fast_time import create_results, record_separation
from testing.graph import RosGraphFixture
from testing.processes import Process
from uav_detect.intruder.avoidance.camera_report import INTRUDER_DTYPE, CameraReport
from uav_detect.io.messages.avoidance import build_camera_view, build_intruders
from uav_detect.io.messages.detection import build_header
from uav_detect.motion.imu_sample import OPTICAL_TO_BODY
from uav_detect.nodes.conversions.cdr import create_message

HOME, HEIGHT_M = (47.0, 8.0, 400.0), 70.0
FIELD_OF_VIEW_DEG, FOCAL_LENGTH_PX = (60.0, 36.0), 1108.0
INTRUDER_SPEED_M_S, COLLISION_TIME_S = 50.0, 18.0
COPTER_SPEED_M_S, TIMEOUT_S = 5.0, 300.0


class SitlFlight:
    """The ground station and the camera. Positions are north, west and up from home, in metres."""

    def __init__(self, graph, is_copter):
        self._graph, self._is_copter = graph, is_copter
        self._clouds = graph.create_matched_publisher("intruders", PointCloud2)
        self._views = graph.create_matched_publisher("camera_view", DiagnosticArray)
        self.link = mavutil.mavlink_connection("tcp:127.0.0.1:5760", retries=30)
        self.link.wait_heartbeat()
        self.link.mav.request_data_stream_send(1, 1, mavlink.MAV_DATA_STREAM_ALL, 10, 1)
        self.time, self.position, self.velocity = 0.0, np.zeros(3), np.zeros(3)
        self.intruder, self.result = None, create_results(())

    def fly_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"still in {self.link.flightmode} at {self.position}")
            message = self.link.recv_match(blocking=True, timeout=1)
            kind = message.get_type() if message else ""
            if kind == "STATUSTEXT":
                print(f"  {self.time:6.1f} s, {self.link.flightmode}: {message.text}", flush=True)
            elif kind == "MISSION_REQUEST":
                self._send_mission_item(message.seq)
            elif kind == "GLOBAL_POSITION_INT" and "ATTITUDE" in self.link.messages:
                east, north, _ = pymap3d.geodetic2enu(
                    message.lat / 1e7, message.lon / 1e7, HOME[2], *HOME
                )
                self.time, self.position = (
                    message.time_boot_ms / 1000,
                    np.array([north, -east, message.relative_alt / 1000]),
                )
                self.velocity = np.array([message.vx, -message.vy, -message.vz]) / 100
                self._publish_frame()

    def fly_for(self, duration):
        end_time = self.time + duration
        self.fly_until(lambda: self.time > end_time)

    def take_off(self):
        self.link.param_set_send("SIM_SPEEDUP", 10)
        self.fly_for(25)
        self.link.mav.mission_count_send(1, 1, 3)
        self.fly_for(3)
        self.link.set_mode("GUIDED" if self._is_copter else "AUTO")
        while not self.link.motors_armed():
            self.link.arducopter_arm()
            self.fly_for(2)
        self.link.mav.command_long_send(1, 1, mavlink.MAV_CMD_MISSION_START, *[0] * 8)
        self.fly_until(lambda: self.position[2] > HEIGHT_M - 5)
        self.link.param_set_send("SIM_SPEEDUP", 1)

    def start_encounter(self):
        """After steady flight, put an intruder head-on, 10 m above."""
        self._graph.statuses.clear()
        self.fly_until(
            lambda: self._graph.get_values("mavlink_node").get("imu_rate_hz", "0")[0] != "0"
        )
        if self._is_copter:  # at its default speed, the tilt takes the horizon out of view
            speed = mavlink.MAV_CMD_DO_CHANGE_SPEED, 0, 1, COPTER_SPEED_M_S, -1, 0, 0, 0, 0
            self.fly_for(3)
            self.link.mav.command_long_send(1, 1, *speed)
        self.fly_for(12)
        own = self.velocity * (1, 1, 0)
        velocity = -INTRUDER_SPEED_M_S * own / np.linalg.norm(own)
        start = self.position + (own - velocity) * COLLISION_TIME_S + (0, 0, 10)
        self.intruder, self.result = (start - velocity * self.time, velocity), create_results(())
        self.fly_until(lambda: self.link.flightmode == "GUIDED")

    def _send_mission_item(self, index):
        command = mavlink.MAV_CMD_NAV_TAKEOFF if index == 1 else mavlink.MAV_CMD_NAV_WAYPOINT
        position = round((HOME[0] + 0.1 * index) * 1e7), round(HOME[1] * 1e7), HEIGHT_M
        frame, pitch = mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT, 15 * (index == 1)
        self.link.mav.mission_item_int_send(
            1, 1, index, frame, command, 0, 1, pitch, 0, 0, 0, *position
        )

    def _publish_frame(self):
        angles, rows = self.link.messages["ATTITUDE"], []
        attitude = Rotation.from_euler("ZYX", [-angles.yaw, -angles.pitch, angles.roll])
        if self.intruder:
            (start, velocity), axes = self.intruder, attitude.as_matrix() @ OPTICAL_TO_BODY
            record_separation(self.result, offset := start + velocity * self.time - self.position)
            row = measure_intruder(1, offset @ axes, (velocity - self.velocity) @ axes)
            rows = [row] if (2 * abs(np.degrees(row[1:3])) < FIELD_OF_VIEW_DEG).all() else []
        header, orientation = (
            build_header(create_message, time.time_ns(), "nose"),
            tuple(attitude.as_quat()),
        )
        report = CameraReport(
            time.time(),
            "watching",
            math.inf,
            (0, 0, 0),
            FIELD_OF_VIEW_DEG,
            FOCAL_LENGTH_PX,
            orientation,
        )
        self._clouds.publish(
            build_intruders(create_message, header, np.array(rows, INTRUDER_DTYPE))
        )
        self._views.publish(build_camera_view(create_message, header, report))


def fly_scenarios(flight, start_companion):
    link, companion = flight.link, start_companion()
    print("An escape")
    flight.start_encounter()
    flight.fly_until(lambda: link.flightmode == "AUTO")
    distance, offset = flight.result["distance"], flight.result["height_offset"]
    print(f"  missed by {distance:.0f} m, and {offset:.0f} m in height")

    print("The pilot selects AUTO during an escape")
    flight.start_encounter()
    flight.fly_for(3)
    link.set_mode("AUTO")
    flight.fly_for(25)
    print(f"  the mode is {link.flightmode}")

    print("mavlink_node is killed during an escape")
    companion.terminate_and_wait()
    companion = start_companion()
    flight.start_encounter()
    flight.fly_for(5)
    companion.kill()
    origin = flight.position
    for _ in range(4):
        flight.fly_for(12)
        print(
            f"  {link.flightmode}, {np.linalg.norm(flight.position - origin):.0f} m on, "
            f"{np.linalg.norm(flight.velocity):.1f} m/s, {flight.position[2]:.0f} m high"
        )


@click.command(help=__doc__)
@click.argument("binary", required=False, type=click.Path(exists=True, resolve_path=True))
@click.argument("defaults", required=False, type=click.Path(exists=True, resolve_path=True))
def main(binary, defaults):
    if not defaults:
        print("skipped: it needs a SITL binary and its parameter file")
        return
    is_plane = "plane" in Path(binary).name
    command = [binary, "--model", "plane" if is_plane else "+", "--defaults", defaults]
    command += ["--home", ",".join(map(str, (*HOME, 0)))]
    with ExitStack() as stack:
        stack.enter_context(Process(command, cwd=stack.enter_context(TemporaryDirectory())))
        graph = stack.enter_context(RosGraphFixture())
        graph.start_node("avoidance_node")
        flight = SitlFlight(graph, not is_plane)
        flight.take_off()
        fly_scenarios(
            flight,
            lambda: graph.start_node(
                "mavlink_node", connection="tcp:127.0.0.1:5762", allow_control=True
            ),
        )


if __name__ == "__main__":
    main()
