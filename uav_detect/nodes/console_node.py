"""Serves the operator's page, records incidents and notifies the receivers."""

import ctypes
import time
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from vision_msgs.msg import Detection3DArray

from uav_detect.console.inputs import FUSION, Inputs, NodeStatus
from uav_detect.console.parameters import ConsoleParameters
from uav_detect.errors import UavDetectError
from uav_detect.fusion.station import MAX_STATION_COUNT
from uav_detect.io.messages.detection import DETECTIONS
from uav_detect.io.messages.typestore import load_typestore
from uav_detect.io.site_file import read_site
from uav_detect.nodes.conversions.console import parse_fused_scan, parse_status
from uav_detect.nodes.lifecycle_base import ERROR, OK, WARN, BaseNode, DiagnosticReport, run_node
from uav_detect.nodes.transport.raw_subscription import RawSubscription
from uav_detect.nodes.transport.station_link import POLLED_QOS, StationLink

_LIBC = ctypes.CDLL(None)
_M_ARENA_MAX = -8  # see mallopt(3)
_UPDATE_PERIOD_S = 0.1
_TRIM_PERIOD_S = 2.0
_DISCOVERY_PERIOD_S = 0.25
_DIAGNOSTICS_QOS = QoSProfile(depth=200, reliability=ReliabilityPolicy.BEST_EFFORT)


class ConsoleNode(BaseNode):
    read_only_parameters = tuple(ConsoleParameters.get_declarations())

    def __init__(self) -> None:
        super().__init__("console_node", ConsoleParameters)
        self._namespace = self.get_namespace().rstrip("/")

    def create_subscription(
        self, msg_type: Any, topic: str, callback: Any, qos_profile: Any, **options: Any
    ) -> Any:
        """Omit the handlers that log incompatible QoS, except for `alerts`.

        The others are best effort or match their publisher. With 16 stations, waiting on their
        handlers takes the executor as much time as all the rest of the node.
        """
        if (callbacks := options.get("event_callbacks")) and not topic.endswith("/alerts"):
            callbacks.use_default_callbacks = False
        return super().create_subscription(msg_type, topic, callback, qos_profile, **options)

    def create_resources(self) -> None:
        if not find_spec("aiohttp") or not find_spec("paho"):
            raise UavDetectError("the console needs two packages: pip install aiohttp paho-mqtt")
        path = self.settings.stations
        self._site = read_site(Path(path).expanduser()) if path else None
        if self.settings.cot_url:
            origin = self._site and self._site.origin
            missing = "the site has no 'origin', so cot_url gets chat messages and no positions"
            if warning := origin.datum_warning if origin else missing:
                self.get_logger().warning(warning)
        load_typestore()

    def start_processing(self) -> None:
        from uav_detect.console.service import ConsoleService  # imports the optional packages

        with ExitStack() as stack:
            self._service = ConsoleService(self.settings, self._site, time.monotonic())
            stack.callback(self._service.close)
            self._tracks = RawSubscription(self, Detection3DArray, "tracks", POLLED_QOS)
            stack.callback(self._tracks.close)
            self._statuses = RawSubscription(
                self, DiagnosticArray, "/diagnostics", _DIAGNOSTICS_QOS
            )
            stack.callback(self._statuses.close)
            self._links: dict[str, StationLink] = {}  # by namespace
            self._camera_names: list[str] = []
            stack.callback(self._close_links)
            timers = [self.create_steady_timer(_UPDATE_PERIOD_S, self._update_console)]
            # Freed images leave about 40 MB of gaps in the heap, which free() does not release.
            timers.append(self.create_steady_timer(_TRIM_PERIOD_S, lambda: _LIBC.malloc_trim(0)))
            if self._site:
                for name, entry in self._site.entries.items():
                    self._add_link(name, f"/{name}", entry.launch.get("image_topic", ""))
                self._camera_names = list(self._site.entries)
            else:
                self._add_link(self._namespace.rpartition("/")[2] or "camera", "")
                timers.append(self.create_steady_timer(_DISCOVERY_PERIOD_S, self._discover_cameras))
            for timer in timers:
                stack.callback(self.destroy_timer, timer)
            self._active_resources = stack.pop_all()
        self.get_logger().info(f"the console is at {self._service.url}")

    def stop_processing(self) -> None:
        self._active_resources.close()

    def build_diagnostics(self) -> DiagnosticReport:
        console = self._service.console
        state = console.state
        values = {
            "url": self._service.url,
            "cameras": len(state["cameras"]),
            "open_incidents": sum(not item["end_time"] for item in state["incidents"]),
            "faults": len(state["faults"]),
        }
        level = ERROR if console.store.error else WARN if state["problems"] else OK
        return DiagnosticReport(level, "; ".join(state["problems"]) or "serving", values)

    def _update_console(self) -> None:
        inputs = Inputs(scans=list(map(parse_fused_scan, self._tracks.take_messages()[-1:])))
        for link in self._links.values():
            link.collect_inputs(inputs)
        for scan in (*inputs.scans, *inputs.alerts):
            if scan.source not in (FUSION, *self._camera_names):
                self._camera_names.append(scan.source)
        inputs.discovered_cameras, inputs.statuses = list(self._camera_names), self._take_statuses()
        requests = self._service.process_inputs(inputs, time.monotonic())
        for link in self._links.values():
            link.apply_requests(requests)

    def _take_statuses(self) -> list[NodeStatus]:
        statuses = []
        for raw in self._statuses.take_messages():
            for status in deserialize_message(raw, DiagnosticArray).status:
                namespace, _, node = f"/{status.name.lstrip('/')}".rpartition("/")
                link = self._links.get(namespace)
                if (namespace, node) == (self._namespace, "fusion_node"):
                    statuses.append(parse_status(FUSION, status))
                elif link and link.name in self._camera_names:
                    # The console's own namespace also holds nodes that are no part of a station.
                    is_station_node = "detector" in node or "camera" in node
                    if is_station_node or namespace != self._namespace:
                        statuses.append(parse_status(link.name, status))
        return statuses

    def _discover_cameras(self) -> None:
        """Add each namespace, in or below the node's own, in which `alerts` is published."""
        for topic, type_names in self.get_topic_names_and_types():
            namespace, _, base_name = topic.rpartition("/")
            is_inside = topic.startswith(f"{self._namespace}/")
            is_alerts = base_name == "alerts" and DETECTIONS in type_names
            if is_inside and is_alerts and self.count_publishers(topic):
                if namespace not in self._links and len(self._links) < MAX_STATION_COUNT:
                    path = namespace.removeprefix(self._namespace)
                    self._add_link(path[1:].replace("/", "_"), path)
                link = self._links.get(namespace)
                if link and link.name not in self._camera_names:
                    self._camera_names.append(link.name)

    def _add_link(self, name: str, path: str, image_topic: str = "") -> None:
        namespace = self._namespace + path
        self._links[namespace] = StationLink(self, name, namespace, image_topic)

    def _close_links(self) -> None:
        while self._links:
            self._links.popitem()[1].close()


def main() -> None:
    # One malloc arena, so that each thread reuses the image buffers that another has freed.
    _LIBC.mallopt(_M_ARENA_MAX, 1)
    run_node(ConsoleNode)


if __name__ == "__main__":
    main()
