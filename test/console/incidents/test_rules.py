from datetime import datetime

import pytest

from testing.console import create_detection, create_site, observe_targets
from uav_detect.console.configuration import Rule
from uav_detect.console.incidents.rules import is_rule_active

RIGHT_HALF = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]
YARD = {"name": "yard", "points": [[-10, -10], [10, -10], [10, 10], [-10, 10]]}


@pytest.mark.parametrize(
    ("start", "end", "time", "expected"),
    [
        ("00:00", "00:00", "05T23:59", True),
        ("00:00", "00:00", "06T00:00", False),
        ("08:00", "17:00", "05T08:00", True),
        ("08:00", "17:00", "05T17:00", False),
        ("22:00", "06:00", "05T05:00", False),
        ("22:00", "06:00", "05T22:00", True),
        ("22:00", "06:00", "06T05:59", True),
        ("22:00", "06:00", "06T22:00", False),
    ],
)
def test_a_period_belongs_to_the_day_on_which_it_starts(start, end, time, expected):
    fridays = Rule(days=[4], start=start, end=end)
    assert is_rule_active(fridays, datetime.fromisoformat(f"2024-01-{time}")) == expected


def test_a_drone_is_recorded_in_silence_until_it_enters_an_image_zone(console):
    zone = {"name": "gate", "camera": "cam0", "points": RIGHT_HALF}
    console.edit_configuration(zones=[zone], rules=[{"name": "Gate", "zones": ["gate"]}])
    assert not console.raise_alarm()["is_alarm"]
    console.detections["cam0"] = [create_detection(x=170)]
    console.advance_time()
    (incident,) = console.request_json("incidents")
    assert (incident["is_alarm"], incident["rule"], incident["zones"]) == (True, "Gate", ["gate"])


@pytest.mark.parametrize(
    ("position", "is_fused", "expected"),
    [((0, 0, 30), True, True), ((30, 0, 30), True, False), ((30, 0, 30), False, True),
     ((0, 40, 30), False, False)],
)  # fmt: skip
def test_a_map_zone_takes_the_position_or_else_the_bearing(
    start_console, position, is_fused, expected
):
    console = start_console(site := create_site())
    console.edit_configuration(zones=[YARD], rules=[{"zones": ["yard"]}])
    detections = observe_targets(site, {"1": position})
    console.detections |= detections if is_fused else {}
    console.raise_alarm("cam0", *detections["cam0"])
    console.advance_time(3)
    assert console.request_json("incidents")[0]["is_alarm"] == expected


def test_a_rule_adds_a_class(console):
    console.edit_configuration(rules=[{"classes": ["helicopter"]}])
    console.detections["cam0"] = [
        create_detection("1", label="helicopter"),
        create_detection("2", x=200, label="bird"),
    ]
    console.advance_time(2)
    (incident,) = console.request_json("incidents")
    assert (incident["label"], incident["is_alarm"]) == ("helicopter", True)


def test_a_mask_applies_at_once_survives_a_restart_and_releases_a_drone_that_leaves_it(console):
    console.edit_configuration(masks=[{"camera": "cam0", "points": RIGHT_HALF}])
    console.restart_service()
    console.detections["cam0"] = [create_detection(x=200)]
    console.send_alerts("cam0")
    console.advance_time(12, step_s=0.5)
    assert console.requests.masks == {"cam0": [RIGHT_HALF]}
    assert console.request_json("incidents") == []
    console.detections["cam0"] = [create_detection(x=150)]
    console.advance_time()
    assert console.request_json("incidents")[0]["is_alarm"]


@pytest.mark.parametrize(("width", "height", "is_applied"), [(1920, 1080, True), (640, 480, False)])
def test_a_mask_applies_only_at_the_aspect_ratio_that_it_was_drawn_at(
    console, width, height, is_applied
):
    mask = {"camera": "cam0", "points": RIGHT_HALF, "width": width, "height": height}
    console.edit_configuration(masks=[mask])
    console.advance_time()
    assert console.requests.masks == {"cam0": [RIGHT_HALF] if is_applied else []}
    assert is_applied != any("640x480" in p for p in console.request_json("state")["problems"])
