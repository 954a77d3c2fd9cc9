"""The CameraInfo that the camera node publishes."""

import numpy as np
from sensor_msgs.msg import CameraInfo, RegionOfInterest

from uav_detect.geometry.camera_model import CameraModel
from uav_detect.io.camera_calibration import read_calibration


def build_camera_info(camera_model: CameraModel) -> CameraInfo:
    return CameraInfo(
        width=camera_model.width,
        height=camera_model.height,
        distortion_model=camera_model.model,
        d=list(camera_model.distortion),
        k=list(camera_model.camera_matrix),
        r=np.eye(3).ravel().tolist(),
        p=(camera_model.matrix @ np.eye(3, 4)).ravel().tolist(),
    )


def load_camera_info(url: str, is_rectified: bool) -> tuple[CameraModel, CameraInfo]:
    """Return a calibration file's camera model, and the message to publish beside `image_raw`."""
    camera_model, fields = read_calibration(url, is_rectified)
    if is_rectified:  # subscribers take image_raw for unrectified, so K must be P
        return camera_model, build_camera_info(camera_model)
    return camera_model, CameraInfo(**vars(fields) | {"roi": RegionOfInterest(**vars(fields.roi))})
