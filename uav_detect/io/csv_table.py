"""Streaming CSV reader for files that programs and spreadsheets write.

`read_table` reads numeric columns by header name. Files without a header use the row-level
functions: `read_rows` or `split_cells`, then `detect_decimal_mark` and `parse_number`.
"""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from itertools import chain, islice, tee
from pathlib import Path
from typing import NamedTuple

from uav_detect.errors import UavDetectError
from uav_detect.io.text_files import convert_read_errors

# Unit suffixes of a header name, and their scale factors. "" is a name without a suffix.
SECONDS = {
    **dict.fromkeys(["", "s", "sec", "second", "seconds", "utc"], 1.0),
    **dict.fromkeys(["ms", "millisecond", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "µs", "usec", "microseconds"], 1e-6),
}
METRES = {
    **dict.fromkeys(["", "m", "meter", "meters", "metre", "metres"], 1.0),
    **dict.fromkeys(["ft", "feet"], 0.3048),
}
DEGREES = dict.fromkeys(["", "deg", "degrees", "°"], 1.0)
PIXELS = dict.fromkeys(["", "px", "pixels"], 1.0)

_MAX_LINE_LENGTH = 100_000  # characters; below the csv module's field size limit
_HEADER_SEARCH_LINE_COUNT = 50
_DECIMAL_MARK_SEARCH_CELL_COUNT = 100_000
_AMBIGUOUS_NUMBER = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER_BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"[-+−]?([1-9]\d{{0,2}}([{other}'’ \xa0\u202f]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


class Column(NamedTuple):
    names: str
    """Accepted lower-case header names, separated by spaces, in order of preference."""
    units: Mapping[str, float]
    is_required: bool = True


Layout = Mapping[str, Column]


class Table(NamedTuple):
    layout: Layout
    fields: list[str]
    """The keys of `layout` that the header has."""
    rows: Iterator[tuple[int, list[float]]]
    """The line number and the scaled value of each field. An empty cell is NaN."""


def read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a UTF-8 file, each with its line ending normalised to \\n."""
    with convert_read_errors(path), path.open(encoding="utf-8-sig") as file:
        while line := file.readline(_MAX_LINE_LENGTH):
            if len(line) == _MAX_LINE_LENGTH:
                raise UavDetectError(f"{path} has a line of over {_MAX_LINE_LENGTH} characters")
            yield line.replace("\0", "")


def split_cells(line: str, delimiter: str = "") -> list[str]:
    """Return the unquoted, stripped cells of one line, without trailing empty cells.

    The default `delimiter` is the first of semicolon, tab, comma and space outside quotes.
    """
    line = line.replace("\0", "").strip(" \r\n")[:_MAX_LINE_LENGTH]
    if not delimiter:
        unquoted = re.sub(r'"[^"]*"', "", line).strip()
        delimiter = next((mark for mark in ";\t," if mark in unquoted), " ")
    reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    cells = [cell.strip() for cell in next(reader, [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield (line number, cells), skipping empty lines, `#` comments and Excel's `sep=` line."""
    for line_number, line in enumerate(read_lines(path), 1):
        if (cells := split_cells(line)) and not cells[0].startswith(("#", "sep=")):
            yield line_number, cells


def detect_decimal_mark(cells: Iterable[str], is_point_ambiguous: bool = False) -> str:
    """Return "." or "," from the first unambiguous number in a file's `cells`, or "" if unknown.

    `is_point_ambiguous` means that 1.002 may be 1002, as in a semicolon-delimited file.
    """
    fallback = ""
    for cell in islice(cells, _DECIMAL_MARK_SEARCH_CELL_COUNT):
        marks = [mark for mark, number in _NUMBER_BY_DECIMAL_MARK.items() if number.fullmatch(cell)]
        if len(marks) == 1:
            return marks[0]
        if marks and "." in cell and not is_point_ambiguous:
            fallback = "."
    return fallback


def parse_number(cell: str, decimal_mark: str = "") -> float:
    """Return the value of a cell, which may have thousands separators, or be NaN or infinite.

    Raises ValueError unless it is a number with `decimal_mark`, or an unambiguous one without.
    """
    if decimal_mark == "." or ("." not in cell and "," not in cell):
        try:  # faster than contextlib.suppress
            return float(cell)
        except ValueError:
            pass
    if not decimal_mark and _AMBIGUOUS_NUMBER.fullmatch(cell):
        raise ValueError(
            f"{cell!r} is ambiguous: {cell[-4]!r} may be a decimal mark or a thousands separator; "
            "save the file with decimal points and without thousands separators"
        )
    marks = [mark for mark, number in _NUMBER_BY_DECIMAL_MARK.items() if number.fullmatch(cell)]
    if marks and decimal_mark and decimal_mark not in marks:
        raise ValueError(f"{cell!r} conflicts with the decimal mark {decimal_mark!r} of other rows")
    if not marks or not re.search(r"\d", cell):
        raise ValueError(f"{cell[:40]!r} is not a number")
    digits = re.sub(rf"[^-+\deE{decimal_mark or marks[0]}]", "", cell.replace("−", "-"))
    return float(digits.replace(",", "."))


def parse_date(text: str) -> float:
    """Return an ISO 8601 date and time as seconds since 1970. The default time zone is UTC."""
    # Python 3.10 requires 3 or 6 fractional digits and a numeric time zone.
    padded = re.sub(r"[.,](\d+)", lambda match: f".{match[1]:0<6.6}", text.strip())
    try:
        date = datetime.fromisoformat(padded.replace("Z", "+00:00"))
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a date such as 2025-06-30T14:05:59.2Z") from None
    return date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp()


def read_table(
    path: Path, layouts: Sequence[Layout], expected_header: str, lines: Iterable[str] | None = None
) -> Table:
    """Find the header line, and stream the columns of the first layout that it satisfies.

    Columns in SECONDS may hold ISO 8601 dates. `expected_header` describes `layouts` in the
    error message. `lines` replaces the lines of the file.
    """
    remaining = iter(read_lines(path) if lines is None else lines)
    nonempty = (item for item in enumerate(remaining, 1) if item[1].strip())
    first_line = ""
    for line_number, line in islice(nonempty, _HEADER_SEARCH_LINE_COUNT):
        first_line = first_line or line.strip()
        for delimiter in ",;\t|":
            header = [cell.lstrip("# ").lower() for cell in split_cells(line, delimiter)]
            for layout in layouts:
                if columns := _match_layout(path, header, layout):
                    column_count = max(len(header), line.count(delimiter) + 1)
                    rows = _parse_rows(
                        path, remaining, line_number, delimiter, column_count, columns
                    )
                    return Table(layout, [column.field for column in columns], rows)
    raise UavDetectError(
        f"{path} needs a header line with {expected_header}; it starts {first_line[:60]!r}"
    )


class _MatchedColumn(NamedTuple):
    field: str
    cell_index: int
    scale: float
    column: Column


def _match_layout(path: Path, header: list[str], layout: Layout) -> list[_MatchedColumn]:
    """Return the columns of `layout` in `header`, or none if a required one is missing."""
    matched, duplicates = [], []
    for field, column in layout.items():
        # The preferred name sorts first, and then an explicit unit.
        candidates = sorted(
            (rank, not match[1], index, column.units[match[1] or ""])
            for rank, name in enumerate(column.names.split())
            for index, cell in enumerate(header)
            if (match := re.fullmatch(rf"{re.escape(name)}(?:[\s_(\[]+(.+?)[)\]]?)?", cell))
            and (match[1] or "") in column.units
        )
        if candidates:
            *_, index, scale = candidates[0]
            matched.append(_MatchedColumn(field, index, scale, column))
            duplicates += [header[index]] * (header.count(header[index]) - 1)
        elif column.is_required:
            return []
    if duplicates:
        raise UavDetectError(f"{path} has two columns named '{duplicates[0]}'")
    return matched


def _parse_rows(
    path: Path,
    lines: Iterator[str],
    header_line_number: int,
    delimiter: str,
    column_count: int,
    columns: list[_MatchedColumn],
) -> Iterator[tuple[int, list[float]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)

    def select_cells() -> Iterator[tuple[int, list[str]]]:
        try:
            for row in reader:
                if row and not row[0].startswith("# "):
                    if "".join(row[column_count:]).strip():
                        raise csv.Error(f"{len(row)} values for {column_count} columns")
                    row += [""] * (column_count - len(row))
                    cells = [row[column.cell_index].strip() for column in columns]
                    yield header_line_number + reader.line_num, cells
        except csv.Error as error:
            line_number = header_line_number + reader.line_num
            raise UavDetectError(f"{path}, line {line_number}: {error}") from None

    rows, lookahead = tee(select_cells())
    decimal_mark = detect_decimal_mark(
        chain.from_iterable(cells for _, cells in lookahead), is_point_ambiguous=delimiter != ","
    )
    del lookahead  # tee would buffer the whole file for it
    for line_number, cells in rows:
        values = []
        for cell, (field, _, scale, column) in zip(cells, columns, strict=True):
            try:
                if column.units is SECONDS and ":" in cell:
                    values.append(parse_date(cell))
                else:
                    values.append(scale * parse_number(cell or "nan", decimal_mark))
                if math.isinf(values[-1]):
                    raise ValueError(f"{cell[:40]!r} is not finite")
            except ValueError as error:
                # Spreadsheets rewrite dates in a local format; an optional one is not needed.
                if column.is_required or column.units is not SECONDS:
                    raise UavDetectError(f"{path}, line {line_number}, {field}: {error}") from None
                values.append(math.nan)
        yield line_number, values
