"""The evidence directory: an event log and its files, within a quota.

The log names each file before it is written, and only files that it names are ever deleted.
"""

import fcntl
import os
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timezone
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

from uav_detect.detection import Detection
from uav_detect.errors import UavDetectError
from uav_detect.io.csv_table import detect_decimal_mark, split_cells
from uav_detect.runtime.atomic_write import open_atomic, replace_atomically

LOG_NAME = "events.csv"

_COLUMNS = ["time", "id", "label", "score", "left", "top", "width", "height", "snapshot", "clip"]
_HEADER = ",".join(_COLUMNS).encode() + b"\n"
_MIN_KNOWN_COLUMN_COUNT = 5
_FILE_NAME_PATTERN = re.compile(r"\d{8}T\d{6}Z_track\d+(?:_\d+)?\.(?:jpg|mp4)")
_UTF16_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")
_HEAD_BYTES, _TAIL_BYTES = 16_384, 4096
_LOG_QUOTA_FRACTION = 0.1  # above it, the older half of the log is dropped


class _LogFormat(NamedTuple):
    """A spreadsheet may have saved the log again, so new rows follow the file's own format."""

    header_index: int = 0
    columns: list[str] = _COLUMNS
    delimiter: str = ","
    decimal_mark: str = "."


class EventStore:
    """One process at a time writes to a directory. It takes the lock with its first event."""

    def __init__(self, directory: Path, quota_bytes: float) -> None:
        self.directory, self.quota_bytes = directory, quota_bytes
        self._log_path = directory / LOG_NAME
        self._lock = threading.Lock()
        self._directory_descriptor: int | None = None
        self._file_sizes: dict[str, int] = {}  # oldest first
        with suppress(OSError):
            self._read_log_format()

    def append_event(self, stamp: float, event: Detection, clip_name: str | None) -> str:
        """Add a row, and return the stem of its snapshot, and of its clip if it has none yet."""
        time = datetime.fromtimestamp(stamp, timezone.utc)
        base = f"{time:%Y%m%dT%H%M%SZ}_track{event.id}"
        stems = (f"{base}_{number}" if number > 1 else base for number in count(1))
        with self._lock:
            self._acquire_directory()
            stem = next(stem for stem in stems if not self._is_stem_used(stem))
            with self._log_path.open("a+b") as log:
                log.seek(0)
                if log.read(2) in _UTF16_BYTE_ORDER_MARKS:
                    raise UavDetectError(f"{self._log_path} is UTF-16; save it as UTF-8")
                _finish_last_row(log)
                log_format = self._read_log_format()
                numbers = (f"{number:.2f}" for number in (event.score, *event.box))
                values = [
                    time.isoformat(timespec="milliseconds"),
                    str(event.id),
                    re.sub(r"\W", "_", event.label),  # a spreadsheet must find no formula
                    *(number.replace(".", log_format.decimal_mark) for number in numbers),
                    f"{stem}.jpg",
                    clip_name or f"{stem}.mp4",
                ]
                cells = dict(zip(_COLUMNS, values, strict=True))
                row = log_format.delimiter.join(cells.get(name, "") for name in log_format.columns)
                log.write((b"" if log.seek(0, os.SEEK_END) else _HEADER) + f"{row}\n".encode())
                log.flush()
                os.fsync(log.fileno())
        return stem

    @contextmanager
    def create_file(self, name: str) -> Iterator[Path]:
        """Yield a temporary path. The file gets its name once it is complete and fits the quota."""
        with ExitStack() as stack:
            temporary_path = stack.enter_context(replace_atomically(self.directory / name))
            yield temporary_path
            with self._lock:
                size = temporary_path.stat().st_size
                self._free_space(size)
                stack.close()
                self._file_sizes[name] = size

    def close(self) -> None:
        if self._directory_descriptor is not None:
            os.close(self._directory_descriptor)
        self._directory_descriptor = None

    def _acquire_directory(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        if self._directory_descriptor is not None:
            return
        descriptor = os.open(self.directory, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise UavDetectError(f"another process is writing to {self.directory}") from None
        self._directory_descriptor = descriptor
        logged_names = _find_file_names(self._read_log())
        for path in sorted(self.directory.iterdir(), key=lambda path: path.lstat().st_mtime_ns):
            if path.name in logged_names:
                self._file_sizes[path.name] = path.stat().st_size
            elif path.name[0] == "." and _find_file_names(os.fsencode(path.name)) & logged_names:
                path.unlink()  # a temporary file that a power loss has left

    def _is_stem_used(self, stem: str) -> bool:
        return any((self.directory / f"{stem}{suffix}").exists() for suffix in (".jpg", ".mp4"))

    def _read_log(self, max_bytes: int = -1) -> bytes:
        with suppress(FileNotFoundError), self._log_path.open("rb") as log:
            return log.read(max_bytes)
        return b""

    def _read_log_format(self) -> _LogFormat:
        head = self._read_log(_HEAD_BYTES).replace(b"\0", b"")
        lines = [line.decode("utf-8-sig", "ignore") for line in head.splitlines()]
        for index, line in enumerate(lines):
            for delimiter in ",;\t|":
                columns = [cell.lower() for cell in split_cells(line, delimiter)]
                if len(set(columns) & set(_COLUMNS)) >= _MIN_KNOWN_COLUMN_COUNT:
                    cells = (cell for row in lines[index:] for cell in split_cells(row, delimiter))
                    mark = delimiter != "," and detect_decimal_mark(cells)
                    return _LogFormat(index, columns, delimiter, mark or ".")
        if _HEADER.decode().startswith("".join(lines).strip()) or _find_file_names(head):
            return _LogFormat()
        raise UavDetectError(f"{self._log_path} is not an event log; choose another directory")

    def _free_space(self, required_bytes: int) -> None:
        if self._log_path.stat().st_size > _LOG_QUOTA_FRACTION * self.quota_bytes:
            lines = self._read_log().splitlines(keepends=True)
            first_row = self._read_log_format().header_index + 1
            del lines[first_row : (first_row + len(lines)) // 2]
            for name in self._file_sizes.keys() - _find_file_names(b"".join(lines)):
                self._delete_file(name)
            with open_atomic(self._log_path) as log:
                log.writelines(lines)
        max_used_bytes = (1 - _LOG_QUOTA_FRACTION) * self.quota_bytes - required_bytes
        if max_used_bytes < 0:
            size_mb = required_bytes / 1e6
            raise UavDetectError(f"a file of {size_mb:.1f} MB does not fit 'evidence_quota'")
        used_bytes = sum(self._file_sizes.values())
        while used_bytes > max_used_bytes:
            used_bytes -= self._delete_file(next(iter(self._file_sizes)))

    def _delete_file(self, name: str) -> int:
        """Return the number of bytes freed."""
        (self.directory / name).unlink(missing_ok=True)
        return self._file_sizes.pop(name)


def _find_file_names(data: bytes) -> set[str]:
    return set(_FILE_NAME_PATTERN.findall(data.decode("latin-1")))


def _finish_last_row(log: BinaryIO) -> None:
    """Drop a row that a power loss has cut, or end one that an editor saved without a newline."""
    start = log.seek(max(log.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    tail = log.read()
    row_start = max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1
    if b".mp4" in tail[row_start:]:
        log.write(b"\n")
        log.flush()
    else:
        log.truncate(start + row_start)
