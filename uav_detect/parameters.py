"""Parameters are declared once, as dataclass fields. ROS, YAML and the docs all read these."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, TypeVar

from uav_detect.errors import UavDetectError, format_name_hint

Value = TypeVar("Value", bool, int, float, str)
Self = TypeVar("Self", bound="Parameters")

# For each declared type, the accepted type and its name in error messages.
_ACCEPTED_TYPES: dict[type, tuple[type, str]] = {
    bool: (bool, "true or false"),
    int: (Integral, "an integer"),
    float: (Real, "a number"),
    str: (str, "text"),
}


@dataclass(frozen=True)
class Declaration:
    """The metadata of one parameter. Its type is that of its default."""

    default: Any
    description: str
    unit: str = ""
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    is_secret_url: bool = False
    """All but its scheme, host and port may be secret, and is withheld from the ROS network."""

    def validate_value(self, name: str, value: Any) -> Any:
        """Return `value` in the declared type, accepting 1 for 1.0 and 8.0 for 8."""
        value_type = type(self.default)
        accepted_type, type_name = _ACCEPTED_TYPES[value_type]
        if value_type is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        if not isinstance(value, accepted_type) or isinstance(value, bool) != (value_type is bool):
            raise UavDetectError(f"parameter '{name}' must be {type_name}, not {value!r}")
        value = value_type(value)
        if value_type is float and not math.isfinite(value):
            raise UavDetectError(f"parameter '{name}' must be a finite number, not {value}")
        if self.limits and not self.limits[0] <= value <= self.limits[1]:
            valid_range = f"{self.limits[0]} to {self.limits[1]} {self.unit}".rstrip()
            raise UavDetectError(f"parameter '{name}' must be from {valid_range}, not {value}")
        if self.choices and value not in self.choices:
            hint = format_name_hint(value, self.choices)
            raise UavDetectError(f"parameter '{name}' cannot be '{value}'; {hint}")
        return value


def declare_parameter(
    default: Value,
    description: str,
    *,
    unit: str = "",
    limits: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
    is_secret_url: bool = False,
) -> Value:
    """Declare a field of a `Parameters` dataclass."""
    declaration = Declaration(default, description, unit, limits, choices, is_secret_url)
    return field(default=default, metadata={"declaration": declaration})


@dataclass(frozen=True)
class Parameters:
    """Base of every parameter set. An instance is always valid."""

    def __post_init__(self) -> None:
        for name, declaration in self.get_declarations().items():
            object.__setattr__(self, name, declaration.validate_value(name, getattr(self, name)))

    @classmethod
    def get_declarations(cls) -> dict[str, Declaration]:
        return {item.name: item.metadata["declaration"] for item in fields(cls)}

    def replace_values(self: Self, values: Mapping[str, Any]) -> Self:
        """Return a copy with `values` replaced. An unknown name raises UavDetectError."""
        declarations = self.get_declarations()
        for name in values:
            if name not in declarations:
                hint = format_name_hint(str(name), declarations)
                raise UavDetectError(f"unknown parameter '{name}'; {hint}")
        return replace(self, **values)
