"""`uav-detect fuse`."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import click
import numpy as np
from tqdm import tqdm

from uav_detect.cli.options import FILE
from uav_detect.errors import UavDetectError, convert_os_errors
from uav_detect.fusion.fusion import RESULT_RATE_HZ, Fusion
from uav_detect.fusion.parameters import FusionParameters
from uav_detect.fusion.results import FusionResult
from uav_detect.fusion.station import MAX_DETECTIONS_PER_SCAN, BearingScan, Station
from uav_detect.geometry.geodesy import Origin
from uav_detect.io.detection_log import list_detection_paths, stream_observations
from uav_detect.io.site_file import read_site
from uav_detect.io.text_files import open_output, refuse_overwriting
from uav_detect.pipelines.parameter_files import (
    apply_values,
    read_parameters,
    resolve_parameter_file,
)


@click.command("fuse")
@click.argument("stations", type=FILE)
@click.option("--output", "-o", required=True, type=FILE, help="CSV: time,id,east,north,up.")
@click.option(
    "--details", type=FILE, help="Also JSON lines, with covariance, velocity, class and bearings."
)
@click.option("--params", metavar="FILE", help="A ROS parameter file.")
def run_command(stations: Path, output: Path, details: Path | None, params: str | None) -> None:
    """Fuse several stations' detections into 3D tracks.

    Each station's detections are <name>.jsonl or <name>.csv, beside the STATIONS file.
    """
    site, parameters, directory = read_site(stations), FusionParameters(), stations.parent
    paths = {name: list_detection_paths(directory, name) for name in site.entries}
    inputs = [stations, *site.calibration_paths, *(p for pair in paths.values() for p in pair)]
    if params:
        parameters = apply_values(parameters, read_parameters(params, "fusion_node"))
        inputs.append(resolve_parameter_file(params))
    for path in filter(None, (output, details)):
        refuse_overwriting(path, inputs)
    if details and details.resolve() == output.resolve():
        raise UavDetectError(f"--output and --details must differ; both are {output}")
    fusion = Fusion(site.stations(), parameters)
    if not any(path.exists() for station in fusion.stations for path in paths[station.name]):
        raise UavDetectError(f"no station has a <name>.jsonl or <name>.csv beside {stations}")

    time_spans: dict[str, tuple[float, float]] = {}
    recordings = [_stream_scans(station, directory, time_spans) for station in fusion.stations]
    track_ids, row_count = set[int](), 0
    excluded_counts, exclusion_reasons = Counter[str](), dict[str, str]()
    with ExitStack() as stack:
        csv_file = _enter_output(stack, output)
        details_file = _enter_output(stack, details) if details else None
        geodetic_header = b",latitude,longitude,altitude" if site.origin else b""
        csv_file.write(b"time,id,east,north,up%s\n" % geodetic_header)
        results = fusion.replay_scans(*recordings)
        for result in tqdm(results, unit=" results", disable=None, leave=False):
            csv_file.write("".join(_format_rows(result, site.origin)).encode())
            if details_file:
                details_file.write("".join(_format_details(result)).encode())
            track_ids.update(target.id for target in result.targets)
            row_count += len(result.targets)
            excluded_counts.update(result.left_out.keys())
            exclusion_reasons |= result.left_out

    for name, (start, end) in sorted(time_spans.items()):
        others = [span for other, span in time_spans.items() if other != name]
        if others and all(end < first or last < start for first, last in others):
            _print_warning(f"Station {name} shares no time with another; check its time_offset.")
    for name, reason in exclusion_reasons.items():
        duration = excluded_counts[name] / RESULT_RATE_HZ
        _print_warning(f"Station {name} was left out for {duration:.0f} s. It {reason}.")
    summary = f"{output}: {len(track_ids)} tracks, {row_count} rows"
    if site.origin:
        datum = site.origin.altitude_datum
        summary += f"; altitude datum: {datum.value if datum else 'not stated in the origin'}"
    click.echo(summary)


def _print_warning(message: str) -> None:
    click.echo(message, err=True)


def _enter_output(stack: ExitStack, path: Path) -> BinaryIO:
    with convert_os_errors(f"cannot write {path}"):
        return stack.enter_context(open_output(path))


def _stream_scans(
    station: Station, directory: Path, time_spans: dict[str, tuple[float, float]]
) -> Iterator[BearingScan]:
    """Yield a station's scans, and record the first and last time in `time_spans`."""
    start_time, overflow_count = math.inf, 0
    for chunk in stream_observations(directory, station.name, station.lens):
        for scan in station.create_scans(chunk):
            start_time = min(start_time, scan.time)
            time_spans[station.name] = start_time, scan.time
            overflow_count += len(scan.rays) > MAX_DETECTIONS_PER_SCAN
            yield scan
    if overflow_count:
        _print_warning(
            f"Station {station.name}: {overflow_count} frames with over "
            f"{MAX_DETECTIONS_PER_SCAN} detections are unused."
        )


def _format_rows(result: FusionResult, origin: Origin | None) -> Iterator[str]:
    positions = [target.position for target in result.targets]
    geodetic = origin.convert_to_geodetic(positions) if origin and positions else None
    for index, target in enumerate(result.targets):
        row = "{:.2f},{},{:.3f},{:.3f},{:.3f}".format(result.time, target.id, *target.position)
        if geodetic is not None:
            row += ",{:.8f},{:.8f},{:.3f}".format(*geodetic[index])
        yield row + "\n"


def _format_details(result: FusionResult) -> Iterator[str]:
    for item in result.targets + result.bearings:
        fields = {"time": result.time, **vars(item), "label": item.label}
        yield json.dumps(fields, default=lambda array: np.round(array, 6).tolist()) + "\n"
