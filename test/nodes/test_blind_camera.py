import itertools
import math

import numpy as np
from geometry_msgs.msg import Vector3Stamped
from sensor_msgs.msg import Image
from std_msgs.msg import Float32

from testing.encounter_scene import HEIGHT, WIDTH, Aircraft, render_frames
from uav_detect.nodes.lifecycle_base import ERROR

NODE = "intruder_detector_node"
LAST_FRAME_INDEX = 29


def test_a_cover_in_mid_threat_holds_the_advice_then_is_an_error_and_unknown(graph):
    graph.start_node(NODE)
    times = graph.collect_messages("time_to_collision", Float32, keep=lambda message: message.data)
    escapes = graph.collect_messages("escape_direction", Vector3Stamped)
    publisher, rng = graph.create_matched_publisher(), np.random.default_rng(0)

    def send_image(pixels, index):
        """Return the rightward component of the advice for this image."""
        image = Image(height=HEIGHT, width=WIDTH, encoding="mono8", step=WIDTH)
        image.data.frombytes(pixels.tobytes())
        image.header.stamp.sec, image.header.stamp.nanosec = 100 + index // 10, index % 10 * 10**8
        publisher.publish(image)
        graph.wait_until(lambda: escapes and escapes[-1].header.stamp == image.header.stamp)
        return escapes[-1].vector.x

    # The first messages may be lost while the two sides discover each other.
    probe = Image(height=16, width=16, encoding="mono8", step=16, data=bytes(256))
    graph.wait_until(lambda: publisher.publish(probe) or (times and escapes))
    frames = render_frames([Aircraft(14, 6.0)], np.arange(LAST_FRAME_INDEX + 1) / 10)
    advice = [send_image(image[:, :, 1], index) for index, (image, _, _) in enumerate(frames)]
    assert advice[-1] == 1
    for index in itertools.count(LAST_FRAME_INDEX + 1):
        advice.append(send_image(rng.integers(100, 120, (HEIGHT, WIDTH), np.uint8), index))
        status = graph.get_status(NODE)
        if index > 3000 or (status and "blank" in status.message and math.isnan(times[-1])):
            break
    assert advice[LAST_FRAME_INDEX:][:20] == [1] * 20
    assert status.level == ERROR and "blank" in status.message and math.isnan(times[-1])
    assert math.inf not in times[times.index(min(filter(math.isfinite, times))) :]
