"""console_node: alert latency, load, review queries, and its cost to a detector.

python -m benchmarks.console [--minutes 60] [latency load review detector]
"""

import array
import asyncio
import itertools
import json
import math
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import aiohttp
import click
import numpy as np
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CompressedImage
from vision_msgs.msg import Detection3DArray

from testing import browser, footage, receivers
from testing.console import create_detection, create_site
from testing.console_topics import FakeStation, build_detection_message, start_console
from testing.graph import STARTUP_TIMEOUT_S, RosGraphFixture
from testing.processes import find_free_port
from uav_detect.console.media.jpeg import IMAGE_RATE_HZ, encode_jpeg, serialize_jpeg
from uav_detect.console.records import Incident
from uav_detect.console.store import Store
from uav_detect.detection import Box, Detection
from uav_detect.fusion.results import FusionResult, Target
from uav_detect.io.messages.detection import build_header
from uav_detect.nodes.conversions.cdr import create_message
from uav_detect.nodes.conversions.fusion import build_tracks
from uav_detect.nodes.transport.jpeg_publisher import (
    PREVIEW_TOPIC,
    RECORDING_QOS,
    RECORDING_TOPIC,
)
from uav_detect.sim.synthetic.sky_scene import SkyScene

FRAME_RATE_HZ, LOOP_DURATION_S, GAP_DURATION_S = 30, 20, 12
CLASS_SCORES = (("drone", 0.9), ("bird", 0.05), ("airplane", 0.03), ("helicopter", 0.02))
LOAD_REPORT_FORMAT = (
    "  {:5.1f} min: {cores:.2f} cores, {:.0f} MB; "
    "achieved {frames:.1f} frames/s, {states:.1f} states/s, {images:.0f} images/s"
)
RECORD_BANNER_TIMES = r"""
window.bannerTimes = [];  // when the banner first counted each alarm
new MutationObserver(() => {
  const text = document.querySelector(".banner.alarm")?.textContent;
  const alarmCount = text ? Number(text.match(/(\d+) alarms/)?.[1] ?? 1) : 0;
  while (bannerTimes.length < alarmCount) bannerTimes.push(Date.now());
}).observe(document.querySelector("#banners"), {childList: true});"""


def format_durations(milliseconds):
    return f"median {np.median(milliseconds):.0f} ms, maximum {max(milliseconds):.0f} ms"


def start_site_console(graph, directory, station_count, **parameters):
    site = create_site(station_count)
    (path := directory / "site.yaml").write_text(site.format_yaml(directory))
    process, client = start_console(graph, directory / "data", stations=path, **parameters)
    stations = [FakeStation(graph, name) for name in site.entries]
    graph.wait_until(lambda: all(station.alerts.get_subscription_count() for station in stations))
    time.sleep(1)
    return site, stations, process, client


def measure_latency(graph, directory, _minutes):
    """Each alert is a new drone beside the earlier ones, so each opens an incident."""
    mqtt_port, cot_port = find_free_port(), find_free_port()
    with ExitStack() as stack:
        webhook = stack.enter_context(receivers.WebhookReceiver())
        stack.enter_context(receivers.run_mosquitto(directory, mqtt_port))
        stack.enter_context(receivers.run_taky(directory, cot_port))
        mqtt = stack.enter_context(receivers.subscribe_to_mqtt(mqtt_port))
        cot = stack.enter_context(receivers.subscribe_to_cot(cot_port))
        urls = {
            "mqtt_url": f"mqtt://127.0.0.1:{mqtt_port}",
            "cot_url": f"tcp://127.0.0.1:{cot_port}",
        }
        _, (station,), _, client = start_site_console(
            graph, directory, 1, webhook_url=webhook.url, **urls
        )
        page = stack.enter_context(browser.launch_browser()).new_page()
        page.goto(client.url)
        page.wait_for_selector(".camera")
        page.evaluate(RECORD_BANNER_TIMES)
        drones, alert_times = [], []
        for index in range(30):
            drones.append(Detection(index, Box(60 * index, 300, 16, 8), 0.9, "drone"))
            message = build_detection_message(drones)
            station.detections.publish(message)
            alert_times.append(time.time())
            station.alerts.publish(message)
            time.sleep(1.037)  # not a multiple of the console's period
        ids = [incident["id"] for incident in reversed(client.request_json("incidents"))]
        page_times = [milliseconds / 1000 for milliseconds in page.evaluate("bannerTimes")]
    arrivals = {
        "page": zip(ids, page_times, strict=True),
        "webhook": zip(map(bytes.decode, webhook.bodies), webhook.arrival_times, strict=True),
        "MQTT": ((payload.decode(), t) for topic, payload, t in mqtt if topic.endswith("events")),
        "TAK": ((event.get("uid"), arrival_time) for event, arrival_time in cot),
    }
    for name, items in arrivals.items():
        items = list(items)
        first_times = [next(t for text, t in items if incident_id in text) for incident_id in ids]
        delays = 1000 * np.subtract(first_times, alert_times)
        print(f"alert to {name}: {format_durations(delays)}")


def serialize_loop(site, target_count):
    """Return each frame's serialised 3D tracks and detections, for targets that fly in circles."""
    frames = []
    for index in range(FRAME_RATE_HZ * LOOP_DURATION_S):
        stamp_ns, numbers = 10**9 + index * 10**9 // FRAME_RATE_HZ, np.arange(target_count)
        angles = math.tau * (index / FRAME_RATE_HZ / LOOP_DURATION_S + 0.37 * numbers)
        radii = 12 + 2 * numbers
        points = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), 15 + 3 * numbers])
        targets = [
            Target(n, p, 0 * p, np.eye(3), (), CLASS_SCORES[:1]) for n, p in enumerate(points)
        ]
        header = build_header(create_message, stamp_ns, "map")
        messages = [build_tracks(header, FusionResult(0, tuple(targets), (), {}))]
        for entry in site.entries.values():
            detections = [
                Detection(n, Box(x - 8, y - 4, 16, 8), 0.9, "drone", CLASS_SCORES)
                for n, (x, y) in enumerate(entry.station.project_points(points))
            ]
            messages.append(build_detection_message(detections, stamp_ns))
        frames.append(list(map(serialize_message, messages)))
    return frames


async def watch_live_page(url, cameras, counts):
    """Make the requests of one open page, without the cost of drawing it."""

    async def fetch_image(name):
        async with session.get(f"{url}api/cameras/{name}/preview.jpg") as response:
            await response.read()
            counts["images"] += response.status == 200

    async def poll_images():
        while True:
            for name in cameras:
                await asyncio.gather(fetch_image(name), asyncio.sleep(1 / 40))

    async with aiohttp.ClientSession() as session, session.ws_connect(f"{url}api/live") as socket:
        task = asyncio.create_task(poll_images())
        async for _ in socket:
            counts["states"] += 1
        task.cancel()


class ImageSource:
    """One station's preview and 1080p recording topics, which send while they are subscribed."""

    def __init__(self, graph, name, image):
        detections = [create_detection(str(n), 100 + 50 * n) for n in range(10)]
        self._streams = [
            (
                graph.node.create_publisher(CompressedImage, f"{name}/{topic}", RECORDING_QOS),
                encode_jpeg(image, 0, detections, is_preview=topic == PREVIEW_TOPIC),
            )
            for topic in (PREVIEW_TOPIC, RECORDING_TOPIC)
        ]

    def publish_images(self, recording_jpeg):
        for publisher, jpeg_image in self._streams:
            if publisher.get_subscription_count():
                jpeg = jpeg_image.jpeg if publisher is self._streams[0][0] else recording_jpeg
                data = array.array(
                    "B", serialize_jpeg(jpeg_image._replace(stamp=time.time(), jpeg=jpeg))
                )
                publisher.publish(CompressedImage(format="jpeg", data=data))


def measure_load(graph, directory, minutes):
    """16 stations see 10 drones, which leave after every five minutes and come back."""
    with receivers.WebhookReceiver() as webhook:
        site, stations, process, client = start_site_console(
            graph, directory, 16, webhook_url=webhook.url
        )
        frames, empty = serialize_loop(site, 10), serialize_loop(site, 0)
        publishers = [graph.node.create_publisher(Detection3DArray, "tracks", 10)]
        publishers += [station.detections for station in stations]
        colour = SkyScene(1920, 1080, noise=1.0).render_frames(IMAGE_RATE_HZ)
        images = [np.dstack([image, image - 20, image - 40]) for image, _, _ in colour]
        jpegs = itertools.cycle([encode_jpeg(image, 0, []).jpeg for image in images])
        sources, image_tick = [ImageSource(graph, n, images[0]) for n in site.entries], 0
        counts = dict.fromkeys(["frames", "states", "images"], 0)
        for _ in range(5):
            page = watch_live_page(client.url, list(site.entries), counts)
            threading.Thread(target=asyncio.run, args=(page,), daemon=True).start()
        print("16 stations at 30 Hz, 10 drones, and 5 pages for up to 25 states/s and 200 images/s")
        start_time, alert_cycle, cpu_seconds = time.monotonic(), -1, process.cpu_seconds
        report_time, report_period = 0.0, min(10 * minutes, 60)
        while (elapsed := time.monotonic() - start_time) <= 60 * minutes + 1:
            cycle, cycle_time = divmod(elapsed, 300)
            source = frames if cycle_time < 300 - GAP_DURATION_S else empty
            messages = source[int(elapsed * FRAME_RATE_HZ) % len(frames)]
            for publisher, message in zip(publishers, messages, strict=True):
                publisher.publish(message)
            counts["frames"] += 1
            if int(elapsed * IMAGE_RATE_HZ) != image_tick:
                image_tick, jpeg = int(elapsed * IMAGE_RATE_HZ), next(jpegs)
                for image_source in sources:
                    image_source.publish_images(jpeg)
            if cycle != alert_cycle:
                alert_cycle = cycle
                for station, message in zip(stations, messages[1:], strict=True):
                    station.alerts.publish(message)
            if elapsed - report_time >= report_period:
                counts["cores"] = process.cpu_seconds - cpu_seconds
                rates = {name: count / (elapsed - report_time) for name, count in counts.items()}
                megabytes = process.read_status_field("VmRSS") * 1.024e-3
                print(LOAD_REPORT_FORMAT.format(elapsed / 60, megabytes, **rates), flush=True)
                report_time, cpu_seconds = elapsed, cpu_seconds + counts["cores"]
                counts.update(dict.fromkeys(counts, 0))
            time.sleep(-(time.monotonic() - start_time) % (1 / FRAME_RATE_HZ))
        for field in ("VmHWM", "RssAnon", "RssFile", "RssShmem"):
            print(f"  {field} {process.read_status_field(field) * 1.024e-3:.0f} MB")
        clip_count = len(list(directory.glob("data/media/*.mp4")))
        print(f"  {len(client.request_json('incidents'))} incidents, {clip_count} clips")


def measure_review(graph, directory, _minutes):
    rng, now = np.random.default_rng(0), time.time()
    with closing(Store(directory)) as store:
        for index in range(100_000):
            start_time, cameras = now - 300 * index, [f"cam{n}" for n in rng.choice(16, 3, False)]
            position = dict.fromkeys(["time", "east", "north", "up", "latitude", "longitude"], 1.5)
            incident = Incident(f"{index}", start_time, start_time + 30, cameras=cameras)
            incident.position, incident.track_ids = position, {name: ["1"] for name in cameras}
            store.stage_record(incident)
        store.commit_writes()
    _, client = start_console(graph, directory)
    day = f"since={now - 300 * 86400}&until={now - 299 * 86400}"
    filters = ["", "before=99000", day, "camera=cam3", "camera=none", "label=bird", "mark=drone"]
    for path in [
        *(f"incidents?limit=48&{text}" for text in filters),
        "incidents",
        "incidents/5000",
    ]:
        durations = []
        for _ in range(5):
            start_time = time.perf_counter()
            json.loads(client.send_request("GET", f"/api/{path}").body)
            durations.append(1000 * (time.perf_counter() - start_time))
        print(f"{path[:40]:40} {format_durations(durations)}")


def measure_detector(graph, directory, _minutes):
    """Two detectors on the same 1080p clip at the same time. Only one has a console."""
    for name, flyers in (("empty sky", []), ("two tracks", None)):
        scene = SkyScene(1920, 1080, flyers=flyers, noise=1.0)
        images = [image for image, _, _ in scene.render_frames(90)]
        clip = footage.write_h264(directory / f"{name[:3]}.mp4", images + images[-2:0:-1], fps=30)
        with RosGraphFixture() as graph:
            (site := directory / "site.yaml").write_text("stations: {with: {}}")
            start_console(graph, directory / name[:3], stations=site)
            graph.start_node("camera_node", source=clip, loop=True)
            remap = "-r", f"image_raw:={graph.namespace}/image_raw"
            # With its alerts elsewhere, no incident starts a recording.
            nodes = {
                side: graph.start_node(
                    "ground_detector_node", *remap, "-r", "alerts:=unused", under=side
                )
                for side in ("without", "with")
            }
            print(name, *compare_detectors(graph, nodes), sep="\n  ")


def compare_detectors(graph, nodes):
    def read_counters():
        values = [graph.get_values(f"{side}/ground_detector_node") for side in nodes]
        frame_counts = [int(item.get("frames", 0)) for item in values]
        return np.array([frame_counts, [node.cpu_seconds for node in nodes.values()]])

    graph.wait_until(lambda: read_counters()[0].min() > 200, STARTUP_TIMEOUT_S)
    before, first_status = read_counters(), len(graph.statuses)
    time.sleep(30)
    for side, (frame_count, cpu_seconds) in zip(nodes, (read_counters() - before).T, strict=True):
        statuses = (s for s in graph.statuses[first_status:] if f"/{side}/" in s.name)
        detect_ms = [float(v.value) for s in statuses for v in s.values if v.key == "detect_ms"]
        yield (
            f"{side} a console: {frame_count / 30:.1f} frames/s, "
            f"detect_ms {np.median(detect_ms):.2f}, "
            f"process {1000 * cpu_seconds / frame_count:.1f} ms a frame, "
            f"{nodes[side].read_status_field('VmRSS') * 1.024e-3:.0f} MB"
        )


MEASUREMENTS = {
    "latency": measure_latency,
    "load": measure_load,
    "review": measure_review,
    "detector": measure_detector,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(MEASUREMENTS)))
@click.option("--minutes", default=1.0, help="The duration of the load.")
def main(names, minutes):
    for name in names or MEASUREMENTS:
        if name == "latency" and (
            browser.SKIP_REASON or not receivers.MOSQUITTO or not receivers.TAKY
        ):
            print("latency: skipped; it needs chromium, playwright, mosquitto and taky")
            continue
        with tempfile.TemporaryDirectory() as directory, RosGraphFixture() as graph:
            MEASUREMENTS[name](graph, Path(directory), minutes)


if __name__ == "__main__":
    main()
