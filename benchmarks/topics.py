"""1080p through the camera node and the ground detector node: delay, load, start-up, memory.

python -m benchmarks.topics [--seconds 10] [--frames 100000]
"""

import queue
import shutil
import tempfile
import time
from pathlib import Path

import click
import numpy as np
from sensor_msgs.msg import CameraInfo, Image
from vision_msgs.msg import Detection2DArray

from testing import footage
from testing.graph import STARTUP_TIMEOUT_S, RosGraphFixture
from uav_detect.io.messages.image import get_encoding
from uav_detect.nodes.conversions.cdr import CdrReader, serialize_image
from uav_detect.runtime.allocator import reuse_freed_memory

DETECTOR = "ground_detector_node"


def parse_stamp_and_latency(raw):
    reader = CdrReader(raw)
    stamp = reader.read_number("i") * 10**9 + reader.read_number()
    return stamp, (time.time_ns() - stamp) / 1e6


class Station:
    """A camera node and a detector node, and the stamps of what they publish."""

    def __init__(self, graph, name, **camera):
        options = {"keep": parse_stamp_and_latency, "raw": True}
        self.sent = graph.collect_messages(f"{name}/camera_info", CameraInfo, **options)
        self.results = graph.collect_messages(f"{name}/detections", Detection2DArray, **options)
        self.nodes = [
            graph.start_node("camera_node", under=name, loop=True, **camera),
            graph.start_node(DETECTOR, under=name),
        ]

    def get_latencies_ms(self, start, end):
        """Return the latency of each frame sent in that interval, or NaN if it has no result."""
        results = dict(self.results)
        return [results.get(stamp, np.nan) for stamp, _ in self.sent if start <= stamp < end]


def benchmark_stations(clip, count, seconds, **camera):
    with RosGraphFixture() as graph:
        stations = [Station(graph, f"cam{n}", source=clip, **camera) for n in range(count)]
        graph.wait_until(
            lambda: all(s.sent and len(s.results) > 30 for s in stations), STARTUP_TIMEOUT_S
        )

        def read_cpu_seconds():
            return np.sum([[node.cpu_seconds for node in s.nodes] for s in stations], axis=0)

        start, before = time.time_ns(), read_cpu_seconds()
        time.sleep(seconds)
        end, cpu_seconds = time.time_ns(), read_cpu_seconds() - before
        time.sleep(0.5)
        delays = np.concatenate([station.get_latencies_ms(start, end) for station in stations])
        camera_ms, detector_ms = 1000 * cpu_seconds / len(delays)
        print(
            f"{count} x {'mono8' if camera.get('grey') else 'bgr8 '}"
            f"{len(delays) / seconds / count:9.1f}{np.isfinite(delays).mean():10.1%}"
            f"{np.nanmedian(delays):11.1f}{np.nanpercentile(delays, 99):8.1f}"
            f"{camera_ms:15.1f}{detector_ms:17.1f}"
        )


def benchmark_sequential(images, count):
    """Each frame waits for the previous result, so that only the node's own work is measured."""
    with RosGraphFixture() as graph:
        results = queue.Queue()
        graph.node.create_subscription(Detection2DArray, "detections", results.put, 10, raw=True)
        node, publisher = graph.start_node(DETECTOR), graph.create_matched_publisher()
        time.sleep(1)
        palindrome, memory, warmup_count = images + images[::-1], [], min(100, count // 2)
        for index in range(count):
            if index == warmup_count:
                before = node.cpu_seconds
            image = palindrome[index % len(palindrome)]
            publisher.publish(serialize_image(image, footage.START + index * footage.PERIOD, ""))
            results.get(timeout=STARTUP_TIMEOUT_S)
            if index in (count // 10, count - 1):
                memory.append(node.read_status_field("VmRSS") / 1000)
        total_ms = 1000 * (node.cpu_seconds - before) / (count - warmup_count)
        detect_ms = float(graph.get_values(DETECTOR)["detect_ms"])
        print(
            f"{get_encoding(images[0]):6}{count:8}{total_ms:9.2f}{detect_ms:13.2f}"
            f"{total_ms - detect_ms:11.2f}{memory[0]:15.0f}{memory[1]:8.0f}"
            f"{node.read_status_field('VmHWM') / 1000:9.0f}"
        )


def measure_startup_s(clip):
    """Return the seconds from starting the detector to its first result with a running camera."""
    with RosGraphFixture() as graph:
        images = graph.collect_messages("image_raw", Image, 1, keep=bool, raw=True)
        results = graph.collect_messages("detections", Detection2DArray)
        graph.start_node("camera_node", source=clip, loop=True)
        graph.wait_until(lambda: images, STARTUP_TIMEOUT_S)
        start_time = time.monotonic()
        graph.start_node(DETECTOR)
        graph.wait_until(lambda: results, STARTUP_TIMEOUT_S)
        return time.monotonic() - start_time


@click.command()
@click.option("--seconds", default=6.0, show_default=True, help="For each set of cameras.")
@click.option("--frames", default=600, show_default=True, help="For cost and memory.")
def main(seconds, frames):
    if not shutil.which("ffmpeg"):
        print("skipped: needs ffmpeg")
        return
    reuse_freed_memory()
    with tempfile.TemporaryDirectory() as name:
        images = footage.render_colour_images(60, 1920, 1080)
        # Forwards and then backwards, so that the loop has no jump; 4 Mbit/s, as IP cameras send.
        clip = footage.write_h264(Path(name, "hd.mp4"), images + images[::-1], "-b:v", "4M")
        print("1080p H.264 at 30 frames/s; delay is from the stamp to the detections' arrival")
        print("cameras   frames/s  answered  median ms  99% ms  camera CPU ms  detector CPU ms")
        for count, grey in [(1, False), (4, False), (4, True), (6, True)]:
            benchmark_stations(clip, count, seconds, grey=grey)
        print("\nThe detector node at 1080p, a frame at a time")
        print("        frames   CPU ms  detect() ms  beyond ms  MB at a tenth  at end  at peak")
        benchmark_sequential(images, min(frames, 600))
        benchmark_sequential([image[:, :, 1].copy() for image in images], frames)
        small = footage.write_h264(
            Path(name, "small.mp4"), footage.render_colour_images(60, 640, 512)
        )
        print(f"\nStart to first result: {measure_startup_s(small):.2f} s")


if __name__ == "__main__":
    main()
