"""The building blocks of the launch files. This module needs launch_ros, and imports no node."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from launch.actions import (
    DeclareLaunchArgument,
    EmitEvent,
    ExecuteProcess,
    GroupAction,
    OpaqueFunction,
    RegisterEventHandler,
    TimerAction,
)
from launch.event_handlers import OnShutdown
from launch.events import matches_action
from launch.events.process import ShutdownProcess
from launch.logging import get_logger
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.utilities import prefix_namespace

from launch import LaunchDescription
from uav_detect.errors import UavDetectError
from uav_detect.io.sources.credentials import SECRET_VARIABLE_PREFIX, extract_secrets
from uav_detect.io.sources.factory import SourceSpec
from uav_detect.nodes import EXIT_BAD_INPUT
from uav_detect.pipelines.parameter_files import (
    NODES,
    get_mask_device_size,
    get_parameter_type,
    is_node_parameter,
    read_parameters,
)

CAMERA = "camera_node"
COMMON_ARGUMENTS = {
    "namespace": "The camera's namespace",
    "params": "A parameter file, or the name of a preset",
    "camera_info_url": "The camera's calibration file",
}
SOURCE_ARGUMENTS = {
    "source": "A video, image directory, bag, stream URL, device or GStreamer pipeline",
    "image_topic": "In place of source: the images of a camera driver that already runs",
}

_RESTART_DELAY_S = 1.0


def build_description(arguments: Mapping[str, str], add_nodes: Callable[..., None]) -> Any:
    """Declare `arguments`, empty by default, and call `add_nodes(group, **their values)`."""

    def start_group(context: Any) -> list[Any]:
        group = NodeGroup(context)
        try:
            add_nodes(group, **{name: context.launch_configurations[name] for name in arguments})
        except UavDetectError as error:
            return [_report_failure(str(error))]
        return group.actions

    declarations = (
        DeclareLaunchArgument(name, default_value="", description=description)
        for name, description in arguments.items()
    )
    # The scope keeps our empty defaults out of a launch file that includes this one.
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=start_group)])])


class NodeGroup:
    """The nodes of one launch file. They restart and stop without affecting any other process."""

    def __init__(self, context: Any) -> None:
        self.actions: list[Any] = []
        self._context = context
        self._running_actions: list[Any] = []
        self._is_stopping = False

    def resolve_address(self, namespace: str, executable: str) -> str:
        """Return a node's full name, inside the namespace that an including launch has pushed."""
        parent_namespace = self._context.launch_configurations.get("ros_namespace")
        full_namespace = prefix_namespace(parent_namespace, namespace or None) or ""
        return "/" + f"{full_namespace.strip('/')}/{executable}".lstrip("/")

    def read_values(
        self, executable: str, namespace: str, files: Sequence[str], *, required: bool = False
    ) -> dict[str, Any]:
        """Return a node's values from `files`, later over earlier. ROS itself would only warn."""
        address = self.resolve_address(namespace, executable)
        values: dict[str, Any] = {}
        for file in filter(None, files):
            values |= read_parameters(file, executable, address, required=required)
        return values

    def add_camera_and_detector(
        self,
        executable: str,
        *,
        namespace: str = "",
        source: str = "",
        image_topic: str = "",
        params: str = "",
        camera_info_url: str = "",
        site_params: str = "",
        device_size: tuple[int, ...] | None = None,
        camera_overrides: Mapping[str, Any] | None = None,
        detector_overrides: Mapping[str, Any] | None = None,
        remappings: Sequence[tuple[str, str]] = (),
        is_required: bool = True,
        is_params_used: bool = False,
    ) -> None:
        """Add a detector, and a camera node unless `image_topic` names another driver's images.

        Values come from `site_params`, then `params`, then the arguments and overrides. Unless the
        pair `is_required`, the files may be for other nodes, and the group outlives the pair.
        `is_params_used` means that another node reads them. `remappings` are the detector's.
        """
        files = site_params, params
        camera = self.read_values(CAMERA, namespace, files)
        detector = self.read_values(
            executable, namespace, files, required=is_required and not (camera or is_params_used)
        )
        detector |= detector_overrides or {}
        # A camera node publishes the calibration. Without one, the detector reads the file.
        url = (
            camera_info_url or detector.pop("camera_info_url", "") or camera.get("camera_info_url")
        )
        if image_topic:
            if source:
                raise UavDetectError("give source:= or image_topic:=, not both")
            base_topic = re.sub(r"/(compressed|ffmpeg|foxglove)$", "", image_topic)
            info_topic = re.sub(r"[^/]*$", "camera_info", base_topic, count=1)
            remappings = [*remappings, ("image_raw", image_topic), ("camera_info", info_topic)]
            detector["camera_info_url"] = url or ""
            self.add_node(executable, namespace, detector, is_required, remappings=remappings)
            return
        detector.pop("camera_info_url", None)
        overrides = {"source": source, "camera_info_url": url, **(camera_overrides or {})}
        camera |= {name: value for name, value in overrides.items() if value}
        if not camera.get("source"):
            raise UavDetectError(
                "give source:=<video, directory, bag, URL or device> or image_topic:="
            )
        if device_size and not (camera.get("width") or camera.get("height")):
            camera["width"], camera["height"] = device_size
        camera |= get_mask_device_size(camera, detector)
        camera["source"], secrets = extract_secrets(camera["source"])
        self.add_node(executable, namespace, detector, is_required, remappings=remappings)
        self.add_node(CAMERA, namespace, camera, is_required, secrets=secrets)

    def add_node(
        self,
        executable: str,
        namespace: str,
        values: Mapping[str, Any],
        is_required: bool = True,
        *,
        secrets: Mapping[str, str] | None = None,
        remappings: Sequence[tuple[str, str]] = (),
    ) -> None:
        """Add a node that is restarted when it exits, unless from bad input, which would recur.

        Bad input, or the end of a file source, stops the whole group if the node `is_required`.
        """
        name = self.resolve_address(namespace, executable)
        has_file_source = executable == CAMERA and _is_file(values["source"])

        def on_exit(event: Any, context: Any) -> list[Any] | None:
            self._running_actions.remove(event.action)
            if context.is_shutdown or self._is_stopping:
                return None
            if event.returncode == 0 and has_file_source:
                return self._stop_processes() if is_required else None
            # A replay that lost a node would go on with wrong results.
            if event.returncode == EXIT_BAD_INPUT or values.get("replay"):
                failure = _report_failure(f"{name} has failed; its error is above")
                return [failure, *(self._stop_processes() if is_required else [])]
            restart = OpaqueFunction(function=partial(self._restart_process, event, on_exit))
            return [TimerAction(period=_RESTART_DELAY_S, actions=[restart])]

        # Without a type, launch would parse text such as '0' or '1,2 3,4' as YAML.
        typed_values = {
            key: ParameterValue(value, value_type=str) if isinstance(value, str) else value
            for key, value in values.items()
        }
        node = Node(
            package="uav_detect",
            executable=executable,
            namespace=namespace or None,
            parameters=[typed_values] if typed_values else None,
            remappings=list(remappings) or None,
            # On Humble, additional_env also changes the launch process's own environment.
            env={**self._context.environment, **(secrets or {})},
            output="screen",
            on_exit=on_exit,
        )
        self._running_actions.append(node)
        scope = OpaqueFunction(function=partial(_drop_foreign_parameters, executable))
        self.actions.append(GroupAction([scope, node]))

    def _restart_process(self, exit_event: Any, on_exit: Any, _context: Any) -> list[Any]:
        """Repeat the resolved command, which holds the namespace, remappings and parameters."""
        if self._is_stopping:
            return []
        process = ExecuteProcess(
            cmd=exit_event.cmd,
            cwd=exit_event.cwd,
            env=exit_event.env,
            name=exit_event.process_name.rpartition("-")[0],
            prefix="",
            output="screen",
            on_exit=on_exit,
        )
        self._running_actions.append(process)
        return [process]

    def _stop_processes(self) -> list[Any]:
        self._is_stopping = True
        return [
            EmitEvent(event=ShutdownProcess(process_matcher=matches_action(action)))
            for action in self._running_actions
        ]


def _report_failure(message: str) -> Any:
    """Log `message`, and return an action that fails the launch if nothing else keeps it running.

    Raising at once would end the nodes of a launch file that includes ours.
    """

    def raise_if_idle(event: Any, _context: Any) -> None:
        if event.reason == "idle":
            raise UavDetectError(message)

    get_logger("uav_detect").error(message)
    return RegisterEventHandler(OnShutdown(on_shutdown=raise_if_idle))


def _drop_foreign_parameters(executable: str, context: Any) -> None:
    """Drop what an including launch sets for all its nodes and this one would refuse as unknown."""
    if executable in NODES:
        names = get_parameter_type(executable).get_declarations()
        context.launch_configurations["global_params"] = [
            item
            for item in context.launch_configurations.get("global_params", [])
            if not isinstance(item, tuple) or item[0] in names or is_node_parameter(item[0])
        ]


def _is_file(source: str) -> bool:
    return SECRET_VARIABLE_PREFIX not in source and SourceSpec.from_text(source).kind == "file"
