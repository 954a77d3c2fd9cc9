import sqlite3
from contextlib import closing

import pytest

from testing.processes import wait_until
from uav_detect.console.records import Fault, Incident
from uav_detect.console.store import FILE_NAME, RecordQuery, Store, StoreError
from uav_detect.errors import UavDetectError


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as opened:
        yield opened


def test_filters_and_pages_match_a_plain_scan(store):
    incidents = [
        Incident(
            start_time=n // 3,
            label=("drone", "bird")[n % 2],
            cameras=[["gate"], ["gate2", "roof"], ["roof", "gate"]][n % 3],
            mark="bird" * (n % 5 == 0),
        )
        for n in range(90)
    ]
    for incident in incidents:
        store.stage_record(incident)
    store.commit_writes()
    filters, pages = {"since": 4, "until": 25, "camera": "gate", "label": "drone"}, []
    while page := store.read_incidents(
        RecordQuery(**filters, mark="none", limit=4, before=pages[-1].id if pages else "")
    ):
        pages += page
    expected = [i for i in incidents if 4 <= i.start_time < 25 and "gate" in i.cameras]
    expected = [i for i in expected if i.label == "drone" and not i.mark]
    assert pages == sorted(expected, key=lambda i: (i.start_time, i.id), reverse=True)


def test_pruning_takes_the_oldest_and_keeps_marked_and_open_records(store):
    kept = [Incident(start_time=1, end_time=2, mark="drone"), Incident(start_time=0)]
    ended = [Incident(start_time=n, end_time=n) for n in range(3, 900)]
    for record in [*kept, *ended, Fault(start_time=1, end_time=2)]:
        store.stage_record(record)
    store.stage_point(ended[0].id, {"time": 3})
    store.commit_writes()
    for _ in range(10):
        store.prune_records(300_000)
    incidents = store.read_incidents(RecordQuery())
    assert incidents[0] == ended[-1] and incidents[-2:] == kept and len(incidents) < 500
    assert store.read_json("fault", RecordQuery()) == "[]" and store.read_paths([ended[0].id]) == [
        []
    ]


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 2", "format version 2"), ("PRAGMA application_id = 1", "not a cons")],
)
def test_another_format_is_refused_and_left_unchanged(tmp_path, statement, message):
    Store(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.execute(statement)
    content = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(UavDetectError, match=message):
        Store(tmp_path)
    assert (tmp_path / FILE_NAME).read_bytes() == content


def test_a_second_console_and_a_damaged_file_are_refused(store, tmp_path):
    with pytest.raises(UavDetectError, match="another console"):
        Store(tmp_path)
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / FILE_NAME).write_bytes(b"x" * 5000)
    with pytest.raises(UavDetectError, match="not a database"):
        Store(tmp_path / "other")


def test_the_error_remains_until_the_staged_writes_are_committed(store):
    store.stage_record(Incident())
    with closing(sqlite3.connect(store.path)) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError):
            store.commit_writes()
    store.prune_records(0)
    store.write_setting("name", b"value")
    assert "cannot write" in store.error
    store.commit_writes()
    assert not store.error and len(store.read_open_incidents()) == 1


def test_failed_writes_are_refused_and_retried_and_do_not_stop_the_alarm(start_console, webhook):
    console = start_console(webhook_url=webhook.url)
    with closing(sqlite3.connect(console.directory / FILE_NAME)) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        with pytest.raises(IndexError):
            console.raise_alarm()
        (event,) = wait_until(webhook.list_events)
        console.advance_time()
        assert "cannot write" in console.request_json("state")["problems"][0]
        assert console.send_request("PATCH", f"/api/incidents/{event['id']}", {}).status == 507
        assert console.send_request("PUT", "/api/configuration", {"rules": []}).status == 507
    console.advance_time(2)
    assert console.request_json("incidents")[0]["id"] == event["id"]
    assert console.request_json("state")["problems"] == []
    assert len(console.request_json("configuration")["rules"]) == 1
