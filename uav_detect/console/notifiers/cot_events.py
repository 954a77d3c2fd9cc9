"""Cursor-on-Target XML for tracks, bearings, sensors and chat messages."""

import re
import time
from xml.etree.ElementTree import Element, SubElement, tostring

from uav_detect.console.records import Json, format_time

_UID_PREFIX = "uav_detect"
_UNKNOWN_VALUE = 9999999
_TYPES = {"drone": "a-u-A-M-H-Q", "helicopter": "a-u-A-C-H", "airplane": "a-u-A-C-F"}
_LINE_LENGTH_M = 500
_RED_ARGB = -65536
_CHAT_ROOM = "All Chat Rooms"
_CHAT_LIFETIME_S = 86400
_NON_XML_PATTERN = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def build_track_event(incident: Json, text: str, lifetime_s: float) -> bytes:
    position = incident["position"]
    details = {
        "contact": {"callsign": f"{incident['label']} {incident['id'][-6:]}"},
        "track": {"course": position["course"], "speed": position["speed"]},
        "remarks": {"": text},
    }
    event_type = _TYPES.get(incident["label"], "a-u-A")
    return _build_event(
        f"{_UID_PREFIX}.{incident['id']}", event_type, position, lifetime_s, details
    )


def build_bearing_event(incident: Json, camera: Json, text: str, lifetime_s: float) -> bytes:
    bearing = incident["bearing"]
    details = {
        "contact": {"callsign": f"{incident['label']} bearing from {camera['name']}"},
        "range": {"value": _LINE_LENGTH_M},
        "bearing": {"value": bearing["azimuth"]},
        "inclination": {"value": bearing["elevation"]},
        "rangeUnits": {"value": 1},  # metres
        "bearingUnits": {"value": 0},  # degrees
        "northRef": {"value": 0},  # true north
        "color": {"value": _RED_ARGB},
        "remarks": {"": f"{text}. The range is unknown."},
    }
    uid = f"{_UID_PREFIX}.{incident['id']}.bearing"
    return _build_event(uid, "u-rb-a", camera, lifetime_s, details)


def build_sensor_event(camera: Json, lifetime_s: float) -> bytes:
    is_faulty = camera["health"] == "fault"
    details = {
        "contact": {"callsign": camera["name"]},
        "sensor": {
            **{name: round(camera[name]) for name in ("azimuth", "elevation", "fov", "range")},
            **{"fovRed": int(is_faulty), "fovGreen": int(not is_faulty), "fovBlue": 0},
            "fovAlpha": 0.2,
        },
        "remarks": {"": camera["message"] or camera["health"]},
    }
    uid = (
        f"{_UID_PREFIX}.sensor.{camera['name']}.{camera['latitude']:.4f}.{camera['longitude']:.4f}"
    )
    return _build_event(uid, "b-m-p-s-p-loc", camera, lifetime_s, details)


def build_chat_event(message_id: str, text: str, point: Json) -> bytes:
    """For what has no position: a fault, or an incident of a camera without a pose."""
    details = {
        "__chat": {
            **{"id": _CHAT_ROOM, "chatroom": _CHAT_ROOM, "parent": "RootContactGroup"},
            **{"groupOwner": "false", "senderCallsign": _UID_PREFIX, "messageId": message_id},
        },
        "__chat/chatgrp": {"id": _CHAT_ROOM, "uid0": _UID_PREFIX, "uid1": _CHAT_ROOM},
        "link": {"uid": _UID_PREFIX, "type": "a-f-G", "relation": "p-p"},
        "remarks": {
            "": text,
            "source": _UID_PREFIX,
            "to": _CHAT_ROOM,
            "time": format_time(time.time()),
        },
    }
    uid = f"GeoChat.{_UID_PREFIX}.{_CHAT_ROOM}.{message_id}"
    return _build_event(uid, "b-t-f", point, _CHAT_LIFETIME_S, details)


def _build_event(uid: str, event_type: str, point: Json, lifetime_s: float, details: Json) -> bytes:
    """`details` maps an element's path to its attributes, and the key "" to its text."""
    now = time.time()
    times = {"time": now, "start": now, "stale": now + lifetime_s}
    event = Element("event", version="2.0", uid=uid, type=event_type, how="m-f")
    event.attrib.update({name: format_time(value) for name, value in times.items()})
    height = point.get("ellipsoid_height")
    SubElement(
        event,
        "point",
        lat=f"{point.get('latitude', 0):.7f}",
        lon=f"{point.get('longitude', 0):.7f}",
        hae=str(_UNKNOWN_VALUE if height is None else height),
        ce=str(point.get("horizontal_std") or _UNKNOWN_VALUE),
        le=str((height is not None and point.get("vertical_std")) or _UNKNOWN_VALUE),
    )
    elements = {"": SubElement(event, "detail")}
    for path, values in details.items():
        parent_path, _, tag = path.rpartition("/")
        attributes = {key: _NON_XML_PATTERN.sub("", str(value)) for key, value in values.items()}
        text = attributes.pop("", None)
        elements[path] = SubElement(elements[parent_path], tag, attributes)
        elements[path].text = text
    return tostring(event, encoding="utf-8")
