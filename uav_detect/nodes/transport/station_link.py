"""The console's topics of one station. They are polled, which costs less than the executor."""

import json
from contextlib import suppress
from typing import Any

from rclpy.publisher import PublisherEventCallbacks
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray

from uav_detect.console.inputs import Inputs, JpegImage, StationRequests
from uav_detect.console.media.jpeg import parse_jpeg
from uav_detect.errors import UavDetectError
from uav_detect.io.messages.image_decoder import COMPRESSED_IMAGE, deserialize_message
from uav_detect.nodes.conversions.console import parse_camera_scan
from uav_detect.nodes.transport.image_sampler import ImageSampler
from uav_detect.nodes.transport.jpeg_publisher import (
    MASKS_TOPIC,
    PREVIEW_TOPIC,
    RECORDING_QOS,
    RECORDING_TOPIC,
)
from uav_detect.nodes.transport.qos import LATCHED_QOS
from uav_detect.nodes.transport.raw_subscription import RawSubscription

POLLED_QOS = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)

_ALERTS_QOS = QoSProfile(depth=100)
_IMAGE_QOS = {PREVIEW_TOPIC: QoSProfile(depth=1), RECORDING_TOPIC: RECORDING_QOS}


class StationLink:
    """Subscribes to images only while they are requested.

    They come from the ground detector, or else from the station's image topic.
    """

    def __init__(self, node: Any, name: str, namespace: str, image_topic: str = "") -> None:
        self.name, self.namespace, self._node = name, namespace, node
        image_topic = image_topic or "image_raw"
        self._image_topic = image_topic if image_topic[0] == "/" else f"{namespace}/{image_topic}"
        self._detections = self._create_subscription(Detection2DArray, "detections", POLLED_QOS)
        self._alerts = self._create_subscription(Detection2DArray, "alerts", _ALERTS_QOS)
        self._mask_publisher = node.create_publisher(
            String,
            f"{namespace}/{MASKS_TOPIC}",
            LATCHED_QOS,
            event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
        )
        self._masks: list | None = None
        self._image_subscriptions: dict[str, RawSubscription] = {}
        self._sampler: ImageSampler | None = None

    def close(self) -> None:
        self.apply_requests(StationRequests(set(), set(), {}))
        self._detections.close()
        self._alerts.close()
        self._node.destroy_publisher(self._mask_publisher)

    def collect_inputs(self, inputs: Inputs) -> None:
        """Add what has arrived. An invalid message is skipped."""
        messages = self._detections.take_messages()
        scans = []
        for raw in messages if self._sampler else messages[-1:]:
            with suppress(UavDetectError):
                scans.append(parse_camera_scan(self.name, raw))
        inputs.scans += scans[-1:]
        for raw in self._alerts.take_messages():
            with suppress(UavDetectError):
                inputs.alerts.append(parse_camera_scan(self.name, raw))
        if self._sampler:
            previews = recordings = self._sampler.take_images(scans)
        else:
            previews, recordings = map(self._take_images, (PREVIEW_TOPIC, RECORDING_TOPIC))
        if previews:
            inputs.previews[self.name] = previews[-1]
        inputs.recordings += [(self.name, image) for image in recordings]

    def apply_requests(self, requests: StationRequests) -> None:
        if (masks := requests.masks.get(self.name)) not in (None, self._masks):
            self._masks = masks
            self._mask_publisher.publish(String(data=json.dumps(masks)))
        topics = {PREVIEW_TOPIC} if self.name in requests.preview_cameras else set()
        topics |= {RECORDING_TOPIC} if self.name in requests.recording_cameras else set()
        has_detector = topics and self._node.count_publishers(f"{self.namespace}/{PREVIEW_TOPIC}")
        for topic, qos in _IMAGE_QOS.items():
            if has_detector and topic in topics:
                if topic not in self._image_subscriptions:
                    self._image_subscriptions[topic] = self._create_subscription(
                        CompressedImage, topic, qos
                    )
            elif topic in self._image_subscriptions:
                self._image_subscriptions.pop(topic).close()
        if topics and not has_detector:
            self._sampler = self._sampler or ImageSampler(self._node, self._image_topic)
            self._sampler.match_publishers()
        elif self._sampler:
            self._sampler.close()
            self._sampler = None

    def _create_subscription(
        self, message_type: Any, topic: str, qos: QoSProfile
    ) -> RawSubscription:
        return RawSubscription(self._node, message_type, f"{self.namespace}/{topic}", qos)

    def _take_images(self, topic: str) -> list[JpegImage]:
        subscription, images = self._image_subscriptions.get(topic), []
        # One at a time, so that a backlog is not held twice.
        for raw in iter(subscription.take_message, None) if subscription else ():
            with suppress(UavDetectError):
                message = deserialize_message(raw, COMPRESSED_IMAGE)
                images.append(parse_jpeg(message.data.tobytes()))
        return images
