"""ROS parameter files, matched to nodes as ROS does, but with every name checked."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from uav_detect.errors import UavDetectError, format_name_hint, prefix_errors
from uav_detect.io.text_files import read_yaml
from uav_detect.parameters import Declaration, Parameters
from uav_detect.runtime.package_paths import CONFIG_DIRECTORY

Settings = TypeVar("Settings", bound=Parameters)
_Section = tuple[str, dict[str, Any]]
"""A node name pattern such as /**/camera_node, and its values."""

# Import paths, so that one node does not import the others' modules.
NODES = {
    "camera_node": "uav_detect.io.sources.parameters:CameraParameters",
    "ground_detector_node": "uav_detect.pipelines.ground_parameters:StationParameters",
    "intruder_detector_node": "uav_detect.intruder.parameters:IntruderParameters",
    "fusion_node": "uav_detect.fusion.parameters:FusionParameters",
    "console_node": "uav_detect.console.parameters:ConsoleParameters",
    "avoidance_node": "uav_detect.intruder.avoidance.parameters:AvoidanceParameters",
    "mavlink_node": "uav_detect.autopilot.parameters:MavlinkParameters",
}
ZERO_PADDED_PATTERN = re.compile(r"[-+]?0\d+")

_VALUES_KEY = "ros__parameters"
# Parameters of ROS, of the lifecycle and of a node's input, which no detector's dataclass has.
_NODE_PARAMETER_PATTERN = re.compile(
    r"use_sim_time|start_type_description_service|autostart|replay|camera_info_url|qos_overrides\..+"
)
_MIN_KEY_SIMILARITY, _MIN_NODE_NAME_SIMILARITY = 0.8, 0.82
# Other packages use these names too, so they do not show that a section is meant for our node.
_COMMON_NAMES = {"model", "frame_id", "topic", "fps", "width", "height", "pixel_format", "loop"}
_COMMON_NAMES |= {"address", "port"}
_OPENCV_DEFAULT_SIZE = {"width": 640, "height": 480}


def get_parameter_type(node: str) -> type[Parameters]:
    module, name = NODES[node].split(":")
    return getattr(import_module(module), name)


def is_node_parameter(name: str) -> bool:
    return bool(_NODE_PARAMETER_PATTERN.fullmatch(name))


def resolve_parameter_file(name: str | Path) -> Path:
    """Return the path of a parameter file, or of the preset with that name."""
    path = Path(name).expanduser()
    presets = {preset.stem: preset for preset in CONFIG_DIRECTORY.glob("*.yaml")}
    if path.exists():
        return path
    if (stem := str(name).removesuffix(".yaml")) in presets:
        return presets[stem]
    hint = "" if "/" in stem else f"; as a preset, {format_name_hint(stem, presets)}"
    raise UavDetectError(f"the parameter file {name} does not exist{hint}")


def read_parameters(
    file: str | Path, node: str, address: str | None = None, *, required: bool = True
) -> dict[str, Any]:
    """Return the values that a file or preset gives to `node`, whose full name is `address`.

    With `required`, a file that is only for other nodes is an error. A file of bare 'name: value'
    lines is for the required node, or else for the detector.
    """
    path = resolve_parameter_file(file)
    if not (tree := read_yaml(path)):
        raise UavDetectError(f"the parameter file {path} is empty")
    with prefix_errors(path):
        if _is_flat(tree):
            return _validate_section(tree, node, False) if required or "detector" in node else {}
        sections = list(_list_sections(tree, ""))
        values: dict[str, Any] = {}
        for pattern, section in _select_sections(sections, node, address or f"/{node}", required):
            values |= _validate_section(section, node, is_shared=pattern.endswith("*"))
        return values


def validate_section_addresses(file: str | Path, addresses: Collection[str]) -> None:
    """Raise if a section names one of these nodes in a namespace that none of them has."""
    path = resolve_parameter_file(file)
    tree, names = read_yaml(path), set(map(_get_node_name, addresses))
    for pattern, _ in [] if _is_flat(tree) else _list_sections(tree, ""):
        if _get_node_name(pattern) in names and not any(_is_match(pattern, a) for a in addresses):
            hint = format_name_hint(pattern, addresses)
            raise UavDetectError(f"{path}: the section {pattern} matches no node; {hint}")


def apply_values(parameters: Settings, values: dict[str, Any]) -> Settings:
    """Return `parameters` with values from YAML or ROS, without those that only a node uses."""
    declarations = parameters.get_declarations()
    return parameters.replace_values(
        {
            name: _convert_yaml_value(value, declarations[name]) if name in declarations else value
            for name, value in values.items()
            if name in declarations or not is_node_parameter(name)
        }
    )


def get_mask_device_size(camera: Mapping[str, Any], detector: Mapping[str, Any]) -> dict[str, int]:
    """Return the camera parameters that keep a device at the size that a mask was drawn for.

    With no size given, that is OpenCV's default, and not the device's largest mode.
    """
    has_size = any(camera.get(name) for name in ("width", "height", "camera_info_url"))
    has_mask = detector.get("exclude") or detector.get("mask")
    return dict(_OPENCV_DEFAULT_SIZE) if has_mask and not has_size else {}


def _is_flat(tree: dict[Any, Any]) -> bool:
    return not any(isinstance(value, dict) for value in tree.values())


def _get_node_name(address: str) -> str:
    return address.rpartition("/")[2]


def _list_sections(tree: Any, pattern: str) -> Iterator[_Section]:
    """Yield each section. Namespaces may be nested."""
    if not isinstance(tree, dict):
        raise UavDetectError(f"'{pattern[1:]}' must stand under a node's name and '{_VALUES_KEY}:'")
    for key, value in tree.items():
        if key == _VALUES_KEY and isinstance(value, dict | None):
            yield pattern or "/**", dict(_flatten_names(value or {}, ""))
        elif get_close_matches(str(key), [_VALUES_KEY], cutoff=_MIN_KEY_SIMILARITY):
            raise UavDetectError(f"expected '{_VALUES_KEY}:' with names under it, not '{key}'")
        else:
            yield from _list_sections(value, f"{pattern}/{str(key).strip('/')}")


def _flatten_names(values: dict[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """ROS joins nested parameter names with dots."""
    for name, value in values.items():
        if isinstance(value, dict) and value:
            yield from _flatten_names(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _select_sections(
    sections: list[_Section], node: str, address: str, required: bool
) -> list[_Section]:
    own_name = _get_node_name(address)
    matching = [section for section in sections if _is_match(section[0], address)]
    is_named = any(_get_node_name(pattern) == own_name for pattern, _ in matching)
    for pattern, values in sections:
        name = _get_node_name(pattern)
        if name not in (own_name, *NODES, "*", "**"):
            # A renamed node shares its file with siblings, whose names are unknown here.
            candidate = node if own_name == node and not is_named else None
            if intended_node := _find_intended_node(name, values, candidate):
                raise UavDetectError(
                    f"no node is called '{name}'; did you mean '/**/{intended_node}'?"
                )
    patterns = [pattern for pattern, _ in sections]
    # A bare node name matches no node in a namespace, which ROS does not report.
    is_missed = not is_named and f"/{own_name}" in patterns
    is_for_package = bool({own_name, *NODES} & set(map(_get_node_name, patterns)))
    message = f"{', '.join(patterns)} does not match {address}; did you mean '/**/{own_name}'?"
    if is_missed or (not matching and (required or not is_for_package)):
        raise UavDetectError(message)
    unmatched = [pattern for pattern in patterns if _get_node_name(pattern) == own_name]
    if unmatched and not is_named:
        logging.getLogger(__name__).warning("%s is not for %s", ", ".join(unmatched), address)
    return matching


def _find_intended_node(name: str, values: dict[str, Any], candidate: str | None) -> str | None:
    """Return our node that a section is meant for, or None if it is for another package's.

    The section's name decides, or else its keys, if they are all parameters of `candidate`.
    """
    abbreviated = [node for node in NODES if node.startswith(f"{name}_") and name != "camera"]
    if similar := get_close_matches(name, NODES, 1, _MIN_NODE_NAME_SIMILARITY) or abbreviated:
        return similar[0]
    names = {name for name in values if not is_node_parameter(name)}
    if not candidate or names <= _COMMON_NAMES:
        return None
    return candidate if names <= get_parameter_type(candidate).get_declarations().keys() else None


def _is_match(pattern: str, address: str) -> bool:
    wildcards = {"**": r"(/\w+)*", "*": r"/\w+"}
    parts = (wildcards.get(part, f"/{re.escape(part)}") for part in pattern[1:].split("/"))
    return bool(re.fullmatch("".join(parts), address))


def _validate_section(section: dict[str, Any], node: str, is_shared: bool) -> dict[str, Any]:
    """Return the node's values. A section that all nodes share may hold other nodes' too."""
    declarations = get_parameter_type(node).get_declarations()
    values = {}
    for name, value in section.items():
        if declaration := declarations.get(name):
            values[name] = declaration.validate_value(name, _convert_yaml_value(value, declaration))
        elif is_node_parameter(str(name)):
            values[name] = "" if value is None else value
        elif not (
            is_shared and any(name in get_parameter_type(n).get_declarations() for n in NODES)
        ):
            hint = format_name_hint(str(name), declarations)
            raise UavDetectError(f"unknown parameter '{name}'; {hint}")
    return values


def _convert_yaml_value(value: Any, declaration: Declaration) -> Any:
    """YAML reads `source: 0` as a number, `mask:` as null, and `camera_yaw: 045` as text."""
    if isinstance(declaration.default, str):
        return "" if value is None else str(value) if type(value) is int else value
    return int(value) if isinstance(value, str) and ZERO_PADDED_PATTERN.fullmatch(value) else value
