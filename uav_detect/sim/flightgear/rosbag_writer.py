"""A rendered video as a rosbag, as a calibrated camera would have recorded it."""

import math
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from uav_detect.geometry.camera_model import CameraModel
from uav_detect.io.frame import NANOSECONDS_PER_S
from uav_detect.io.messages.detection import build_header
from uav_detect.io.sources.video import VideoSource
from uav_detect.io.writers.rosbag import ResultBag

_IMAGE_TYPE, _INFO_TYPE = "sensor_msgs/msg/CompressedImage", "sensor_msgs/msg/CameraInfo"


def write_bag(video: Path, path: Path, hfov: float) -> None:
    """Write compressed images and the camera info of a pinhole of `hfov` degrees."""
    topics = {"image_raw/compressed": _IMAGE_TYPE, "camera_info": _INFO_TYPE}
    with closing(ResultBag(path, topics)) as bag:
        for frame in VideoSource(video).read_frames():
            nanoseconds = NANOSECONDS_PER_S + frame.nanoseconds  # a zero stamp means "unset"
            header = build_header(bag.create_message, nanoseconds, "camera")
            height, width = frame.image.shape[:2]
            matrix = CameraModel.from_field_of_view(width, height, math.radians(hfov)).matrix
            roi = dict.fromkeys(["x_offset", "y_offset", "height", "width"], 0)
            info = bag.create_message(
                _INFO_TYPE,
                header=header,
                height=height,
                width=width,
                distortion_model="plumb_bob",
                d=np.zeros(5),
                k=matrix.ravel(),
                r=np.eye(3).ravel(),
                p=np.column_stack([matrix, np.zeros(3)]).ravel(),
                binning_x=0,
                binning_y=0,
                roi=bag.create_message("sensor_msgs/msg/RegionOfInterest", **roi, do_rectify=False),
            )
            data = cv2.imencode(".jpg", frame.image)[1].ravel()
            image = bag.create_message(_IMAGE_TYPE, header=header, format="jpeg", data=data)
            bag.write_messages(nanoseconds, {"camera_info": info, "image_raw/compressed": image})
