"""Reading one bag file in sequence, so that a missing or wrong index loses no message."""

import shutil
import sqlite3
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

from mcap import records as mcap
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader, breakup_chunk
from rosbags.rosbag1 import reader as rosbag1

from uav_detect.errors import UavDetectError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ROS1_MAGIC = b"#ROSBAG V2.0\n"


class Record(NamedTuple):
    topic: str
    type_name: str
    log_time_ns: int
    data: bytes


@dataclass
class BagSummary:
    type_names: dict[str, str] = field(default_factory=dict)
    message_counts: Counter[str] = field(default_factory=Counter)
    duration_ns: int = 0
    error: UavDetectError | None = None
    """Why the summary covers only the start of the file."""


def is_ros1_bag(path: Path) -> bool:
    return path.suffix.lower() in (".bag", ".active")


def read_summary(path: Path, required_types: Collection[str]) -> BagSummary:
    """Return the file's index if it lists a message of `required_types`, or else scan the file."""
    with suppress(Exception):  # each library has its own errors for a damaged index
        summary = _read_index(path)
        if any(summary.type_names[topic] in required_types for topic in +summary.message_counts):
            return summary
    summary, start_ns = BagSummary(), None
    try:
        for record in read_records(path, ()):
            summary.type_names[record.topic] = record.type_name
            summary.message_counts[record.topic] += 1
            start_ns = record.log_time_ns if start_ns is None else start_ns
            summary.duration_ns = max(summary.duration_ns, record.log_time_ns - start_ns)
    except UavDetectError as error:
        summary.error = error
    return summary


def read_records(path: Path, topics: Collection[str]) -> Iterator[Record]:
    """Yield every record, and then raise if the file is damaged. Only `topics` need have data."""
    try:
        if path.name.removesuffix(".zstd").lower().endswith(".db3"):
            records = _read_sqlite(path, topics)
        else:
            records = _read_ros1(path) if is_ros1_bag(path) else _read_mcap(path)
        for record in records:
            # Only the metadata, which may be lost, says that each message is compressed.
            is_compressed = record.topic in topics and record.data[:4] == _ZSTD_MAGIC
            yield record._replace(data=zstd.decompress(record.data)) if is_compressed else record
    except Exception as error:  # each storage and compression library has its own errors
        reason = str(error) or "it ends inside a record"
        raise UavDetectError(f"the bag {path} is damaged or cut short: {reason}") from None


def _read_index(path: Path) -> BagSummary:
    summary = BagSummary()
    if is_ros1_bag(path):
        with rosbag1.Reader(path) as reader:
            for connection in reader.connections:
                summary.type_names[connection.topic] = connection.msgtype
                summary.message_counts[connection.topic] += connection.msgcount
            summary.duration_ns = reader.duration
    elif path.suffix.lower() == ".mcap":
        with path.open("rb") as file:
            index: Any = SeekingReader(file).get_summary()
        for channel_id, count in index.statistics.channel_message_counts.items():
            channel = index.channels[channel_id]
            summary.type_names[channel.topic] = index.schemas[channel.schema_id].name
            summary.message_counts[channel.topic] += count
        summary.duration_ns = (
            index.statistics.message_end_time - index.statistics.message_start_time
        )
    return summary


def _open_decompressed(path: Path) -> IO[bytes]:
    return zstd.open(path) if path.suffix == ".zstd" else path.open("rb")  # type: ignore


def _read_mcap(path: Path) -> Iterator[Record]:
    schema_names: dict[int, str] = {}
    channels: dict[int, tuple[str, str]] = {}
    with _open_decompressed(path) as file:
        for outer in StreamReader(file, emit_chunks=True).records:
            if isinstance(outer, mcap.DataEnd):
                return
            is_chunk = isinstance(outer, mcap.Chunk)
            for record in breakup_chunk(outer, validate_crc=True) if is_chunk else [outer]:  # type: ignore[arg-type]
                if isinstance(record, mcap.Message):
                    yield Record(*channels[record.channel_id], record.log_time, record.data)
                elif isinstance(record, mcap.Schema):
                    schema_names[record.id] = record.name
                elif isinstance(record, mcap.Channel):
                    channels[record.id] = record.topic, schema_names.get(record.schema_id, "")


def _read_sqlite(path: Path, topics: Collection[str]) -> Iterator[Record]:
    with _open_database(path) as database:
        channels = {
            row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")
        }
        rows, scan_error = [], None
        try:
            for row in database.execute("SELECT timestamp, id, topic_id FROM messages NOT INDEXED"):
                rows.append(row)
        except sqlite3.DatabaseError as error:
            scan_error = error
        for log_time_ns, row_id, topic_id in sorted(rows):
            topic, type_name = channels[topic_id]
            query = "SELECT data FROM messages WHERE id = ?"
            data = database.execute(query, (row_id,)).fetchone()[0] if topic in topics else b""
            yield Record(topic, type_name, log_time_ns, data)
        if scan_error:
            raise scan_error


@contextmanager
def _open_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a .db3 or .db3.zstd file without changing it."""
    journals = [path.with_name(path.name + suffix) for suffix in ("-wal", "-journal")]
    journals = [journal for journal in journals if journal.exists() and journal.stat().st_size]
    with ExitStack() as stack:
        uri, is_truncated = f"{path.absolute().as_uri()}?immutable=1", False
        # A recorder that died leaves its last messages in a journal, and recovery writes.
        if journals or path.suffix == ".zstd":
            copy_path = Path(stack.enter_context(TemporaryDirectory()), path.name)
            try:
                with _open_decompressed(path) as source, copy_path.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            except EOFError:
                is_truncated = True
            for journal in journals:
                shutil.copyfile(journal, copy_path.with_name(journal.name))
            uri = copy_path.as_uri()
        connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
        database = stack.enter_context(closing(connection))
        database.execute("PRAGMA writable_schema = ON")  # accepts a file shorter than its header
        yield database
        if is_truncated:
            raise EOFError


def _read_ros1(path: Path) -> Iterator[Record]:
    channels: dict[int, tuple[str, str]] = {}
    with path.open("rb") as file:
        if file.read(len(_ROS1_MAGIC)) != _ROS1_MAGIC:
            raise ValueError("it is not a ROS 1 bag of version 2.0")
        for header, data in _read_ros1_records(file, path.stat().st_size):
            if header.get_uint8("op") == rosbag1.RecordType.CONNECTION:
                fields = rosbag1.Header.read(BytesIO(len(data).to_bytes(4, "little") + data))
                type_name = fields.get_string("type").replace("/", "/msg/")
                topic = rosbag1.normalize(header.get_string("topic"))
                channels[header.get_uint32("conn")] = topic, type_name
            elif header.get_uint8("op") == rosbag1.RecordType.MSGDATA:
                yield Record(*channels[header.get_uint32("conn")], header.get_time("time"), data)


def _read_ros1_records(file: Any, size: int) -> Iterator[tuple[Any, bytes]]:
    """Yield (header, data) of each record. An unfinished chunk has length 0; its records follow."""
    while file.tell() < size:
        header = rosbag1.Header.read(file)
        data = rosbag1.read_bytes(file, rosbag1.read_uint32(file))
        if header.get_uint8("op") != rosbag1.RecordType.CHUNK:
            yield header, data
        elif data:
            chunk = rosbag1.decompressors[header.get_string("compression")](data)
            yield from _read_ros1_records(BytesIO(chunk), len(chunk))
