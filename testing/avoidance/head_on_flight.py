"""A short head-on encounter from a swaying camera, with its IMU, as frames or as a bag."""

import math
from functools import cache

import numpy as np
from rosbags.rosbag2 import Writer
from scipy.spatial.transform import Rotation

from testing.avoidance.panorama_scene import PanoramaScene, create_panorama
from testing.encounter_scene import HEIGHT, WIDTH, render_background
from uav_detect.geometry.camera_model import CameraModel
from uav_detect.io.frame import NANOSECONDS_PER_S, Frame
from uav_detect.io.messages.detection import build_header
from uav_detect.io.messages.typestore import load_typestore
from uav_detect.motion.imu_sample import ImuSample

HFOV_DEG, START_TIME_S, HEIGHT_M = 60.0, 100.0, 60.0
CAMERA = CameraModel.from_field_of_view(WIDTH, HEIGHT, math.radians(HFOV_DEG))

_FRAME_COUNT, _FRAME_PERIOD_S, _SAMPLES_PER_FRAME = 50, 0.1, 5
_COLLISION_TIME_S, _OFFSET_M, _EXTENT_M = 8.0, np.array([480.0, 0, 45]), 12.0
_SWAY_RAD, _SWAY_FREQUENCIES_HZ = 0.02, np.array([[0.23, 0.61], [0.31, 0.53], [0.17, 0.43]])


def compute_attitude(time):
    """Return the rotation from the body to the level frame at `time`, in seconds."""
    return Rotation.from_rotvec(
        _SWAY_RAD * np.sin(math.tau * _SWAY_FREQUENCIES_HZ * time).sum(axis=1)
    )


def sample_imu(time):
    before, after = compute_attitude(time - 0.005), compute_attitude(time + 0.005)
    rate = (before.inv() * after).as_rotvec() / 0.01
    return ImuSample(time, rate, compute_attitude(time).as_quat())


@cache
def render_head_on_frames():
    scene = PanoramaScene(
        create_panorama(render_background()), CAMERA, _EXTENT_M, np.random.default_rng(0)
    )
    frames = []
    for index in range(_FRAME_COUNT):
        time = START_TIME_S + index * _FRAME_PERIOD_S
        offset = _OFFSET_M * (1 - index * _FRAME_PERIOD_S / _COLLISION_TIME_S)
        image = scene.render_image(compute_attitude(time).as_matrix(), offset, -_OFFSET_M, time)
        ages = np.linspace(_FRAME_PERIOD_S, 0, _SAMPLES_PER_FRAME + 1)[1:]
        samples = tuple(sample_imu(time - age) for age in ages)
        frames.append(
            Frame(image, round(time * NANOSECONDS_PER_S), index + 1, CAMERA, imu_samples=samples)
        )
    return frames


def write_flight_bag(path, frames, imu_topics=("/imu",)):
    """Write /image_raw, /odometry and each of `imu_topics`, one topic after another."""
    store = load_typestore()

    def create_message(type_name, **fields):
        return store.types[type_name](**fields)

    def create_geometry(name, *values):
        return store.types[f"geometry_msgs/msg/{name}"](*values)

    def write_topic(topic, type_name, rows):
        connection = writer.add_connection(topic, type_name, typestore=store)
        for stamp, *values in rows:
            header = build_header(
                create_message, stamp_ns := round(stamp * NANOSECONDS_PER_S), "body"
            )
            message = store.types[type_name](header, *values)
            writer.write(connection, stamp_ns, store.serialize_cdr(message, type_name))

    zero, covariance = create_geometry("Vector3", 0, 0, 0), np.zeros(9)
    pose = create_geometry(
        "Pose", create_geometry("Point", 0, 0, HEIGHT_M), create_geometry("Quaternion", 0, 0, 0, 1)
    )
    twist = create_geometry("Twist", create_geometry("Vector3", 15, 0, 0), zero)
    state = (
        create_geometry("PoseWithCovariance", pose, np.zeros(36)),
        create_geometry("TwistWithCovariance", twist, np.zeros(36)),
    )
    imu_rows = [
        (
            stamp,
            create_geometry("Quaternion", *orientation),
            covariance,
            create_geometry("Vector3", *rate),
            covariance,
            zero,
            covariance,
        )
        for frame in frames
        for stamp, rate, orientation in frame.imu_samples
    ]
    with Writer(path, version=8) as writer:
        images = [(f.stamp, HEIGHT, WIDTH, "bgr8", 0, 3 * WIDTH, f.image.ravel()) for f in frames]
        write_topic("/image_raw", "sensor_msgs/msg/Image", images)
        write_topic("/odometry", "nav_msgs/msg/Odometry", [(f.stamp, "", *state) for f in frames])
        for topic in imu_topics:
            write_topic(topic, "sensor_msgs/msg/Imu", imu_rows)
    return path
