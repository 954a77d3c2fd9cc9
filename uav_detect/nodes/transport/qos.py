"""Shared QoS profiles, and the parameters that override a profile."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile, ReliabilityPolicy

from uav_detect.errors import UavDetectError
from uav_detect.parameters import Declaration

LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""Keeps the last message for a late subscriber: `camera_info`, and the images of a replay."""
REPLAY_RESULTS_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""A replay does not wait for subscribers to its results, so it keeps them for late ones."""

_PREFIX = "qos_overrides."
_ENUM_POLICIES = {
    "reliability": (ReliabilityPolicy, ("reliable", "best_effort")),
    "durability": (DurabilityPolicy, ("volatile", "transient_local")),
    "history": (HistoryPolicy, ("keep_last", "keep_all")),
}
_DEPTH = Declaration(1, "Queue depth", limits=(1, 1_000_000))


class QosOverrides:
    """The parameters qos_overrides.<topic>.<publisher or subscription>.<policy> of one node.

    rclpy's QoSOverridingOptions would ignore one that matches no endpoint.
    """

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self.parameters = {name: v for name, v in parameters.items() if name.startswith(_PREFIX)}
        self._policies: dict[str, dict[str, Any]] = {}
        self._endpoints: set[str] = set()
        for name, value in self.parameters.items():
            endpoint, _, policy = name.removeprefix(_PREFIX).rpartition(".")
            if policy in _ENUM_POLICIES:
                enum_type, choices = _ENUM_POLICIES[policy]
                choice = Declaration("", policy, choices=choices).validate_value(name, value)
                value = enum_type[choice.upper()]
            elif policy == "depth":
                value = _DEPTH.validate_value(name, value)
            else:
                raise UavDetectError(
                    f"parameter '{name}': only {', '.join(_ENUM_POLICIES)} and depth can be set"
                )
            self._policies.setdefault(endpoint, {})[policy] = value

    def apply_to_profile(self, topic: str, role: str, qos: QoSProfile | int) -> QoSProfile:
        """Return `qos` with the overrides for the resolved `topic`, and record the endpoint."""
        self._endpoints.add(endpoint := f"{topic}.{role}")
        profile = QoSProfile(depth=qos) if isinstance(qos, int) else copy(qos)
        for policy, value in self._policies.get(endpoint, {}).items():
            setattr(profile, policy, value)
        return profile

    def validate_endpoints(self) -> None:
        """Raise if an override matches none of the recorded endpoints."""
        if unmatched := sorted(self._policies.keys() - self._endpoints):
            raise UavDetectError(
                f"{_PREFIX}{unmatched[0]} matches nothing in this node, which takes overrides for "
                f"{', '.join(sorted(self._endpoints))}; put it in the section of its own node"
            )
