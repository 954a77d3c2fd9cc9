"""Giving Fast DDS a profile that can carry large images."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from uav_detect.runtime.package_paths import CONFIG_DIRECTORY

_OLD_VARIABLE, _NEW_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
_OLD_DISTRIBUTIONS = ("humble", "iron", "jazzy")  # they read _OLD_VARIABLE and ROS_LOCALHOST_ONLY
_SHARED_MEMORY_DIRECTORY = Path("/dev/shm")
_DEFAULT_SEGMENT_BYTES = 2**19
_MAX_FREE_SPACE_FRACTION = 1 / 3
_UDP_TRANSPORT = "<transport_id>other_hosts</transport_id>"


@contextmanager
def use_image_profile(max_segment_bytes: int = 2**26) -> Iterator[None]:
    """Initialise ROS and create the first node inside this. The user's own transports prevail.

    The shared-memory segment shrinks where it would exhaust a small /dev/shm.
    """
    is_writable = os.access(_SHARED_MEMORY_DIRECTORY, os.W_OK)
    free_bytes = shutil.disk_usage(_SHARED_MEMORY_DIRECTORY).free if is_writable else 0
    segment_bytes = min(max_segment_bytes, int(free_bytes * _MAX_FREE_SPACE_FRACTION))
    if _has_user_transports() or segment_bytes < _DEFAULT_SEGMENT_BYTES:
        yield
        return
    is_old = os.getenv("ROS_DISTRO") in _OLD_DISTRIBUTIONS
    variable = _OLD_VARIABLE if is_old else _NEW_VARIABLE
    is_localhost_only = is_old and os.getenv("ROS_LOCALHOST_ONLY") == "1"
    # The installation and the home directory may be read-only.
    with NamedTemporaryFile(
        "w", dir=_SHARED_MEMORY_DIRECTORY, prefix="uav_detect_", suffix=".xml"
    ) as file:
        file.write(_build_profile(segment_bytes, is_localhost_only))
        file.flush()
        os.environ[variable] = file.name
        try:
            yield
        finally:
            del os.environ[variable]


def _has_user_transports() -> bool:
    has_profile = os.getenv(_OLD_VARIABLE) or os.getenv(_NEW_VARIABLE)
    return bool(has_profile) or os.getenv("FASTDDS_BUILTIN_TRANSPORTS", "") not in ("", "DEFAULT")


def _build_profile(segment_bytes: int, is_localhost_only: bool) -> str:
    """Return config/fastdds.xml, with its sizes limited to `segment_bytes`."""
    profile = re.sub(
        r"(?<=<segment_size>)\d+|(?<=<maxMessageSize>)\d+",
        lambda match: str(min(int(match[0]), segment_bytes)),
        (CONFIG_DIRECTORY / "fastdds.xml").read_text(encoding="utf-8"),
    )
    # With ROS_LOCALHOST_ONLY, ROS adds a loopback UDP transport. Ours beside it would undo that.
    return "".join(profile.rsplit(_UDP_TRANSPORT, 1)) if is_localhost_only else profile
