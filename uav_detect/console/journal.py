"""Saving and notifying the changes of incidents and faults."""

import json
import math
import time
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from uav_detect.console.notifiers.base import Event, Notifier
from uav_detect.console.records import Record
from uav_detect.console.store import Store, StoreError

MAX_UNACKNOWLEDGED_COUNT = 50
"""Of incidents that have ended. Older ones leave the live page, and stay in the review."""

_UPDATE_PERIOD_S = 5.0
_COMMIT_RETRY_PERIOD_S = 1.0


@dataclass
class _Entry:
    record: Record
    signature: tuple = ()
    save_time: float = -math.inf
    last_event_type: str = ""


class Journal:
    """Holds the open records, and the incidents whose alarm awaits acknowledgement."""

    def __init__(self, store: Store, notifiers: Sequence[Notifier]) -> None:
        self.revision = 0
        """Counts the changes, so that a page knows when to reload its list."""
        self._store, self._notifiers = store, notifiers
        self._entries: dict[str, _Entry] = {}
        self._commit_time = -math.inf

    def list_records(self, kind: str) -> list[Record]:
        return [entry.record for entry in self._entries.values() if entry.record.kind == kind]

    def find_record(self, record_id: str) -> Record | None:
        entry = self._entries.get(record_id)
        return entry.record if entry else self._store.find_incident(record_id)

    def resume_record(self, record: Record) -> None:
        """Hold a stored record, whose events so far are in the outboxes or delivered."""
        event_type = "" if not record.is_alarm else "end" if record.end_time else "new"
        entry = _Entry(record, record.get_signature(), last_event_type=event_type)
        self._entries.setdefault(record.id, entry)

    def add_records(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.id not in self._entries:
                self._entries[record.id] = _Entry(record)

    def stage_changes(self, now: float) -> None:
        """Stage each changed record together with its messages."""
        for entry in self._entries.values():
            record, signature = entry.record, entry.record.get_signature()
            is_changed = signature != entry.signature
            is_moving = record.kind == "incident" and not record.end_time
            if is_changed or (is_moving and now - entry.save_time > _UPDATE_PERIOD_S):
                entry.signature, entry.save_time = signature, now
                self.revision += is_changed
                self._store.stage_record(record)
                if record.is_alarm and entry.last_event_type != "end":
                    self._notify_receivers(entry, is_changed)
        ended = [entry.record for entry in self._entries.values() if entry.record.end_time]
        awaiting = [r for r in ended if r.kind == "incident" and r.is_alarm > r.is_acknowledged]
        kept_ids = {record.id for record in awaiting[-MAX_UNACKNOWLEDGED_COUNT:]}
        for record in ended:
            if record.id not in kept_ids:
                del self._entries[record.id]

    def commit_if_due(self, now: float) -> None:
        """A failure is left in `store.error`, and does not hold up the notifications."""
        is_retry_due = now - self._commit_time > _COMMIT_RETRY_PERIOD_S
        if is_retry_due if self._store.error else self._store.needs_commit:
            self._commit_time = now
            with suppress(StoreError):
                self._store.commit_writes()

    def _notify_receivers(self, entry: _Entry, is_changed: bool) -> None:
        record = entry.record
        event_type = "end" if record.end_time else "update" if entry.last_event_type else "new"
        entry.last_event_type = event_type
        message = {
            "type": event_type,
            "kind": record.kind,
            "id": record.id,
            "message_id": str(uuid.uuid4()),
            "time": round(time.time(), 3),
            "text": record.format_summary(),
            record.kind: vars(record),
        }
        event = Event(event_type, record, json.dumps(message).encode())
        for notifier in self._notifiers:
            if is_changed or not notifier.error:  # periodic updates would fill the outbox
                notifier.enqueue_event(event)
