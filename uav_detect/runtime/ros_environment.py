"""The ROS 2 environment, inspected without importing ROS."""

import os
from importlib.util import find_spec

_PRIVATE_DOMAIN_IDS = range(20, 100)  # robots mostly use low ids


def has_ros() -> bool:
    return bool(find_spec("rclpy") and find_spec("vision_msgs"))


def build_dds_isolation_variables() -> dict[str, str]:
    """Return environment variables that keep DDS on this host, in a domain of this process."""
    variables = {
        "ROS_DOMAIN_ID": str(_PRIVATE_DOMAIN_IDS[os.getpid() % len(_PRIVATE_DOMAIN_IDS)]),
        "ROS_DISCOVERY_SERVER": "",
        "ROS_STATIC_PEERS": "",
    }
    if os.getenv("ROS_DISTRO") == "humble":
        return variables | {"ROS_LOCALHOST_ONLY": "1"}
    return variables | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
