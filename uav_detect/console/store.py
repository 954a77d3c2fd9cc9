"""The SQLite database. Writes are staged in memory until a commit succeeds."""

import fcntl
import json
import math
import os
import sqlite3
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from uav_detect.console.records import Fault, Incident, Json, Record
from uav_detect.errors import UavDetectError

FORMAT_VERSION = 1
FILE_NAME = "console.sqlite"

_APPLICATION_ID = 0x55415644  # 'UAVD'
_SCHEMA = f"""
BEGIN;
CREATE TABLE incident (
    id TEXT PRIMARY KEY, start_time REAL, end_time REAL, label TEXT, mark TEXT, cameras TEXT,
    is_merged INTEGER, record TEXT);
CREATE INDEX incident_filters ON incident (start_time, id, is_merged, label, mark, cameras);
CREATE INDEX incident_open ON incident (id) WHERE end_time IS NULL;
CREATE INDEX incident_marked ON incident (id) WHERE mark != '';
CREATE TABLE point (
    incident_id TEXT, time REAL, record TEXT, PRIMARY KEY (incident_id, time)) WITHOUT ROWID;
CREATE TABLE fault (id TEXT PRIMARY KEY, start_time REAL, end_time REAL, cameras TEXT, record TEXT);
CREATE INDEX fault_filters ON fault (start_time, id, cameras);
CREATE TABLE outbox (id INTEGER PRIMARY KEY, receiver TEXT, topic TEXT, payload BLOB);
CREATE TABLE setting (name TEXT PRIMARY KEY, value BLOB);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_MAX_STAGED_WRITE_COUNT = 50_000  # path points beyond it are dropped while the disk is full
_PRUNE_BATCH_SIZE = 200
_BUSY_TIMEOUT_S = 0.1  # another program's write lock must not delay an alarm
_MAX_PATH_POINT_COUNT = 2000


class StoreError(UavDetectError):
    """A write has not reached the disk."""


class Message(NamedTuple):
    id: int
    topic: str
    payload: bytes


@dataclass(frozen=True)
class RecordQuery:
    """Empty fields match everything."""

    since: float = 0.0
    until: float = math.inf
    camera: str = ""
    label: str = ""
    mark: str = ""
    """A mark, or 'none'."""
    before: str = ""
    """The id of the last record of the previous page."""
    limit: int = 1000


class Store:
    """One thread writes. The `read_` methods may run on any thread."""

    def __init__(self, directory: Path) -> None:
        self.error = ""
        """Why the last write failed, until `commit_writes` succeeds."""
        self.path = directory / FILE_NAME
        self._staged: dict[Hashable, tuple[str, tuple]] = {}
        try:
            with ExitStack() as stack:
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                stack.callback(os.close, descriptor := os.open(directory, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._connection = sqlite3.connect(self.path, timeout=_BUSY_TIMEOUT_S)
                stack.callback(self._connection.close)
                self._prepare_schema()
                self._last_message_id = self._read_value("SELECT max(id) FROM outbox") or 0
                self._resources = stack.pop_all()
        except BlockingIOError:
            raise UavDetectError(f"another console uses the data_directory {directory}") from None
        except (OSError, sqlite3.Error) as error:
            raise UavDetectError(f"cannot open {self.path}: {error}") from None

    def close(self) -> None:
        self._resources.close()

    def stage_record(self, record: Record) -> None:
        columns: tuple = record.id, record.start_time, record.end_time
        if isinstance(record, Incident):
            cameras = f",{','.join(record.cameras)},"
            columns += record.label, record.mark, cameras, bool(record.merged_into)
        elif isinstance(record, Fault):
            columns += (f",{record.camera},",)
        statement = f"REPLACE INTO {record.kind} VALUES ({'?, ' * len(columns)}?)"
        self._staged[record.id] = statement, (*columns, json.dumps(vars(record)))

    def stage_point(self, incident_id: str, point: Json) -> None:
        if len(self._staged) < _MAX_STAGED_WRITE_COUNT:
            values = incident_id, point["time"], json.dumps(point)
            self._staged[values[:2]] = "REPLACE INTO point VALUES (?, ?, ?)", values

    def stage_message(self, receiver: str, topic: str, payload: bytes) -> Message:
        self._last_message_id += 1
        values = self._last_message_id, receiver, topic, payload
        self._staged[values[0]] = "INSERT INTO outbox VALUES (?, ?, ?, ?)", values
        return Message(values[0], topic, payload)

    def stage_message_deletion(self, message_id: int) -> None:
        if not self._staged.pop(message_id, None):
            self._staged[message_id] = "DELETE FROM outbox WHERE id = ?", (message_id,)

    @property
    def needs_commit(self) -> bool:
        """Whether anything but path points is staged."""
        return any(not isinstance(key, tuple) for key in self._staged)

    def commit_writes(self) -> None:
        """Write all that is staged in one transaction. On StoreError it stays staged."""
        with self._open_transaction() as connection:
            for statement, values in self._staged.values():
                connection.execute(statement, values)
        self._staged.clear()
        self.error = ""

    def write_setting(self, name: str, value: bytes) -> None:
        with self._open_transaction() as connection:
            connection.execute("REPLACE INTO setting VALUES (?, ?)", (name, value))

    def prune_records(self, max_bytes: float) -> None:
        """Delete a batch of the oldest records if the database is too large. Marked ones stay."""
        page_count, free_count, page_size = (
            self._connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        if (page_count - free_count) * page_size <= max_bytes:
            return
        oldest = (
            "SELECT id, start_time FROM incident WHERE mark = '' AND end_time IS NOT NULL UNION ALL"
            " SELECT id, start_time FROM fault WHERE end_time IS NOT NULL ORDER BY 2 LIMIT ?"
        )
        with self._open_transaction() as connection:
            ids = [row[:1] for row in connection.execute(oldest, (_PRUNE_BATCH_SIZE,))]
            connection.executemany("DELETE FROM point WHERE incident_id = ?", ids)
            connection.executemany("DELETE FROM incident WHERE id = ?", ids)
            connection.executemany("DELETE FROM fault WHERE id = ?", ids)

    def find_incident(self, incident_id: str) -> Incident | None:
        """Return the incident with its staged changes."""
        if staged := self._staged.get(incident_id):
            return Incident(**json.loads(staged[1][-1])) if "incident" in staged[0] else None
        return next(iter(self._read_incidents("WHERE id = ?", incident_id)), None)

    def read_setting(self, name: str) -> bytes | None:
        return self._read_value("SELECT value FROM setting WHERE name = ?", name)

    def read_messages(self, receiver: str) -> list[Message]:
        statement = "SELECT id, topic, payload FROM outbox WHERE receiver = ? ORDER BY id"
        return [Message(*row) for row in self._read_rows(statement, receiver)]

    def read_incidents(self, query: RecordQuery) -> list[Incident]:
        """Return the matching incidents, newest first."""
        clause, values = _build_clause("incident", query)
        return self._read_incidents(clause, *values)

    def read_json(self, kind: str, query: RecordQuery) -> str:
        """Return the matching incidents or faults as a JSON list, newest first."""
        clause, values = _build_clause(kind, query)
        rows = self._read_rows(f"SELECT record FROM {kind} {clause}", *values)
        return f"[{', '.join(row[0] for row in rows)}]"

    def read_open_incidents(self) -> list[Incident]:
        return self._read_incidents("WHERE end_time IS NULL")

    def read_marked_incidents(self) -> list[Incident]:
        return self._read_incidents("WHERE mark != ''")

    def read_open_faults(self) -> list[Fault]:
        rows = self._read_rows("SELECT record FROM fault WHERE end_time IS NULL")
        return [Fault(**json.loads(row[0])) for row in rows]

    def read_paths(self, incident_ids: list[str]) -> list[list[Json]]:
        """Return each incident's points in time order. A long path is decimated."""
        statement = "SELECT record FROM point WHERE incident_id = ? ORDER BY time"
        paths = []
        with closing(sqlite3.connect(self.path)) as connection:
            for incident_id in incident_ids:
                rows = connection.execute(statement, (incident_id,)).fetchall()
                step = len(rows) // _MAX_PATH_POINT_COUNT + 1
                paths.append([json.loads(row[0]) for row in rows[::step]])
        return paths

    def _read_incidents(self, clause: str, *values: Any) -> list[Incident]:
        rows = self._read_rows(f"SELECT record FROM incident {clause}", *values)
        return [Incident(**json.loads(row[0])) for row in rows]

    def _read_rows(self, statement: str, *values: Any) -> list[Any]:
        with closing(sqlite3.connect(self.path)) as connection:
            return connection.execute(statement, values).fetchall()

    def _read_value(self, statement: str, *values: Any) -> Any:
        return next((row[0] for row in self._read_rows(statement, *values)), None)

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._connection:
                yield self._connection
        except sqlite3.Error as error:
            self._connection.rollback()
            self.error = f"cannot write to {self.path}: {error}"
            raise StoreError(self.error) from None

    def _prepare_schema(self) -> None:
        is_empty = not self._read_value("SELECT count(*) FROM sqlite_master")
        if not is_empty and self._read_value("PRAGMA application_id") != _APPLICATION_ID:
            raise UavDetectError(f"{self.path} is not a console's; choose another data_directory")
        if not is_empty and (version := self._read_value("PRAGMA user_version")) != FORMAT_VERSION:
            raise UavDetectError(
                f"{self.path} has format version {version}; this program reads {FORMAT_VERSION}"
            )
        self._connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
        if is_empty:
            self._connection.executescript(_SCHEMA)
        self._connection.execute("SELECT 1 FROM setting").fetchall()  # keeps the WAL file open


def _build_clause(table: str, query: RecordQuery) -> tuple[str, list[Any]]:
    """Return the SQL from WHERE on, and its values."""
    cursor = f"(start_time, id) < (SELECT start_time, id FROM {table} WHERE id = ?)"
    is_incident = table == "incident"  # a fault has no label and no mark
    conditions = (
        (True, "start_time >= ?", query.since),
        (query.until < math.inf, "start_time < ?", query.until),
        (is_incident, "is_merged = ?", False),
        (query.camera, "instr(cameras, ?)", f",{query.camera},"),
        (is_incident and query.label, "label = ?", query.label),
        (is_incident and query.mark, "mark = ?", "" if query.mark == "none" else query.mark),
        (query.before, cursor, query.before),
    )
    terms, values = zip(*(item[1:] for item in conditions if item[0]), strict=True)
    clause = f"WHERE {' AND '.join(terms)} ORDER BY start_time DESC, id DESC LIMIT ?"
    return clause, [*values, query.limit]
