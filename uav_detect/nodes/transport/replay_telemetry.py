"""A replayed frame's IMU samples and odometry, as one message for which the detector can wait.

Two topics have no common order, so `imu` itself would make a replay's results vary.
"""

import json
import threading
from dataclasses import replace
from typing import Any

from rclpy.node import Node
from std_msgs.msg import String

from uav_detect.errors import UavDetectError
from uav_detect.io.frame import Frame
from uav_detect.nodes.transport.qos import LATCHED_QOS

TELEMETRY_TOPIC = "replay_telemetry"

_TIMEOUT_S = 30.0


def build_telemetry(frame: Frame) -> String:
    return String(data=json.dumps([frame.nanoseconds, frame.imu_samples, frame.odometry]))


class TelemetrySubscriber:
    def __init__(self, node: Node) -> None:
        self._node, self._condition = node, threading.Condition()
        self._latest: list[Any] = [None, (), None]
        node.create_subscription(String, TELEMETRY_TOPIC, self._on_message, LATCHED_QOS)

    def attach_telemetry(self, frame: Frame) -> Frame:
        """Wait for the telemetry of `frame`, unless its publisher sends none."""
        if not self._node.count_publishers(self._node.resolve_topic_name(TELEMETRY_TOPIC)):
            return frame
        with self._condition:
            if not self._condition.wait_for(
                lambda: self._latest[0] == frame.nanoseconds, _TIMEOUT_S
            ):
                raise UavDetectError(f"'{TELEMETRY_TOPIC}' lacks the frame at {frame.stamp:.3f} s")
            (_, samples, odometry), self._latest = self._latest, [None, (), None]
        return replace(frame, imu_samples=tuple(samples), odometry=odometry)

    def _on_message(self, message: String) -> None:
        with self._condition:
            self._latest = json.loads(message.data)
            self._condition.notify()
