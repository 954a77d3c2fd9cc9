"""Stations and a fusion that exist only as their documented topics, and a console_node."""

import time

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from vision_msgs.msg import Detection2DArray

from testing.console import HttpClient
from testing.graph import STARTUP_TIMEOUT_S
from uav_detect.io.messages.detection import build_detection_array, build_header
from uav_detect.nodes.conversions.cdr import create_message


def start_console(graph, directory, **parameters):
    """Return the process and an HTTP client, once it serves."""
    process = graph.start_node(
        "console_node", data_directory=directory, **{"port": 0, **parameters}
    )
    marker = "the console is at "
    graph.wait_until(lambda: marker in process.output, STARTUP_TIMEOUT_S, "the console")
    return process, HttpClient(process.output.partition(marker)[2].split()[0])


def build_detection_message(detections, stamp_ns=None):
    """Return the Detection2DArray of a list of Detection."""
    header = build_header(create_message, stamp_ns or time.time_ns(), "camera")
    return build_detection_array(create_message, header, detections)


class FakeStation:
    """`name` is its namespace below the graph's, and may be empty."""

    def __init__(self, graph, name):
        self._prefix, self._namespace = f"{name}/" if name else "", graph.namespace
        self.detections, self.alerts = (
            graph.node.create_publisher(Detection2DArray, self._prefix + topic, 10)
            for topic in ("detections", "alerts")
        )
        self._diagnostics = graph.node.create_publisher(DiagnosticArray, "/diagnostics", 10)

    def publish_state(self, state):
        name = f"{self._namespace}/{self._prefix}ground_detector_node"
        status = DiagnosticStatus(name=name, values=[KeyValue(key="state", value=state)])
        self._diagnostics.publish(DiagnosticArray(status=[status]))
