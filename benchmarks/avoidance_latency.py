"""The time from a 720p image's stamp to mavlink_node's output, through the three nodes."""

import math
import time

import cv2
import numpy as np
from sensor_msgs.msg import Image

from testing.avoidance.panorama_scene import PanoramaScene, create_panorama
from testing.encounter_scene import render_background
from testing.graph import STARTUP_TIMEOUT_S, RosGraphFixture
from testing.mavlink_vehicle import ListeningVehicle
from uav_detect.geometry.camera_model import CameraModel
from uav_detect.nodes.conversions.cdr import serialize_image

FRAME_COUNT, FRAME_PERIOD_S, COLLISION_TIME_S = 140, 0.1, 16.0
OFFSET_M, EXTENT_M = np.array([800.0, 0, 60]), 12.0


def render_images():
    camera = CameraModel.from_field_of_view(1280, 720, math.radians(60))
    panorama = create_panorama(cv2.resize(render_background(), (camera.width, camera.height)))
    scene = PanoramaScene(panorama, camera, EXTENT_M, np.random.default_rng(0))
    return [
        scene.render_image(np.eye(3), OFFSET_M * (1 - stamp / COLLISION_TIME_S), -OFFSET_M, stamp)
        for stamp in np.arange(FRAME_COUNT) * FRAME_PERIOD_S
    ]


def main():
    images = render_images()
    with RosGraphFixture() as graph, ListeningVehicle() as vehicle:
        graph.start_node("avoidance_node")
        graph.start_node("mavlink_node", connection=vehicle.address, allow_control=True)
        graph.start_node("intruder_detector_node", hfov=60.0)
        publisher = graph.create_matched_publisher(kind=Image)
        graph.wait_until(
            lambda: graph.get_values("mavlink_node").get("control") == "ready", STARTUP_TIMEOUT_S
        )
        graph.wait_for_diagnostic("avoidance_node", "no results")
        start_time = time.monotonic()
        for index, image in enumerate(images):
            time.sleep(max(start_time + index * FRAME_PERIOD_S - time.monotonic(), 0))
            publisher.publish(serialize_image(image, time.time_ns(), "nose"))
        print("texts:", vehicle.get_texts())
        for node in ("intruder_detector_node", "mavlink_node"):
            print(f"{node}: median latency {graph.get_values(node)['latency_ms']} ms")


if __name__ == "__main__":
    main()
