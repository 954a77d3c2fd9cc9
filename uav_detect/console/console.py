"""The console's state, and one update of it from the stations' messages."""

import json
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime

import numpy as np

from uav_detect.console.configuration import Configuration, parse_configuration
from uav_detect.console.health import HealthMonitor
from uav_detect.console.incidents.grouping import IncidentGrouper
from uav_detect.console.incidents.path import describe_position, sample_path
from uav_detect.console.incidents.rules import apply_rules, is_rule_active
from uav_detect.console.incidents.track import Track
from uav_detect.console.incidents.track_table import TrackTable
from uav_detect.console.inputs import (
    FUSION,
    CameraDetection,
    ImageSize,
    Inputs,
    JpegImage,
    StationRequests,
)
from uav_detect.console.journal import MAX_UNACKNOWLEDGED_COUNT, Journal
from uav_detect.console.media.library import MediaLibrary
from uav_detect.console.media.recorder import Recorder
from uav_detect.console.notifiers.base import Notifier
from uav_detect.console.records import Json, Record
from uav_detect.console.site_plan import describe_location, describe_station
from uav_detect.console.store import RecordQuery, Store, StoreError
from uav_detect.geometry.polygons import is_inside_polygon
from uav_detect.io.site_file import SiteFile

_PREVIEW_TIMEOUT_S = 3.0
_PRUNE_PERIOD_S = 5.0
_FUSION_TIMEOUT_S = 15.0


class Console:
    """Everything runs on one thread. `now` is on the steady clock, in seconds."""

    def __init__(
        self,
        site: SiteFile | None,
        store: Store,
        library: MediaLibrary,
        notifiers: Sequence[Notifier],
        max_database_bytes: float,
        now: float,
    ) -> None:
        self.store, self.library, self.journal = store, library, Journal(store, notifiers)
        self.configuration = parse_configuration(json.loads(store.read_setting("setup") or "{}"))
        self.state: Json = {}
        """What the live page shows, as of the last update."""
        entries, self._origin = (site.entries, site.origin) if site else ({}, None)
        stations = {name: station for name, e in entries.items() if (station := e.station)}
        self.cameras: dict[str, Json] = {name: {"name": name} for name in entries}
        for name, station in stations.items():
            self.cameras[name] |= describe_station(station, self._origin)
        self._origin_location = describe_location(np.zeros(3), self._origin)
        self._image_sizes: dict[str, ImageSize] = {
            name: (entry.size[0], entry.size[1]) for name, entry in entries.items() if entry.size
        }
        self._notifiers, self._max_database_bytes = notifiers, max_database_bytes
        self._tracks, self._grouper = TrackTable(stations), IncidentGrouper()
        self._health, self._recorder = HealthMonitor(), Recorder(library)
        self._previews: dict[str, tuple[float, JpegImage]] = {}
        self._preview_request_times: dict[str, float] = {}
        self._now, self._prune_time = now, -math.inf
        self._expects_fusion, self._fusion_time = len(stations) > 1, now
        self._resume_records(now)

    def process_inputs(self, inputs: Inputs, now: float) -> StationRequests:
        self._now, configuration, local_time = now, self.configuration, datetime.now()
        self._update_cameras(inputs, now)
        faults = self._health.update_faults(inputs, now, time.time())
        self._update_fusion_time(inputs, now)
        tracks = self._tracks.update_tracks(inputs, self._is_masked, now)
        classes = {label for rule in configuration.rules for label in rule.classes}
        self._grouper.assign_tracks(tracks, classes, now)
        incidents = self._grouper.incidents
        for incident in incidents:
            apply_rules(incident, configuration, self._image_sizes, now, local_time)
            if point := sample_path(incident, self._origin, now):
                self.store.stage_point(incident.record.id, point)
        self._recorder.record_images(incidents, inputs.recordings, now)
        self.journal.add_records([*faults, *(incident.record for incident in incidents)])
        self.state = self._build_state(now, local_time)
        for notifier in self._notifiers:
            notifier.state = self.state | {"snapshot": self._recorder.latest_snapshot}
        self.journal.stage_changes(now)
        self.journal.commit_if_due(now)
        self.state["revision"] = self.journal.revision
        if now - self._prune_time > _PRUNE_PERIOD_S:
            self._prune_time = now
            with suppress(StoreError):
                self.store.prune_records(self._max_database_bytes)
        return StationRequests(
            {n for n, t in self._preview_request_times.items() if now - t < _PREVIEW_TIMEOUT_S},
            set(self._recorder.cameras),
            {n: configuration.get_mask_polygons(n, self._image_sizes.get(n)) for n in self.cameras},
        )

    def request_preview(self, camera: str) -> JpegImage | None:
        """Return the camera's current image, and keep its station sending for a few seconds."""
        self._preview_request_times[camera] = self._now
        arrival_time, image = self._previews.get(camera, (-math.inf, None))
        return image if self._now - arrival_time < _PREVIEW_TIMEOUT_S else None

    def edit_record(self, record: Record, values: Json) -> None:
        """Change fields and commit. After a StoreError the change is held, and retried."""
        self.journal.resume_record(record)
        vars(record).update(values)
        self.journal.stage_changes(self._now)
        self.store.commit_writes()

    def save_configuration(self, configuration: Configuration) -> None:
        configuration = replace(configuration, revision=self.configuration.revision + 1)
        self.store.write_setting("setup", json.dumps(asdict(configuration)).encode())
        self.configuration = configuration

    def _resume_records(self, now: float) -> None:
        incidents = self.store.read_incidents(RecordQuery())
        alarms = [n for n in incidents if n.end_time and n.is_alarm and not n.is_acknowledged]
        for incident in reversed(alarms[:MAX_UNACKNOWLEDGED_COUNT]):
            self.journal.resume_record(incident)
        for incident in self.store.read_open_incidents():
            self.journal.resume_record(incident)
            self._grouper.resume_incident(incident, self._tracks, now)
        for fault in self.store.read_open_faults():
            self.journal.resume_record(fault)
            self._health.resume_fault(fault, now)
            if not (fault.camera in self.cameras if fault.camera else self._expects_fusion):
                self._health.remove_source(fault.camera, time.time())

    def _update_cameras(self, inputs: Inputs, now: float) -> None:
        for name in (*inputs.discovered_cameras, *self.cameras):
            self.cameras.setdefault(name, {"name": name})
            self._health.add_source(name, now)
        for name, image in (*inputs.previews.items(), *inputs.recordings):
            self._image_sizes[name] = image.size
        self._image_sizes |= {s.source: s.image_size for s in inputs.statuses if s.image_size}
        self._previews |= {name: (now, image) for name, image in inputs.previews.items()}

    def _update_fusion_time(self, inputs: Inputs, now: float) -> None:
        has_message = any(item.source == FUSION for item in inputs.scans + inputs.statuses)
        if has_message or self._health.has_starting_source():  # it may be started after the cameras
            self._fusion_time = now

    def _is_masked(self, camera: str, detection: CameraDetection) -> bool:
        size = self._image_sizes.get(camera)
        return size is not None and any(
            is_inside_polygon(np.divide(detection.box.centre, size), polygon)
            for polygon in self.configuration.get_mask_polygons(camera, size)
        )

    def _build_state(self, now: float, local_time: datetime) -> Json:
        fusion = self._health.describe_source(FUSION)
        problems = [self.store.error, self.library.error, *(n.error for n in self._notifiers)]
        if fusion["health"] == "warning":
            problems.append(f"fusion: {fusion['message']}")
        is_fusion_silent = now - self._fusion_time > _FUSION_TIMEOUT_S and fusion["health"] == "ok"
        if self._expects_fusion and is_fusion_silent:
            problems.append("no 3D tracks: fusion_node is not running")
        problems += dict.fromkeys(
            f"camera {mask.camera} has changed its aspect ratio, so the masks drawn at "
            f"{mask.width}x{mask.height} are not applied: draw them again"
            for mask in self.configuration.masks
            if not mask.fits_image(self._image_sizes.get(mask.camera))
        )
        if not self.cameras:
            problems.append("no camera: start a ground detector, or set the parameter 'stations'")
        return {
            "time": time.time(),
            "time_zone": time.strftime("%Z"),
            "origin": self._origin_location or None,
            "is_armed": any(is_rule_active(rule, local_time) for rule in self.configuration.rules),
            "configuration_revision": self.configuration.revision,
            "cameras": [
                camera
                | self._health.describe_source(name)
                | {"size": self._image_sizes.get(name), "tracks": self._describe_tracks(name, now)}
                for name, camera in self.cameras.items()
            ],
            "targets": self._describe_tracks(FUSION, now),
            "incidents": [vars(record) for record in self.journal.list_records("incident")],
            "faults": [vars(r) for r in self.journal.list_records("fault") if not r.end_time],
            "problems": [problem for problem in problems if problem],
        }

    def _describe_tracks(self, source: str, now: float) -> list[Json]:
        return [_describe_track(track) for track in self._tracks.list_visible_tracks(source, now)]


def _describe_track(track: Track) -> Json:
    """A camera track has angles only while no 3D track stands for it."""
    values = {"id": track.id, "label": track.label}
    if track.incident:
        values["incident"] = track.incident.record.id
    if track.box is None:
        return values | describe_position(track)
    angles = {} if track.target else track.get_angles()
    return values | angles | {"box": [round(value) for value in track.box]}
