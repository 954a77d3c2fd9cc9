"""A console without ROS, fed generated inputs on a simulated clock, and an HTTP client."""

import json
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np

from testing.processes import wait_until
from uav_detect.console.inputs import FUSION, CameraDetection, FusedDetection, Inputs, Scan
from uav_detect.console.media.jpeg import encode_jpeg
from uav_detect.console.parameters import ConsoleParameters
from uav_detect.console.service import ConsoleService
from uav_detect.detection import Box
from uav_detect.geometry.geodesy import AltitudeDatum, Origin
from uav_detect.io.site_file import SiteFile, StationEntry
from uav_detect.sim.synthetic.station_network import create_station_ring

ORIGIN = Origin(52.0, 5.0, 10.0, AltitudeDatum.SEA_LEVEL, geoid_height=43.0)
UPDATE_PERIOD_S = 0.1
IMAGE_SIZE = (320, 180)
PLAIN_SKY_PARAMETERS = {"confirm": False, "threshold": 15.0}
"""For `render_plain_sky`: the tracks do not depend on the model, and noise starts none."""


class Response(NamedTuple):
    status: int
    headers: dict
    body: bytes


class HttpClient:
    def __init__(self, url):
        self.url = url

    def send_request(self, method, path, body=None, headers=None):
        """A `body` that is not bytes is sent as JSON."""
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=30)
        try:
            data = body if isinstance(body, bytes | None) else json.dumps(body)
            connection.request(method, path, data, headers or {})
            response = connection.getresponse()
            return Response(response.status, dict(response.getheaders()), response.read())
        finally:
            connection.close()

    def request_json(self, path, method="GET", body=None):
        response = self.send_request(method, f"/api/{path}", body)
        assert response.status == 200, response
        return json.loads(response.body)

    def edit_configuration(self, **values):
        return self.request_json(
            "configuration", "PUT", self.request_json("configuration") | values
        )


def create_site(station_count=3, has_poses=True, path=None):
    """Return a ring of stations cam0, cam1 and so on, or the same names without lens or pose."""
    stations = create_station_ring(station_count, np.random.default_rng(1))
    entries = {
        s.name: StationEntry(s.name, s.lens, size=(1920, 1080)).replace_pose(s)
        if has_poses
        else StationEntry(s.name, size=IMAGE_SIZE)
        for s in stations
    }
    return SiteFile(path, entries, ORIGIN if has_poses else None)


def create_detection(track_id="1", x=100.0, y=60.0, label="drone"):
    return CameraDetection(track_id, label, 0.9, Box(x - 8, y - 4, 16, 8))


def observe_targets(site, positions, label="drone"):
    """Return each camera's and the fusion's detections of `positions`, a dict by track id."""
    detections = {FUSION: [FusedDetection(k, label, 1.0, tuple(p)) for k, p in positions.items()]}
    for name, entry in site.entries.items():
        detections[name] = [
            create_detection(track_id, *entry.station.project_points(point)[0].tolist(), label)
            for track_id, point in positions.items()
        ]
    return detections


def render_jpeg(stamp, detections, size=IMAGE_SIZE):
    image = np.full((size[1], size[0], 3), (210, 170, 130), np.uint8)
    for left, top, width, height in (map(round, item.box) for item in detections):
        image[top : top + height, left : left + width] = 30
    return encode_jpeg(image, stamp, detections)


def render_plain_sky(has_drone):
    """Return grey images, to play in a loop, whose only object is a drone in the upper half."""
    rng, images = np.random.default_rng(0), []
    for angle in np.linspace(0, 2 * np.pi, 60, endpoint=False):
        sky = np.linspace(150, 190, 256)[:, None] + rng.integers(0, 4, (256, 320))
        left, top = round(150 + 60 * np.cos(angle)), round(60 + 30 * np.sin(angle))
        sky[top : top + 8, left : left + 16] -= 120 * has_drone
        images.append(sky.astype(np.uint8))
    return images


class ConsoleFixture(HttpClient):
    """`detections` holds what each source currently sees. A source without an entry is silent."""

    def __init__(self, directory, site=None, **parameters):
        self.site, self.directory = site or create_site(1, has_poses=False), directory
        self.detections = {name: [] for name in (FUSION, *self.site.entries)}
        self.statuses, self.has_images, self.now = [], False, 1000.0
        self._parameters = {"port": 0, "data_directory": str(directory), **parameters}
        self._alerts, self._stamp_offset, self.requests = [], time.time() - self.now, None
        self.start_service()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.service.close()

    def start_service(self):
        self.service = ConsoleService(ConsoleParameters(**self._parameters), self.site, self.now)
        self.url = self.service.url
        self._parameters["port"] = urlsplit(self.url).port

    def restart_service(self):
        self.service.close()
        self.start_service()

    def send_alerts(self, *cameras):
        """Have these cameras alert, in the next update, for all that they see."""
        self._alerts += cameras

    def raise_alarm(self, camera="cam0", *detections):
        """Show a drone to one camera, and return the newest incident."""
        self.detections[camera] = list(detections or [create_detection()])
        self.send_alerts(camera)
        self.advance_time()
        return self.request_json("incidents")[0]

    def end_incidents(self):
        self.detections = {name: [] for name in self.detections}
        self.advance_time(11, step_s=0.5)

    def advance_time(self, duration_s=UPDATE_PERIOD_S, step_s=UPDATE_PERIOD_S):
        for _ in range(round(duration_s / step_s)):
            self.now += step_s
            stamp, detections = self.now + self._stamp_offset, dict(self.detections)
            inputs = Inputs([Scan(name, stamp, items) for name, items in detections.items()])
            while self._alerts:
                camera = self._alerts.pop(0)
                inputs.alerts.append(Scan(camera, stamp, self.detections[camera]))
            inputs.statuses = list(self.statuses)
            for name in detections if self.has_images and self.requests else ():
                if name in self.requests.preview_cameras:
                    inputs.previews[name] = self.render_jpeg(name, stamp)
                if name in self.requests.recording_cameras:
                    inputs.recordings.append((name, self.render_jpeg(name, stamp)))
            self.requests = self.service.process_inputs(inputs, self.now)

    def wait_for_problem(self):
        """Return the first problem on the page. The clock almost stands still meanwhile."""
        return wait_until(
            lambda: self.advance_time(1e-3, 1e-3) or self.request_json("state")["problems"]
        )[0]

    def render_jpeg(self, camera, stamp):
        size = self.site.entries[camera].size
        return render_jpeg(stamp, self.detections.get(camera, []), size)

    @contextmanager
    def run_in_real_time(self):
        stop_event = threading.Event()

        def run_updates():
            while not stop_event.wait(UPDATE_PERIOD_S):
                self.advance_time()

        (thread := threading.Thread(target=run_updates)).start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()
