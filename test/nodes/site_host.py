"""Runs on one host of test_site_hosts.py: a simulated camera, and optionally a monitor."""

import json
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection3DArray

from uav_detect.io.site_file import read_site
from uav_detect.nodes.conversions.cdr import serialize_image
from uav_detect.nodes.transport.fastdds_profile import use_image_profile


def compute_drone_position(stamp):
    return np.array([18 * np.sin(stamp / 3), 14 * np.cos(stamp / 3), 30 + 5 * np.sin(stamp / 2)])


def start_camera(node, station):
    publisher = node.create_publisher(Image, f"{station.name}/image_raw", 5)
    size = station.lens.height, station.lens.width
    noise = np.random.default_rng(0).normal(170, 1.5, (16, *size)).astype(np.uint8)

    def publish_frame():
        now = time.time_ns()
        image = noise[now // 1000 % len(noise)].copy()
        centre = (
            np.rint(16 * (station.project_points(compute_drone_position(now / 1e9))[0] - 0.5))
            .astype(int)
            .tolist()
        )
        cv2.circle(image, centre, 16 * 3, 50, cv2.FILLED, cv2.LINE_AA, shift=4)
        publisher.publish(serialize_image(image, now, station.name))

    node.create_timer(1 / 15, publish_frame)


def start_monitor(node):
    def on_tracks(message):
        stamp = message.header.stamp.sec + message.header.stamp.nanosec / 1e9
        for track in message.detections:
            position = track.bbox.center.position
            error = np.linalg.norm(
                compute_drone_position(stamp) - (position.x, position.y, position.z)
            )
            print(json.dumps({"time": stamp, "id": track.id, "error": error}), flush=True)

    def on_diagnostics(array):
        for status in array.status:
            if status.name == "/fusion_node":
                print(json.dumps({"status": status.message}), flush=True)

    node.create_subscription(Detection3DArray, "tracks", on_tracks, 100)
    node.create_subscription(DiagnosticArray, "/diagnostics", on_diagnostics, 100)


if __name__ == "__main__":
    site, name, *monitor_flag = sys.argv[1:]
    with use_image_profile():
        rclpy.init(args=[])
        host = rclpy.create_node(f"{name}_host")
    start_camera(host, read_site(Path(site)).entries[name].station)
    if monitor_flag:
        start_monitor(host)
    rclpy.spin(host)
