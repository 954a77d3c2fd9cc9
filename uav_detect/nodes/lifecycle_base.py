"""The base of every node: parameters, lifecycle and diagnostics."""

import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, ClassVar, NamedTuple, NoReturn

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from uav_detect.errors import UavDetectError
from uav_detect.io.sources.credentials import validate_runtime_value
from uav_detect.nodes import EXIT_BAD_INPUT, rclpy_adapter
from uav_detect.nodes.parameter_declaration import declare_constant, declare_settings
from uav_detect.nodes.process import RosLogHandler, initialize_ros, limit_thread_pools
from uav_detect.nodes.transport.fastdds_profile import use_image_profile
from uav_detect.nodes.transport.qos import QosOverrides
from uav_detect.parameters import Parameters
from uav_detect.pipelines.parameter_files import apply_values
from uav_detect.runtime.allocator import reuse_freed_memory
from uav_detect.runtime.redaction import format_exception, redact_uncaught_exceptions

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR

_DIAGNOSTIC_CHECK_RATE_HZ = 5  # published at 1 Hz, and immediately when the level changes
_RCL_ERROR_BACKOFF_S = 0.1


class DiagnosticReport(NamedTuple):
    level: bytes
    message: str
    values: Mapping[str, object] = {}


class BaseNode(LifecycleNode):
    """A lifecycle node. Subclasses override the five hooks, which may raise UavDetectError."""

    shared_memory_bytes: ClassVar[int] = 2**22
    """Size of the Fast DDS segment for the messages that the node publishes."""
    read_only_parameters: ClassVar[tuple[str, ...]] = ()
    """Fields of `settings` that are read only at start."""

    def __init__(self, name: str, parameter_type: type[Parameters]) -> None:
        self._qos_overrides = QosOverrides({})  # for the endpoints that rclpy itself creates
        super().__init__(name)
        self._qos_overrides = QosOverrides(rclpy_adapter.get_parameter_overrides(self))
        for key, value in self._qos_overrides.parameters.items():
            declare_constant(self, key, value, "A QoS override")
        self.settings: Any = declare_settings(
            self, name, parameter_type(), self.read_only_parameters
        )
        self.is_active = False
        self.exit_status: int | None = None
        """Set it from any thread to end the process."""
        self.resources = ExitStack()
        """Closed on cleanup, and when `create_resources` fails."""
        self._is_autostart = self.declare_flag("autostart", True, "Configure and activate at start")
        self._autostart_error: UavDetectError | None = None
        self._is_autostarting = False
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._diagnostics_publisher = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._last_report, self._diagnostic_check_count = DiagnosticReport(OK, ""), 0
        self.create_steady_timer(1 / _DIAGNOSTIC_CHECK_RATE_HZ, self._update_diagnostics)
        self.add_on_set_parameters_callback(self._on_set_parameters)

    def create_resources(self) -> None:
        """Hook of `configure`. Its publishers, subscriptions and timers are destroyed on cleanup.

        Register anything else with `self.resources`.
        """

    def start_processing(self) -> None:
        """Hook of `activate`. `settings` may have changed since `create_resources`."""

    def stop_processing(self) -> None:
        """Hook of `deactivate`: release what `start_processing` created."""

    def update_settings(self, settings: Any) -> None:
        """Apply changed settings while active. If this raises, the previous ones stay in force."""

    def build_diagnostics(self) -> DiagnosticReport:
        """Return the node's health. Called several times a second while active."""
        return DiagnosticReport(OK, "running")

    def declare_flag(self, name: str, default: bool, description: str) -> bool:
        """Declare a read-only boolean parameter and return its value. Call it in `__init__`."""
        return declare_constant(self, name, default, description)

    def create_publisher(self, msg_type: Any, topic: str, qos_profile: Any, **options: Any) -> Any:
        topic_name = self.resolve_topic_name(topic)
        qos = self._qos_overrides.apply_to_profile(topic_name, "publisher", qos_profile)
        return super().create_publisher(msg_type, topic, qos, **options)

    def create_subscription(
        self, msg_type: Any, topic: str, callback: Any, qos_profile: Any, **options: Any
    ) -> Any:
        topic_name = self.resolve_topic_name(topic)
        qos = self._qos_overrides.apply_to_profile(topic_name, "subscription", qos_profile)
        return super().create_subscription(msg_type, topic, callback, qos, **options)

    def accept_qos_overrides(self, topic: str) -> None:
        """Call it in `create_resources` for a subscription that is created later."""
        self._qos_overrides.apply_to_profile(self.resolve_topic_name(topic), "subscription", 1)

    def create_steady_timer(self, period_s: float, callback: Callable[[], None]) -> Any:
        """Create a timer that keeps running when simulated time is paused."""
        return self.create_timer(period_s, callback, clock=self._steady_clock)

    def publish_diagnostics(self, report: DiagnosticReport) -> None:
        """Publish `report` now, and log the start and end of an error."""
        previous, self._last_report = self._last_report, report
        if report.level == ERROR and (previous.level, previous.message) != (ERROR, report.message):
            self.get_logger().error(report.message)
        elif report.level != ERROR and previous.level == ERROR:
            self.get_logger().info(report.message)
        status = DiagnosticStatus(
            level=report.level,
            name=self.get_fully_qualified_name(),
            message=report.message,
            hardware_id=socket.gethostname(),
            values=[
                KeyValue(key=key, value=f"{value:.2f}" if isinstance(value, float) else str(value))
                for key, value in report.values.items()
            ],
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics_publisher.publish(array)

    def run_autostart(self) -> None:
        """Configure and activate unless `autostart` is false, and raise a hook's UavDetectError."""
        self._is_autostarting = self._is_autostart
        if self._is_autostart and self.trigger_configure() == TransitionCallbackReturn.SUCCESS:
            self.trigger_activate()
        self._is_autostarting = False
        if self._autostart_error:
            raise self._autostart_error

    def on_configure(self, state: Any) -> Any:
        permanent_entities = self._get_entities()
        result = self._run_hooks(self.create_resources, self._qos_overrides.validate_endpoints)
        with ExitStack() as stack:
            for entity, destroy_entity in self._get_entities().items():
                if entity not in permanent_entities:
                    stack.callback(destroy_entity, entity)
            stack.enter_context(self.resources.pop_all())  # closed before the entities
            self.resources.enter_context(stack.pop_all())
        if result != TransitionCallbackReturn.SUCCESS:
            self.resources.close()
        return result

    def on_activate(self, state: Any) -> Any:
        result = self._run_hooks(self.start_processing)
        self.is_active = result == TransitionCallbackReturn.SUCCESS
        return result

    def on_deactivate(self, state: Any) -> Any:
        if self.is_active:
            self.is_active = False
            self.stop_processing()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: Any) -> Any:
        self.resources.close()
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: Any) -> Any:
        self.on_deactivate(state)
        return self.on_cleanup(state)

    def destroy_node(self) -> None:
        super().destroy_node()
        rclpy_adapter.destroy_state_machine(self)

    def _run_hooks(self, *hooks: Callable[[], None]) -> Any:
        """Run `hooks` inside a transition, where rclpy would discard their exceptions."""
        try:
            for hook in hooks:
                hook()
            return TransitionCallbackReturn.SUCCESS
        except UavDetectError as error:
            if self._is_autostarting:
                self._autostart_error = error
            else:
                self.get_logger().error(str(error))
        except Exception as error:
            self.exit_on_exception(error)
        return TransitionCallbackReturn.FAILURE

    def exit_on_exception(self, error: Exception) -> None:
        """Print the traceback, and end the process with status 1."""
        sys.stderr.write(format_exception(error))
        self.exit_status = 1

    def _get_entities(self) -> dict[Any, Any]:
        """Return each publisher, subscription and timer with the method that destroys it."""
        return {
            **dict.fromkeys(self.publishers, self.destroy_publisher),
            **dict.fromkeys(self.subscriptions, self.destroy_subscription),
            **dict.fromkeys(self.timers, self.destroy_timer),
        }

    def _on_set_parameters(self, parameters: list[Any]) -> SetParametersResult:
        try:
            for parameter in parameters:
                validate_runtime_value(parameter.name, str(parameter.value))
            settings = apply_values(self.settings, {item.name: item.value for item in parameters})
            if self.is_active and settings != self.settings:
                self.update_settings(settings)
        except UavDetectError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)

    def _update_diagnostics(self) -> None:
        report = self.build_diagnostics() if self.is_active else DiagnosticReport(WARN, "inactive")
        is_due = self._diagnostic_check_count % _DIAGNOSTIC_CHECK_RATE_HZ == 0
        if is_due or report.level != self._last_report.level:
            self.publish_diagnostics(report)
        self._diagnostic_check_count += 1


def run_node(node_type: Any) -> NoReturn:
    """Run one BaseNode subclass as this process, until it sets `exit_status` or is signalled."""
    received_signals: list[int] = []
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda number, _: received_signals.append(number))
    redact_uncaught_exceptions()
    reuse_freed_memory()
    limit_thread_pools()
    node = None
    try:
        with use_image_profile(node_type.shared_memory_bytes):
            initialize_ros()
            node = node_type()
        logging.getLogger("uav_detect").addHandler(RosLogHandler(node.get_logger()))
        node.run_autostart()
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not received_signals and node.exit_status is None:
            try:
                executor.spin_once()  # the diagnostics timer bounds the wait
            except rclpy_adapter.RclError as error:  # Humble raises it for an invalid transition
                node.get_logger().error(str(error))
                time.sleep(_RCL_ERROR_BACKOFF_S)
        node.on_shutdown(None)
        exit_status = node.exit_status or 0
        executor.shutdown()
    except UavDetectError as error:
        print(f"Error: {error}", file=sys.stderr)
        exit_status = EXIT_BAD_INPUT
    if node:
        node.resources.close()
        node.destroy_node()
    rclpy.try_shutdown()
    # A thread inside the compiler or a hung camera driver would crash interpreter shutdown.
    sys.stdout.flush()
    os._exit(exit_status)
