"""Text annotations: MOTChallenge rows, whether labels or results, VOT labels and YOLO labels."""

import math
import re
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

from uav_detect.detection import UNKNOWN, Box, Label
from uav_detect.errors import UavDetectError
from uav_detect.io.csv_table import detect_decimal_mark, parse_number, read_lines, read_rows

_VOT_RECTANGLE_LENGTH, _VOT_POLYGON_LENGTH = 4, 8
_MOT_COLUMNS = "frame,id,left,top,width,height,..."
_MOT_MIN_LENGTH, _MOT_CLASS_INDEX, _MOT_LABEL_LENGTH = 6, 7, 9  # results have ten columns
_HEADER_NAMES = ("frame", "frame_id", "frame number", "frame_number")
_MOT_SIZE_COLUMNS = slice(4, 6)
_MOT_SIZE_HEADER_PATTERN = re.compile(r".*(width|(?<![a-z])w\b).*,.*(height|(?<![a-z])h\b).*", re.I)
_CLASS_NAMES_FILE = "labels.txt"
_YOLO_TOLERANCE = 0.01  # exporters round polygon vertices to just outside the image


def read_labels(path: str | Path) -> dict[int, list[Label]]:
    """Return the boxes of each frame that has any. Frames count from 1.

    A file with four numbers a line, or groundtruth.txt with eight, is VOT's: a line per frame.
    A numeric class is a line number in labels.txt beside the file, as CVAT exports it.
    """
    path = Path(path)
    rows = list(read_rows(path))
    after_title = list(dropwhile(lambda row: row[1][0].lower() not in _HEADER_NAMES, rows))
    if after_title:
        (line_number, header), *rows = after_title
        if not _MOT_SIZE_HEADER_PATTERN.fullmatch(",".join(header[_MOT_SIZE_COLUMNS])):
            raise UavDetectError(f"{path}, line {line_number}: the columns must be {_MOT_COLUMNS}")
    length = max((len(cells) for _, cells in rows), default=0)
    is_vot = length == _VOT_RECTANGLE_LENGTH or (
        length == _VOT_POLYGON_LENGTH and path.stem.lower().startswith("groundtruth")
    )
    decimal_mark = detect_decimal_mark(cell for _, cells in rows for cell in cells)
    class_names = _read_class_names(path) if not is_vot and length <= _MOT_LABEL_LENGTH else []
    labels: dict[int, list[Label]] = {}
    for index, (line_number, cells) in enumerate(rows, 1):
        try:
            if is_vot:
                frame, label = index, _parse_vot_row([parse_number(c, decimal_mark) for c in cells])
            else:
                frame, label = _parse_mot_row(cells, decimal_mark, class_names)
        except ValueError as error:
            raise UavDetectError(f"{path}, line {line_number}: {error}") from None
        if label:
            labels.setdefault(frame, []).append(label)
    return labels


def read_yolo_labels(path: Path, width: int, height: int) -> list[Label]:
    """Return the boxes in pixels. A polygon or an oriented box gives its bounding box."""
    labels = []
    for line_number, line in enumerate(read_lines(path), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            values = [float(cell) for cell in line.split()[1:]]
        except ValueError:
            values = []
        del values[len(values) // 2 * 2 :]  # a prediction ends with its confidence
        if len(values) < 4 or not all(-_YOLO_TOLERANCE <= v <= 1 + _YOLO_TOLERANCE for v in values):
            raise UavDetectError(
                f"{path}, line {line_number}: expected 'class x y width height' or "
                "'class x1 y1 x2 y2 x3 y3 ...', each from 0 to 1"
            )
        xs, ys = [x * width for x in values[::2]], [y * height for y in values[1::2]]
        if len(values) == 4:
            box = Box(xs[0] - xs[1] / 2, ys[0] - ys[1] / 2, xs[1], ys[1])
        else:
            box = _compute_bounding_box(xs, ys)
        labels.append(Label(line_number, box))
    return labels


def _read_class_names(labels_path: Path) -> list[str]:
    path = labels_path.with_name(_CLASS_NAMES_FILE)
    if path == labels_path or not path.is_file():
        return []
    return [name for line in read_lines(path) if (name := line.strip().lower())]


def _parse_mot_row(
    cells: list[str], decimal_mark: str, class_names: list[str]
) -> tuple[int, Label]:
    if len(cells) < _MOT_MIN_LENGTH:
        raise ValueError(f"it has only {len(cells)} of {_MOT_COLUMNS}")
    numbers = [parse_number(cell, decimal_mark) for cell in [*cells, "1"][:_MOT_CLASS_INDEX]]
    frame, track_id, *box, score = numbers
    if not all(map(math.isfinite, numbers)) or min(box[2:]) < 0:
        raise ValueError("values must be finite, and a width or height cannot be negative")
    if frame < 1 or not frame.is_integer():
        raise ValueError(f"frames are integers from 1, not {cells[0]}")
    class_cell = cells[_MOT_CLASS_INDEX] if len(cells) > _MOT_CLASS_INDEX else ""
    class_name = class_cell.lower() if class_cell[:1].isalpha() else UNKNOWN
    if class_names and class_cell.isdecimal():
        if not 1 <= int(class_cell) <= len(class_names):
            raise ValueError(
                f"class {class_cell} is not from 1 to {len(class_names)}, as in {_CLASS_NAMES_FILE}"
            )
        class_name = class_names[int(class_cell) - 1]
    return int(frame), Label(int(track_id), Box(*box), class_name, score)


def _parse_vot_row(values: list[float]) -> Label | None:
    """Return None if the target is out of view, which VOT marks with NaN, zeros or one code."""
    if len(values) == 1 or not all(map(math.isfinite, values)) or not any(values):
        return None
    if len(values) == _VOT_RECTANGLE_LENGTH:
        return Label(1, Box(*values))
    if len(values) != _VOT_POLYGON_LENGTH:
        raise ValueError(f"a VOT label has 4 or 8 numbers, not {len(values)}")
    return Label(1, _compute_bounding_box(values[::2], values[1::2]))


def _compute_bounding_box(xs: Sequence[float], ys: Sequence[float]) -> Box:
    return Box(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))
