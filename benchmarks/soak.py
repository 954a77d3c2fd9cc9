"""The graph on a real RTSP stream that is killed, hung and restored again and again.

python -m benchmarks.soak --minutes 30
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import click
from vision_msgs.msg import Detection2DArray

from testing import footage, rtsp
from testing.graph import STARTUP_TIMEOUT_S, RosGraphFixture
from uav_detect.nodes.lifecycle_base import ERROR
from uav_detect.sim.synthetic.sky_scene import SkyScene

NODES = ("camera_node", "ground_detector_node")
UPTIME_S, DOWNTIME_S = 12.0, 6.0


def measure_wait_s(graph, condition):
    start_time = time.monotonic()
    graph.wait_until(condition, 60)
    return time.monotonic() - start_time


def run_outage(graph, results, fail, restore):
    """Return the seconds until each node reports it, and until detections flow again after it."""
    fail()
    report_delays = [
        measure_wait_s(graph, lambda n=n: graph.get_status(n).level == ERROR) for n in NODES
    ]
    time.sleep(max(DOWNTIME_S - sum(report_delays), 0))
    restore()
    results.clear()
    return report_delays[0], sum(report_delays), measure_wait_s(graph, lambda: results)


@click.command()
@click.option("--minutes", default=1.0, show_default=True)
def main(minutes):
    if rtsp.SKIP_REASON:
        print(f"skipped: {rtsp.SKIP_REASON}")
        return
    with tempfile.TemporaryDirectory() as name, RosGraphFixture() as graph:
        directory = Path(name)
        images = [image for image, _, _ in SkyScene(320, 256, seed=5, fps=15).render_frames(300)]
        clip = footage.write_h264(directory / "sky.mp4", images, fps=15)
        with rtsp.RtspCamera(clip, directory) as camera:
            camera.start_stream()
            results = graph.collect_messages("detections", Detection2DArray, keep=lambda _: True)
            nodes = [
                graph.start_node(NODES[0], source="${URL}", environment={"URL": camera.url}),
                graph.start_node(NODES[1]),
            ]
            graph.wait_until(lambda: results, STARTUP_TIMEOUT_S)
            faults = [
                (camera.stop_stream, camera.start_stream),
                (camera.suspend_processes, camera.resume_processes),
            ]
            end, outages, memory = time.monotonic() + 60 * minutes, [], []
            for fail, restore in itertools.cycle(faults):
                time.sleep(UPTIME_S)
                memory.append([node.read_status_field("VmRSS") / 1000 for node in nodes])
                if time.monotonic() > end:
                    break
                outages.append(run_outage(graph, results, fail, restore))
            reported_count = graph.get_values(NODES[0])["outages"]
            crash_count = sum(node.poll() is not None for node in nodes)
    print(
        f"{minutes:g} min, {len(outages)} outages, {reported_count} counted, {crash_count} crashes"
    )
    names = "camera reports it after", "detector reports it after", "detections again after"
    for description, times in zip(names, zip(*outages, strict=True), strict=True):
        print(f"{description:28} median {median(times):.1f} s, worst {max(times):.1f} s")
    # The first reconnection loads code that then stays, so the first sample is left out.
    span = max(len(memory) // 10, 1)
    for node, sizes in zip(NODES, zip(*memory[1:], strict=True), strict=True):
        first, last = median(sizes[:span]), median(sizes[-span:])
        print(f"{node:28} {first:.1f} MB -> {last:.1f} MB ({last / first - 1:+.1%})")
    sys.exit(bool(crash_count))


if __name__ == "__main__":
    main()
