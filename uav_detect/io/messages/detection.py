"""Detections as vision_msgs, built alike for rclpy and for bags."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from uav_detect.detection import Detection
from uav_detect.io.frame import NANOSECONDS_PER_S

MessageFactory = Callable[..., Any]
"""Builds a message from a type name and every field: factory("std_msgs/msg/Float32", data=1.0)."""

DETECTIONS = "vision_msgs/msg/Detection2DArray"


def build_header(create_message: MessageFactory, nanoseconds: int, frame_id: str) -> Any:
    sec, nanosec = divmod(nanoseconds, NANOSECONDS_PER_S)
    stamp = create_message("builtin_interfaces/msg/Time", sec=sec, nanosec=nanosec)
    return create_message("std_msgs/msg/Header", stamp=stamp, frame_id=frame_id)


def build_detection_array(
    create_message: MessageFactory, header: Any, detections: Sequence[Detection]
) -> Any:
    """Each detection's first result is its label and score; its class probabilities follow."""
    pose = _build_default_pose(create_message) if detections else None
    items = [_build_detection(create_message, header, detection, pose) for detection in detections]
    return create_message(DETECTIONS, header=header, detections=items)


def _build_detection(
    create_message: MessageFactory, header: Any, detection: Detection, pose: Any
) -> Any:
    def create_vision_message(name: str, **fields: Any) -> Any:
        return create_message(f"vision_msgs/msg/{name}", **fields)

    x, y = map(float, detection.box.centre)
    centre = create_vision_message(
        "Pose2D", position=create_vision_message("Point2D", x=x, y=y), theta=0.0
    )
    width, height = float(detection.box.width), float(detection.box.height)
    other_scores = [pair for pair in detection.class_scores if pair[0] != detection.label]
    hypotheses = (
        create_vision_message("ObjectHypothesis", class_id=label, score=float(score))
        for label, score in [(detection.label, detection.score), *other_scores]
    )
    return create_vision_message(
        "Detection2D",
        header=header,
        results=[
            create_vision_message("ObjectHypothesisWithPose", hypothesis=h, pose=pose)
            for h in hypotheses
        ],
        bbox=create_vision_message("BoundingBox2D", center=centre, size_x=width, size_y=height),
        id=str(detection.id),
    )


def _build_default_pose(create_message: MessageFactory) -> Any:
    """One camera gives no range, so the pose stays at its default."""
    position = create_message("geometry_msgs/msg/Point", x=0.0, y=0.0, z=0.0)
    orientation = create_message("geometry_msgs/msg/Quaternion", x=0.0, y=0.0, z=0.0, w=1.0)
    pose = create_message("geometry_msgs/msg/Pose", position=position, orientation=orientation)
    return create_message(
        "geometry_msgs/msg/PoseWithCovariance", pose=pose, covariance=np.zeros(36)
    )
