"""Threats and times to collision on flights with exact geometry, clean and degraded."""

from pathlib import Path

import click
import numpy as np

from testing.encounter_scoring import DEGRADATIONS, score_flight
from testing.real_footage import SHARED_DIRECTORY
from uav_detect.runtime.package_paths import CLIP_DIRECTORY

_HEADER = (
    "degradation  reported  flagged  courses flagged in 90%  time error  "
    "safe passes flagged  false tracks  false threats"
)


def format_row(name, flights):
    results = [result for intruders, _, _ in flights for result in intruders]
    collisions = [result for result in results if result.is_flagged]
    safe_passes = [result for result in results if not result.is_collision]
    reported, flagged, errors = (
        [value for result in results for value in getattr(result, field)] or [np.nan]
        for field in ("is_reported", "is_flagged", "time_errors")
    )
    timely_count = sum(np.mean(result.is_flagged) >= 0.9 for result in collisions)
    return (
        f"{name[:12]:12}{np.mean(reported):9.0%}{np.mean(flagged):9.0%}"
        f"{timely_count:18} of {len(collisions):2}{np.median(errors):12.0%}"
        f"{sum(result.was_threat for result in safe_passes):15} of {len(safe_passes):2}"
        f"{sum(flight[1] for flight in flights):14}{sum(flight[2] for flight in flights):15}"
    )


@click.command()
@click.argument("directories", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--degradation", "degradations", multiple=True, type=click.Choice(list(DEGRADATIONS)))
@click.option("--per-clip", is_flag=True, help="Also print a row for each flight.")
def main(directories, degradations, per_clip):
    """Score the flights in DIRECTORIES, from `uav-detect render encounters` or `composites`."""
    default = SHARED_DIRECTORY / "encounters"
    for directory in directories or [default if default.is_dir() else CLIP_DIRECTORY]:
        videos = [
            video
            for video in sorted(directory.glob("*.mp4"))
            if video.with_suffix(".json").exists() or video.with_suffix(".csv").exists()
        ]
        print(f"{directory.name}: {len(videos)} flights\n{_HEADER}")
        for degradation in degradations or DEGRADATIONS:
            flights = [score_flight(video, degradation) for video in videos]
            print(format_row(degradation, flights), flush=True)
            for video, flight in zip(videos, flights, strict=True) if per_clip else ():
                print(format_row(f" {video.stem}", [flight]))


if __name__ == "__main__":
    main()
