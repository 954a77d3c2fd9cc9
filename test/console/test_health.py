import pytest

from testing.console import create_site
from testing.processes import wait_until
from uav_detect.console.inputs import ERROR, FUSION, OK, WARN, NodeStatus


def test_a_silent_camera_is_one_fault_across_a_restart_and_is_notified(start_console, webhook):
    console = start_console(webhook_url=webhook.url)
    console.advance_time()
    del console.detections["cam0"]
    console.advance_time(6)
    console.restart_service()
    console.advance_time(20, step_s=1)
    (fault,) = console.request_json("faults")
    assert fault["camera"] == "cam0" and "silent" in fault["message"] and not fault["end_time"]
    console.detections["cam0"] = []
    console.advance_time(4)
    wait_until(lambda: "end" in [event["type"] for event in webhook.list_events("fault")])
    events = {event["message_id"]: event["type"] for event in webhook.list_events("fault")}
    assert list(events.values()) == ["new", "end"]
    assert console.request_json("incidents") == []


@pytest.mark.parametrize(
    ("level", "state", "health"),
    [
        (OK, "watching", "ok"),
        (OK, "learning", "ok"),
        (WARN, "watching", "warning"),
        (ERROR, "", "fault"),
        (ERROR, "blank", "fault"),
        (OK, "a_future_state", "fault"),
    ],
)
def test_only_watching_and_learning_are_trusted(console, level, state, health):
    console.statuses = [NodeStatus("cam0", "detector", level, "text", state)]
    console.advance_time(2)
    assert console.request_json("state")["cameras"][0]["health"] == health
    assert len(console.request_json("faults")) == (health == "fault")


def test_a_flapping_state_is_one_fault(console):
    for state in ["overloaded", "watching"] * 4:
        console.statuses = [NodeStatus("cam0", "detector", OK, "", state)]
        console.advance_time(2, step_s=0.5)
    assert len(console.request_json("faults")) == 1


@pytest.mark.parametrize("is_compiling", [False, True])
def test_a_camera_that_never_sends_is_a_fault_unless_it_compiles(console, is_compiling):
    console.detections.clear()
    console.statuses = [NodeStatus("cam0", "detector", WARN, "starting: compiling")] * is_compiling
    console.advance_time(20, step_s=1)
    assert len(console.request_json("faults")) == (not is_compiling)


def test_no_fusion_is_expected_while_a_camera_compiles(start_console):
    console = start_console(create_site())
    del console.detections[FUSION], console.detections["cam1"]
    console.statuses = [NodeStatus("cam1", "detector", WARN, "starting: compiling")]
    console.advance_time(30, step_s=1)
    assert console.request_json("state")["problems"] == []


def test_a_missing_fusion_is_a_problem_and_a_stopped_one_a_fault(start_console):
    console = start_console(create_site())
    del console.detections[FUSION]
    console.advance_time(16, step_s=1)
    assert "fusion_node is not running" in console.request_json("state")["problems"][0]
    console.statuses = [NodeStatus(FUSION, "fusion_node", OK, "fusing")]
    console.advance_time()
    console.statuses = []
    console.advance_time(6)
    assert [fault["camera"] for fault in console.request_json("faults")] == [FUSION]
