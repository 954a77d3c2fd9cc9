"""Declaring a node's ROS parameters from its dataclass."""

import sys
from collections.abc import Collection
from itertools import pairwise
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from uav_detect.nodes.rclpy_adapter import get_parameter_overrides
from uav_detect.parameters import Declaration, Value
from uav_detect.pipelines.parameter_files import (
    ZERO_PADDED_PATTERN,
    Settings,
    apply_values,
    read_parameters,
)
from uav_detect.runtime.redaction import redact_secrets, redact_url


def list_parameter_files() -> list[str]:
    return [path for flag, path in pairwise(sys.argv) if flag == "--params-file"]


def declare_settings(
    node: Node, executable: str, defaults: Settings, read_only_names: Collection[str]
) -> Settings:
    """Declare every field of `defaults`, and return them with the values given at start.

    ROS ignores an unknown name in a file or on the command line. This raises UavDetectError.
    """
    address, declarations = node.get_fully_qualified_name(), defaults.get_declarations()
    literal_values: dict[str, Any] = {}
    for path in list_parameter_files():
        literal_values |= read_parameters(path, executable, address, required=False)
    rules = (argument.partition(":=") for argument in sys.argv)
    command_line = {name.rpartition(":")[2]: text for name, _, text in rules}
    # Other overrides are other nodes', from a wildcard section that read_parameters has checked.
    overrides = {
        name: value
        for name, value in get_parameter_overrides(node).items()
        if name in declarations or name in command_line
    }
    for name, value in overrides.items():  # ROS reads 045 as octal
        if ZERO_PADDED_PATTERN.fullmatch(command_line.get(name, "")):
            overrides[name] = command_line[name]
        elif type(value) is int and name not in command_line:
            overrides[name] = literal_values.get(name, value)
    settings = apply_values(defaults, overrides)
    for name, declaration in declarations.items():
        _declare_redacted(node, name, getattr(settings, name), declaration, name in read_only_names)
    return settings


def declare_constant(node: Node, name: str, default: Value, description: str) -> Value:
    """Declare a read-only parameter that is not part of the node's settings; return its value."""
    declaration = Declaration(default, description)
    value = declaration.validate_value(name, get_parameter_overrides(node).get(name, default))
    _declare_redacted(node, name, value, declaration, is_read_only=True)
    return value


def _declare_redacted(
    node: Node, name: str, value: Any, declaration: Declaration, is_read_only: bool
) -> None:
    unit = f" ({declaration.unit})" if declaration.unit else ""
    descriptor = ParameterDescriptor(
        description=declaration.description + unit,
        additional_constraints=" or ".join(declaration.choices),
        read_only=is_read_only,
        dynamic_typing=True,  # accepts 1 for 1.0; the dataclass checks the type
    )
    if declaration.limits:
        value_type = type(declaration.default)
        minimum, maximum = map(value_type, declaration.limits)
        if value_type is int:
            descriptor.integer_range = [IntegerRange(from_value=minimum, to_value=maximum)]
        else:
            descriptor.floating_point_range = [
                FloatingPointRange(from_value=minimum, to_value=maximum)
            ]
    redact_value = redact_url if declaration.is_secret_url else redact_secrets
    public_value = redact_value(value) if isinstance(value, str) else value
    node.declare_parameter(name, public_value, descriptor, ignore_override=True)
