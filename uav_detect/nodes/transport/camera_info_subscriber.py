"""The camera's calibration, which may be published late, once, as zeros or never."""

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo

from uav_detect.errors import UavDetectError
from uav_detect.geometry.camera_model import CameraModel
from uav_detect.nodes.transport.qos import LATCHED_QOS
from uav_detect.nodes.transport.raw_subscription import RawSubscription

_TOPIC = "camera_info"
_AFTER_STAMP = slice(12, None)  # past the CDR encapsulation and header.stamp


class CameraInfoSubscriber:
    def __init__(self, node: Node, *, is_rectified: bool, is_replay: bool) -> None:
        self.error = ""
        """Why the last message was ignored."""
        self._camera_model: CameraModel | None = None
        self._last_content = b""
        self._node, self._is_latched = node, is_replay
        self._is_rectified = is_rectified
        self._subscriptions: list[RawSubscription] = []
        self._create_subscription(LATCHED_QOS if is_replay else qos_profile_sensor_data)

    def match_publishers(self) -> None:
        """Add a transient-local subscription if a publisher is latched.

        Requesting that durability from a volatile publisher would put a warning in its log.
        """
        if self.get_camera_model() is None and not self._is_latched:
            publishers = self._node.get_publishers_info_by_topic(
                self._node.resolve_topic_name(_TOPIC)
            )
            durabilities = [publisher.qos_profile.durability for publisher in publishers]
            if DurabilityPolicy.TRANSIENT_LOCAL in durabilities:
                self._is_latched = True
                self._create_subscription(LATCHED_QOS)

    def get_camera_model(self) -> CameraModel | None:
        """Return the latest valid calibration."""
        for subscription in self._subscriptions:
            while serialized := subscription.take_message():
                if serialized[_AFTER_STAMP] != self._last_content:
                    self._parse_message(serialized)
        return self._camera_model

    def close(self) -> None:
        for subscription in self._subscriptions:
            subscription.close()

    def _create_subscription(self, qos: QoSProfile) -> None:
        self._subscriptions.append(RawSubscription(self._node, CameraInfo, _TOPIC, qos))

    def _parse_message(self, serialized: bytes) -> None:
        try:
            message = deserialize_message(serialized, CameraInfo)
            camera_model = CameraModel.from_camera_info(message, self._is_rectified)
            self._camera_model = camera_model or self._camera_model
            self.error = ""
        except UavDetectError as error:
            self.error = f"ignoring camera_info: {error}"
        self._last_content = serialized[_AFTER_STAMP]
