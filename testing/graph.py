"""Nodes as processes, and a probe node that subscribes, publishes and calls services."""

import array
import itertools
import json
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import ListParameters
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CompressedImage, Image

from testing.processes import Process, wait_until
from uav_detect.io.messages.detection import build_header
from uav_detect.nodes.conversions.cdr import create_message
from uav_detect.nodes.transport.fastdds_profile import use_image_profile
from uav_detect.runtime.ros_environment import build_dds_isolation_variables

STARTUP_TIMEOUT_S = 240.0  # for a node to start, which may include compiling on a busy machine
_DISCOVERY_RETRY_PERIOD_S = 2.0

_fixture_numbers = itertools.count()


class RosGraphFixture:
    """Everything lives in a namespace of its own, to which topic names are relative."""

    def __init__(self):
        os.environ.update(build_dds_isolation_variables())
        self.namespace = f"/rig{os.getpid()}_{next(_fixture_numbers)}"
        self.processes = []
        self.statuses = []
        """Every DiagnosticStatus from the namespace, oldest first."""
        self._clients = {}
        self._context = rclpy.Context()
        with use_image_profile():
            rclpy.init(args=[], context=self._context)
            self.node = rclpy.create_node("probe", namespace=self.namespace, context=self._context)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 100)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._spinning = True
        self._thread = threading.Thread(target=self._spin_executor, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            process.terminate_and_wait()
        self._spinning = False
        self._thread.join()
        self._executor.shutdown()
        self.node.destroy_node()
        rclpy.shutdown(context=self._context)

    def start_node(self, node, *arguments, under="", environment=None, prefix=(), **parameters):
        """Start one of the package's nodes by name, or a script by its path."""
        program = [node] if isinstance(node, Path) else ["-m", f"uav_detect.nodes.{node}"]
        command = [*prefix, sys.executable, *program, "--ros-args", *arguments]
        command += ["-r", f"__ns:={self.namespace}/{under}".rstrip("/")]
        for name, value in parameters.items():
            command += ["-p", f"{name}:={json.dumps(value, default=str, ensure_ascii=False)}"]
        self.processes.append(Process(command, environment))
        return self.processes[-1]

    def collect_messages(self, topic, kind, qos=1000, keep=lambda message: message, **options):
        """Return a list that fills with the topic's messages, each transformed by `keep`."""
        messages = []
        self.node.create_subscription(
            kind, topic, lambda m: messages.append(keep(m)), qos, **options
        )
        return messages

    def create_matched_publisher(self, topic="image_raw", kind=Image, qos=10):
        """Return a publisher once a node has subscribed, and has discovered the publisher."""
        publisher = self.node.create_publisher(kind, topic, qos)
        self.wait_until(
            publisher.get_subscription_count, STARTUP_TIMEOUT_S, f"a subscriber to {topic}"
        )
        self.wait_until(
            lambda: self._ping_subscribers(publisher.topic_name),
            STARTUP_TIMEOUT_S,
            f"a response from each subscriber to {topic}",
        )
        return publisher

    def wait_for_publishers(self, *topics):
        """Return once the probe has discovered a publisher on each topic."""
        names = list(map(self.node.resolve_topic_name, topics))
        self.wait_until(
            lambda: all(map(self.node.count_publishers, names)),
            STARTUP_TIMEOUT_S,
            f"publishers on {', '.join(topics)}",
        )

    def call_service(self, service, kind, **request):
        """Call a node's service, named as `node/service`, and return the response."""
        if service not in self._clients:
            self._clients[service] = self.node.create_client(kind, service)
            # A server drops its response to a client that it has not yet discovered.
            node = service.rpartition("/")[0]
            self.wait_until(lambda: self._ping_node(node), STARTUP_TIMEOUT_S, f"{node} to respond")
        client = self._clients[service]
        self.wait_until(client.service_is_ready, STARTUP_TIMEOUT_S, service)
        future = client.call_async(kind.Request(**request))
        self.wait_until(future.done, description=service)
        return future.result()

    def request_transition(self, node, label):
        """Request a lifecycle transition, and return whether it succeeded."""
        step = Transition(label=label)
        return self.call_service(f"{node}/change_state", ChangeState, transition=step).success

    def get_status(self, node):
        """Return a node's latest diagnostics, or None."""
        name = f"{self.namespace}/{node}"
        return next((status for status in reversed(self.statuses) if status.name == name), None)

    def get_values(self, node):
        status = self.get_status(node)
        return {pair.key: pair.value for pair in status.values} if status else {}

    def wait_for_diagnostic(self, node, words, timeout=STARTUP_TIMEOUT_S):
        """Return the node's diagnostics once their message contains `words`."""

        def find_status():
            status = self.get_status(node)
            return status if status and words in status.message else None

        return self.wait_until(find_status, timeout, f"{node} to say '{words}'")

    def wait_until(self, condition, timeout=30.0, description="the condition"):
        try:
            return wait_until(condition, timeout, description)
        except TimeoutError as error:
            logs = [process.output for process in self.processes]
            messages = [f"{status.name}: {status.message}" for status in self.statuses[-4:]]
            raise TimeoutError("\n".join([str(error), *logs, *messages])) from None

    def _ping_subscribers(self, topic):
        """Return whether the node of each subscription to `topic` answers a ping."""
        endpoints = self.node.get_subscriptions_info_by_topic(topic)
        nodes = {f"{item.node_namespace.rstrip('/')}/{item.node_name}" for item in endpoints}
        # A node that is not yet discovered has a placeholder as its namespace.
        return nodes and all(node.startswith("/") and self._ping_node(node) for node in nodes)

    def _ping_node(self, node):
        """Return whether `node` answers a new service client.

        DDS announces the probe's endpoints in order, so such a node has discovered all older ones.
        """
        client = self.node.create_client(ListParameters, f"{node}/list_parameters")
        try:
            wait_until(client.service_is_ready, _DISCOVERY_RETRY_PERIOD_S)
            future = client.call_async(ListParameters.Request())
            return wait_until(future.done, _DISCOVERY_RETRY_PERIOD_S)
        except TimeoutError:
            return False
        finally:
            self.node.destroy_client(client)

    def _on_diagnostics(self, message):
        self.statuses += [s for s in message.status if s.name.startswith(f"{self.namespace}/")]

    def _spin_executor(self):
        while self._spinning:
            # Another thread may destroy what the executor is waiting on.
            with suppress(rclpy.executors.InvalidHandle):
                self._executor.spin_once(timeout_sec=0.05)


def get_stamp_ns(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def build_image_message(fields, nanoseconds):
    """Return the message for the fields from `footage.encode_image` or `compress_image`."""
    kind = CompressedImage if hasattr(fields, "format") else Image
    data = array.array("B", fields.data.tobytes())
    values = {
        key: value for key, value in vars(fields).items() if key not in ("type_name", "index")
    }
    return kind(**values | {"data": data}, header=build_header(create_message, nanoseconds, "eye"))
