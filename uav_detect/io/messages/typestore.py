"""Message definitions for rosbags, which serialises them without ROS."""

from functools import cache
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

_DEFINITIONS = {
    "vision_msgs/msg/Point2D": "float64 x; float64 y",
    "vision_msgs/msg/Pose2D": "Point2D position; float64 theta",
    "vision_msgs/msg/BoundingBox2D": "Pose2D center; float64 size_x; float64 size_y",
    "vision_msgs/msg/ObjectHypothesis": "string class_id; float64 score",
    "vision_msgs/msg/ObjectHypothesisWithPose": "ObjectHypothesis hypothesis; "
    "geometry_msgs/PoseWithCovariance pose",
    "vision_msgs/msg/Detection2D": "std_msgs/Header header; ObjectHypothesisWithPose[] results; "
    "BoundingBox2D bbox; string id",
    "vision_msgs/msg/Detection2DArray": "std_msgs/Header header; Detection2D[] detections",
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": "std_msgs/Header header; int32 width; "
    "int32 height; string encoding; uint64 pts; uint8 flags; bool is_bigendian; uint8[] data",
    "foxglove_msgs/msg/CompressedVideo": "builtin_interfaces/Time timestamp; string frame_id; "
    "uint8[] data; string format",
}


@cache
def load_typestore(is_ros1: bool = False) -> Any:
    """Return the standard messages, with vision_msgs and the video packet types."""
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    for type_name, fields in _DEFINITIONS.items():
        store.register(get_types_from_msg(fields.replace("; ", "\n"), type_name))
    return store
