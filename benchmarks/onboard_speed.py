"""Onboard detect() on real video, on one thread, beside any detector in an ONNX file."""

import resource
import time
from pathlib import Path

import click
import cv2
import numpy as np
import onnxruntime

from testing.real_footage import SHARED_DIRECTORY
from uav_detect import IntruderDetector, IntruderParameters
from uav_detect.io.sources.video import VideoSource
from uav_detect.runtime.package_paths import CLIP_DIRECTORY

_WARM_UP_FRAME_COUNT, _PEER_INTERVAL_FRAMES = 30, 100


def load_peer(path):
    """Return a function that runs the network on one unscaled BGR image."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    name = session.get_inputs()[0].name
    return lambda image: session.run(None, {name: cv2.dnn.blobFromImage(image, 1 / 255)})


def time_call(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return 1000 * (time.perf_counter() - start)


@click.command()
@click.option("--peer", type=click.Path(exists=True), help="A network for the video's image size.")
def main(peer):
    cv2.setNumThreads(1)
    video = next(SHARED_DIRECTORY.glob("air_to_air/*.mov"), CLIP_DIRECTORY / "onboard.mp4")
    detector, run_peer = IntruderDetector(IntruderParameters(hfov=100)), peer and load_peer(peer)
    times, peer_times = [], []
    for frame in VideoSource(Path(video)).read_frames():
        times.append(time_call(detector.detect, frame.image, frame.stamp))
        if run_peer and frame.number % _PEER_INTERVAL_FRAMES == 0:
            peer_times.append(time_call(run_peer, frame.image))
    mean, (height, width) = np.mean(times[_WARM_UP_FRAME_COUNT:]), frame.image.shape[:2]
    p99 = np.percentile(times[_WARM_UP_FRAME_COUNT:], 99)
    print(f"{len(times)} frames of {width}x{height}: mean {mean:.1f} ms, 99% {p99:.1f} ms")
    if peer_times:
        print(f"peer: {np.median(peer_times):.0f} ms, {np.median(peer_times) / mean:.1f}x as long")
    else:
        print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
