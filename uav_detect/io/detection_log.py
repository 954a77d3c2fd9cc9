"""A station's recorded detections: `<name>.jsonl` as `uav-detect ground` writes it, or a CSV."""

import json
import logging
import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from uav_detect.detection import UNKNOWN, Box
from uav_detect.errors import UavDetectError
from uav_detect.fusion.station import (
    MAX_LABEL_LENGTH,
    MAX_TIME_S,
    Observations,
    count_outside_image,
)
from uav_detect.geometry.camera_model import CameraModel
from uav_detect.io.csv_table import PIXELS, SECONDS, Column, read_lines, read_table

_CSV_LAYOUT = {
    "time": Column("time t timestamp", SECONDS),
    "x": Column("x", PIXELS),
    "y": Column("y", PIXELS),
}
_ROW = np.dtype([("stamp", np.float64), ("pixel", np.float64, 2), ("label_index", np.int32)])
_CHUNK_ROW_COUNT = 4096

_Detection = tuple[float, tuple[float, float], str]
_log = logging.getLogger(__name__)


def list_detection_paths(directory: Path, name: str) -> list[Path]:
    """Return the paths that may hold the detections of station `name`."""
    return [directory / f"{name}{suffix}" for suffix in (".jsonl", ".csv")]


def read_observations(directory: Path, name: str, lens: CameraModel) -> Observations:
    """Return all of a station's detections, in time order."""
    empty = Observations(np.empty(0), np.empty((0, 2)), np.empty(0, object))
    chunks = empty, *stream_observations(directory, name, lens)
    return Observations(*map(np.concatenate, zip(*chunks, strict=True)))


def stream_observations(directory: Path, name: str, lens: CameraModel) -> Iterator[Observations]:
    """Yield a station's detections in time order, in chunks of whole frames.

    The whole file is validated first. Memory use is constant unless its rows need sorting.
    """
    label_indices: dict[str, int] = {}
    rows = (
        (stamp, pixel, label_indices.setdefault(label, len(label_indices)))
        for stamp, pixel, label in _read_detections(directory, name)
    )
    with TemporaryFile() as spool:
        is_sorted, last_stamp, outside_count = True, -math.inf, 0
        while len(chunk := np.array(list(islice(rows, _CHUNK_ROW_COUNT)), _ROW)):
            is_sorted &= bool((np.diff(chunk["stamp"], prepend=last_stamp) >= 0).all())
            last_stamp = chunk["stamp"][-1]
            outside_count += count_outside_image(lens, chunk["pixel"])
            chunk.tofile(spool)
        if outside_count:
            _log.warning(
                "Station %s: %d detections lie outside its %dx%d image; check its 'size'.",
                name, outside_count, lens.width, lens.height,
            )  # fmt: skip
        if not is_sorted:
            spool.seek(0)
            chunk = np.fromfile(spool, _ROW)
            spool.seek(0)
            chunk[np.argsort(chunk["stamp"], kind="stable")].tofile(spool)

        spool.seek(0)
        labels, pending = np.array(list(label_indices), object), np.empty(0, _ROW)
        while len(new := np.fromfile(spool, _ROW, _CHUNK_ROW_COUNT + len(pending))) or len(pending):
            chunk = np.concatenate([pending, new])
            # The last frame may continue in the next chunk.
            end = np.searchsorted(chunk["stamp"], chunk["stamp"][-1]) if len(new) else len(chunk)
            chunk, pending = chunk[:end], chunk[end:]
            yield Observations(chunk["stamp"], chunk["pixel"], labels[chunk["label_index"]])


def _read_detections(directory: Path, name: str) -> Iterator[_Detection]:
    jsonl_path, csv_path = list_detection_paths(directory, name)
    if jsonl_path.exists() and csv_path.exists():
        raise UavDetectError(f"both {jsonl_path} and {csv_path} exist; keep one of them")
    path, read = (csv_path, _read_csv) if csv_path.exists() else (jsonl_path, _read_jsonl)
    if not path.exists():  # the station may have been off
        _log.warning("Station %s is left out: there is no %s or %s.", name, path, csv_path.name)
        return
    for detection in read(path):
        if abs(detection[0]) > MAX_TIME_S:
            raise UavDetectError(f"{path}: time must be in seconds, not {detection[0]:g}")
        yield detection


def _read_csv(path: Path) -> Iterator[_Detection]:
    for line_number, (stamp, x, y) in read_table(path, [_CSV_LAYOUT], "time,x,y").rows:
        if not math.isnan(stamp + x + y):
            yield stamp, (x, y), UNKNOWN
        elif not (math.isnan(x) and math.isnan(y)):  # else a frame without a detection
            raise UavDetectError(f"{path}, line {line_number}: time, x or y is missing")


def _read_jsonl(path: Path) -> Iterator[_Detection]:
    for line_number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            stamp, centre = float(row["time"]), Box(*map(float, row["box"])).centre
            if not math.isfinite(stamp + sum(centre)):
                raise ValueError
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            if line_number > 1 and not line.endswith("\n"):
                _log.warning("%s is truncated in its last line, which is ignored.", path)
                return
            raise UavDetectError(
                f"{path}, line {line_number}: expected an object with a 'time' and a 'box' of "
                "4 numbers"
            ) from None
        yield stamp, centre, str(row.get("label") or UNKNOWN)[:MAX_LABEL_LENGTH]
