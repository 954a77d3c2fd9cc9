"""Which incidents raise an alarm."""

from collections.abc import Mapping
from datetime import datetime

import numpy as np

from uav_detect.console.configuration import Configuration, Rule, Zone
from uav_detect.console.incidents.track import OpenIncident
from uav_detect.console.inputs import ImageSize
from uav_detect.geometry.polygons import is_inside_polygon, is_ray_crossing_polygon

_POSITION_TIMEOUT_S = 2.0  # for the fusion to start a track, before bearings stand in for it


def apply_rules(
    incident: OpenIncident,
    configuration: Configuration,
    image_sizes: Mapping[str, ImageSize],
    now: float,
    local_time: datetime,
) -> None:
    """Add the zones that the incident is in to its record, and raise its alarm if a rule holds."""
    record = incident.record
    if not any(track.is_visible(now) for track in incident.tracks):
        return
    zones = {z.name for z in configuration.zones if _is_in_zone(incident, z, image_sizes, now)}
    record.zones += sorted(zones - set(record.zones))
    for rule in configuration.rules:
        is_match = record.label in rule.classes and (not rule.zones or zones & set(rule.zones))
        if is_match and not record.is_alarm and is_rule_active(rule, local_time):
            record.is_alarm, record.is_acknowledged, record.rule = True, False, rule.name


def is_rule_active(rule: Rule, local_time: datetime) -> bool:
    clock, day = f"{local_time:%H:%M}", local_time.weekday()
    if rule.start < rule.end:
        return day in rule.days and rule.start <= clock < rule.end
    if clock >= rule.start:
        return day in rule.days
    return clock < rule.end and (day - 1) % 7 in rule.days


def _is_in_zone(
    incident: OpenIncident, zone: Zone, image_sizes: Mapping[str, ImageSize], now: float
) -> bool:
    """Where the inputs cannot decide, the incident counts as inside."""
    tracks = incident.list_camera_tracks(now)
    if zone.camera:
        size = image_sizes.get(zone.camera)
        return any(
            not size or is_inside_polygon(np.divide(track.box.centre, size), zone.points)
            for track in tracks
            if track.source == zone.camera and track.box
        )
    if (target := incident.find_target(now)) and target.position is not None:
        return is_inside_polygon(target.position[:2], zone.points)
    position_times = [t.last_update_time for t in incident.tracks if t.position is not None]
    if now - max([incident.start_time, *position_times]) < _POSITION_TIMEOUT_S:
        return False
    rays = [(t.origin[:2], t.ray[:2]) for t in tracks if t.ray is not None and t.origin is not None]
    return bool(rays) and all(is_ray_crossing_polygon(*ray, zone.points) for ray in rays)
