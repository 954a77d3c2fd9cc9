"""Detections as MOTChallenge rows and as JSON lines."""

import fcntl
import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

from uav_detect.detection import Detection
from uav_detect.errors import UavDetectError
from uav_detect.io.frame import Frame


def get_result_paths(base_path: Path) -> list[Path]:
    """Return <base_path>.txt and <base_path>.jsonl."""
    return [base_path.with_name(base_path.name + suffix) for suffix in (".txt", ".jsonl")]


def is_unedited_result(base_path: Path) -> bool:
    """Return whether <base_path>.txt is as it was written, and not labels or corrected rows."""
    text_path, json_path = get_result_paths(base_path)
    try:
        with text_path.open(encoding="utf-8") as rows, json_path.open(encoding="utf-8") as objects:
            pairs = zip_longest(rows, objects, fillvalue="")
            return all(row == _format_mot_row(json.loads(line)) for row, line in pairs)
    except (OSError, ValueError, KeyError, TypeError):
        return False


@contextmanager
def lock_results(base_path: Path) -> Iterator[None]:
    """Keep other runs from writing any result with this base name. A crash releases the lock."""
    json_path = get_result_paths(base_path)[1]
    json_path.parent.mkdir(parents=True, exist_ok=True)
    with json_path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"another run is writing {json_path}; choose another --output"
            raise UavDetectError(message) from None
        yield


class DetectionWriter:
    """Writes both files a frame at a time, so that each always ends in a complete row."""

    def __init__(self, base_path: Path, get_fields: Callable[[Detection], dict[str, Any]]) -> None:
        self.row_count = 0
        self._get_fields = get_fields
        self._text_file, self._json_file = (
            path.open("w", encoding="utf-8") for path in get_result_paths(base_path)
        )

    def write_frame(self, frame: Frame, detections: Sequence[Detection]) -> None:
        for detection in detections:
            row = {
                "frame": frame.number,
                "time": frame.stamp,
                "id": int(detection.id),
                "box": [round(float(value), 2) for value in detection.box],
                "score": round(float(detection.score), 4),
                "label": detection.label,
            }
            for name, value in self._get_fields(detection).items():
                row[name] = None if isinstance(value, float) and not math.isfinite(value) else value
            self._text_file.write(_format_mot_row(row))
            self._json_file.write(json.dumps(row) + "\n")
        self.row_count += len(detections)
        self._text_file.flush()
        self._json_file.flush()

    def close(self) -> None:
        with self._text_file, self._json_file:
            pass


def _format_mot_row(row: dict[str, Any]) -> str:
    numbers = (row["frame"], row["id"], *row["box"], row["score"], -1, -1, -1)
    return ",".join(map(str, numbers)) + "\n"
