"""Passing a source's secrets through environment variables."""

import os
import re
from urllib.parse import quote

from uav_detect.errors import UavDetectError
from uav_detect.runtime.redaction import (
    USERINFO_PATTERN,
    VARIABLE_PATTERN,
    redact_secrets,
    replace_secrets,
)

SECRET_VARIABLE_PREFIX = "UAV_DETECT_SECRET"


def extract_secrets(source: str) -> tuple[str, dict[str, str]]:
    """Return `source` with ${VAR} references for its secrets, and the values of those variables."""
    environment: dict[str, str] = {}

    def add_variable(secret: str) -> str:
        name = f"{SECRET_VARIABLE_PREFIX}_{len(environment)}"
        environment[name] = expand_variables(secret, environment)
        return f"${{{name}}}"

    return replace_secrets(source, add_variable), environment


def expand_variables(source: str, extra_variables: dict[str, str] | None = None) -> str:
    """Return `source` with each ${VAR} replaced from `extra_variables` or the environment."""
    environment = os.environ | (extra_variables or {})
    for name in VARIABLE_PATTERN.findall(source):
        if name not in environment:
            raise UavDetectError(f"the source uses ${{{name}}}, which is not set")
    return VARIABLE_PATTERN.sub(lambda match: environment[match[1]], source)


def get_display_name(source: str) -> str:
    """Return `source` for messages. A variable is expanded only if it holds the whole URL."""
    expanded_source = expand_variables(source)
    is_url_variable = "://" not in source and "://" in expanded_source
    return redact_secrets(expanded_source if is_url_variable else source)


def validate_runtime_value(name: str, value: str) -> None:
    """Reject a parameter value from the ROS network that holds or could reveal a secret."""
    if VARIABLE_PATTERN.search(value):
        raise UavDetectError(
            f"parameter '{name}' cannot be set to a value with ${{VAR}} while the node runs; "
            "variables are expanded only in values given at start"
        )
    if redact_secrets(value) != value:
        raise UavDetectError(
            f"parameters are public: give '{name}' at start, with its secret written as ${{VAR}}"
        )


def escape_password(url: str) -> str:
    """Return `url` with the reserved characters of its password percent-encoded."""

    def escape_match(match: re.Match[str]) -> str:
        is_port = re.match(r"\d+/", match[2])
        return match[0] if is_port else match[1] + quote(match[2], safe="%")

    return USERINFO_PATTERN.sub(escape_match, url)
