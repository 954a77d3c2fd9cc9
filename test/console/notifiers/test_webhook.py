import json

import pytest

from testing.processes import find_free_port, wait_until
from testing.receivers import WebhookReceiver
from uav_detect.errors import UavDetectError


def test_an_incident_is_a_start_updates_and_an_end(start_console, webhook):
    console = start_console(webhook_url=webhook.url)
    incident = console.raise_alarm()
    console.advance_time(6)
    console.end_incidents()
    wait_until(lambda: [event for event in webhook.list_events() if event["type"] == "end"])
    first, *updates, last = events = webhook.list_events()
    assert (first["type"], first["incident"]) == ("new", incident)
    assert (first["text"], last["text"]) == ("Drone detected (cam0)", "Drone is gone (cam0)")
    assert {event["type"] for event in updates} == {"update"}
    assert len({event["message_id"] for event in events}) == len(events)


def test_an_incident_without_an_alarm_is_not_sent(start_console, webhook):
    console = start_console(webhook_url=webhook.url)
    console.edit_configuration(rules=[])
    console.raise_alarm()
    console.end_incidents()
    console.edit_configuration(rules=[{}])
    incident = console.raise_alarm()
    assert wait_until(webhook.list_events)[0]["id"] == incident["id"]


@pytest.mark.parametrize("status", [302, 404, 500])
def test_a_failed_message_is_sent_unchanged_after_a_restart(start_console, webhook, status):
    webhook.status = status
    console = start_console(webhook_url=webhook.url)
    console.raise_alarm()
    assert console.wait_for_problem() == f"cannot deliver to webhook_url: HTTP status {status}"
    console.end_incidents()
    console.service.close()
    webhook.status, failed_count = 200, len(webhook.bodies)
    console.start_service()
    wait_until(lambda: json.loads(webhook.bodies[-1])["type"] == "end")
    assert set(webhook.bodies[: failed_count + 1]) == {webhook.bodies[0]}
    store = console.service.console.store
    wait_until(lambda: console.advance_time() or not store.read_messages("webhook"))


def test_a_receiver_that_starts_late_gets_the_message_and_no_secret_is_shown(start_console, caplog):
    port = find_free_port()
    console = start_console(webhook_url=f"http://guard:s3c#ret@127.0.0.1:{port}/s3cret")
    console.raise_alarm()
    assert console.wait_for_problem() == "cannot deliver to webhook_url: Connection refused"
    with WebhookReceiver(port) as webhook:
        assert wait_until(webhook.list_events)[0]["type"] == "new"
    assert "s3c" not in caplog.text


@pytest.mark.parametrize(
    "parameters",
    [
        {"webhook_url": "127.0.0.1/s3cret"},
        {"webhook_url": "http://127.0.0.1:port/s3cret"},
        {"webhook_url": "http://127.0.0.1/${UAV_DETECT_UNSET}"},
        {"mqtt_url": "http://guard:s3cret@127.0.0.1"},
        {"mqtt_url": "mqtt://127.0.0.1/site/+"},
        {"cot_url": "udp://127.0.0.1"},
    ],
)
def test_an_invalid_url_is_refused_by_its_parameters_name(start_console, parameters):
    with pytest.raises(UavDetectError, match=next(iter(parameters))) as error:
        start_console(**parameters)
    assert "s3cret" not in str(error.value)
