import os
import re
from pathlib import Path

import pytest

from uav_detect.nodes.transport.fastdds_profile import use_image_profile

PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
BOTH = ["shared_memory", "other_hosts"]


@pytest.mark.parametrize(
    ("variables", "expected_transports"),
    [
        ({}, BOTH),
        ({"ROS_DISCOVERY_SERVER": "127.0.0.1:11811"}, BOTH),
        ({"FASTDDS_BUILTIN_TRANSPORTS": "DEFAULT"}, BOTH),
        ({"FASTDDS_BUILTIN_TRANSPORTS": "LARGE_DATA"}, None),
        ({"ROS_DISTRO": "humble", "ROS_LOCALHOST_ONLY": "1"}, ["shared_memory"]),
        ({"ROS_DISTRO": "kilted", "ROS_LOCALHOST_ONLY": "1"}, BOTH),
    ],
)
def test_the_profile_follows_the_environment(monkeypatch, variables, expected_transports):
    monkeypatch.setattr(os, "environ", dict(variables))
    with use_image_profile(2**22):
        paths = [os.environ[name] for name in PROFILE_VARIABLES if name in os.environ]
        profile = "".join(Path(path).read_text() for path in paths)
    assert os.environ == variables
    if expected_transports is None:
        assert not profile
    else:
        assert (
            re.findall(r"_id>(\w+)<", profile.split("<userTransports>")[1]) == expected_transports
        )
        assert "<segment_size>4194304<" in profile
