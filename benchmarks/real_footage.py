"""Either detector on every real data set, by source, with a contact sheet of its errors."""

from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np
import yaml

from benchmarks.baselines.frame_difference import FrameDifferenceSubtractor
from benchmarks.baselines.subtractors import SUBTRACTORS, SubtractorDetector
from testing.real_footage import SHARED_DIRECTORY, SPLITS, TEST, list_clips
from testing.scoring import run_clip, score_detector
from uav_detect.evaluation.metrics import MatchCounts
from uav_detect.io.sources.video import VideoSource

_BASELINES = SUBTRACTORS | {"difference": FrameDifferenceSubtractor}
_TILE_SIDE_PX, _SHEET_COLUMNS, _MAX_TILE_COUNT = 140, 10, 70
_ALERT_DEADLINE_S = 3.0
_HEADER = (
    f"{'source':28}{'split':12} clips minutes precision recall    F1 false tracks/min  "
    "false alarms/min  ms  99% ms"
)


def format_row(name, split, results):
    counts = sum((result.score.counts for result in results), MatchCounts())
    minutes = sum(result.duration for result in results) / 60
    times = np.concatenate([result.detect_times for result in results]) * 1000
    false_tracks = sum(len(result.score.false_tracks) for result in results)
    false_alarms = sum(result.false_alarm_count for result in results)
    accuracy = f"{counts.precision:10.3f}{counts.recall:7.3f}{counts.f1:6.3f}"
    errors = "".join(f"{n:8}{n / minutes:9.2f}" for n in (false_tracks, false_alarms))
    return (
        f"{name:28}{split:12}{len(results):6}{minutes:8.1f}"
        f"{accuracy if counts.true_positives + counts.false_negatives else '':23}"
        f"{errors if results[0].clip.is_fully_labelled else '':34}"
        f"{times.mean():6.2f}{np.percentile(times, 99):7.2f}"
    )


def format_classes(results):
    """Return the recall of each class over matched boxes, and how many drone flights alert."""
    pairs = Counter(
        (result.clip.class_name, detection.label)
        for result in results
        for _, _, detection in result.score.matches
    )
    totals = Counter(name for name, _ in pairs.elements())
    parts = [f"{name} {pairs[name, name] / total:.2f}" for name, total in sorted(totals.items())]
    if other_count := totals.total() - totals["drone"]:
        wrong = sum(pairs[name, "drone"] for name in totals if name != "drone")
        parts.append(f"others called drone {wrong / other_count:.3f}")
    delays = [
        min(
            (
                delay
                for identity, delay in result.alarm_delays.items()
                if identity not in result.score.false_tracks or not result.clip.is_fully_labelled
            ),
            default=np.inf,
        )
        for result in results
        if result.clip.class_name == "drone"
    ]
    if delays:
        timely = sum(delay <= _ALERT_DEADLINE_S for delay in delays)
        parts.append(
            f"{np.isfinite(delays).sum()} of {len(delays)} drone flights alert, {timely} in 3 s"
        )
    if others := [result for result in results if result.clip.class_name not in ("", "drone")]:
        alert_count = sum(bool(result.alarm_delays) for result in others)
        parts.append(f"{alert_count} of {len(others)} other flights alert")
    return ", ".join(parts)


def write_contact_sheet(errors, path):
    """Draw up to 70 of the (clip, frame number, box, caption) errors, evenly spread."""
    by_clip = defaultdict(lambda: defaultdict(list))
    for clip, number, box, caption in errors[:: -(-len(errors) // _MAX_TILE_COUNT)]:
        by_clip[clip][number].append((box, caption))
    tiles = []
    for clip, boxes in by_clip.items():
        for frame in VideoSource(clip.path).read_frames():
            tiles += [draw_tile(frame.image, clip, *item) for item in boxes.get(frame.number, [])]
            if frame.number >= max(boxes):
                break
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % _SHEET_COLUMNS)
    rows = [np.hstack(tiles[n : n + _SHEET_COLUMNS]) for n in range(0, len(tiles), _SHEET_COLUMNS)]
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.vstack(rows))


def draw_tile(image, clip, box, caption):
    side = int(max(2.5 * max(box[2:]), _TILE_SIDE_PX / 2))
    tile = cv2.resize(cv2.getRectSubPix(image, (side, side), box.centre), (_TILE_SIDE_PX,) * 2)
    half = (np.array(box[2:]) / 2 + 2) * _TILE_SIDE_PX / side
    corners = [(_TILE_SIDE_PX / 2 + sign * half).astype(int).tolist() for sign in (-1, 1)]
    cv2.rectangle(tile, *corners, (0, 0, 255))
    for text, y in ((clip.path.stem[-20:], 11), (caption, _TILE_SIDE_PX - 4)):
        cv2.putText(tile, text, (2, y), cv2.FONT_HERSHEY_SIMPLEX, 0.38, (0, 255, 255))
    return tile


def run_baseline(clip, name, parameters):
    return score_detector(clip, SubtractorDetector(_BASELINES[name](**parameters)))


@click.command()
@click.argument("detectors", nargs=-1, type=click.Choice(["ground", "intruder"]))
@click.option("--split", "splits", multiple=True, type=click.Choice(SPLITS), default=SPLITS[1:])
@click.option("--only", default="", help="Keep the clips whose path holds this text.")
@click.option("--params", default="{}", help="Of the detector or of 'difference', as YAML.")
@click.option("--baseline", type=click.Choice(_BASELINES), help="Runs in place of the detector.")
@click.option("--per-clip", is_flag=True, help="Also print a row for each clip.")
@click.option("--sheets", type=Path, default="out", show_default=True, help="Output directory.")
@click.option("--jobs", default=1, show_default=True, help="Clips run side by side.")
def main(detectors, splits, only, params, baseline, per_clip, sheets, jobs):
    """Score the DETECTORS, both by default. Test sources stay off the contact sheets."""
    if not SHARED_DIRECTORY.is_dir():
        raise SystemExit(f"skipped: needs the data sets in {SHARED_DIRECTORY}")
    parameters = yaml.safe_load(params) or {}
    if parameters and baseline in SUBTRACTORS:
        raise click.UsageError(f"--baseline {baseline} takes no --params")
    for name in detectors or ("ground", "intruder"):
        clips = [
            c
            for c in list_clips()
            if name in c.detectors and c.split in splits and only in str(c.path)
        ]
        if baseline:
            run = partial(run_baseline, name=baseline, parameters=parameters)
        else:
            run = partial(run_clip, detector_name=name, parameters=parameters)
        with ProcessPoolExecutor(jobs, initializer=cv2.setNumThreads, initargs=(1,)) as pool:
            results = list(pool.map(run, clips))
        groups = defaultdict(list)
        for result in results:
            groups[result.clip.source, result.clip.split].append(result)
        print(f"{name}\n{_HEADER}")
        for key, group in sorted(groups.items()):
            print(format_row(*key, group))
            if name == "ground" and not baseline and (classes := format_classes(group)):
                print(f"    {classes}")
            for result in group if per_clip else []:
                print(format_row(f"  {result.clip.path.stem[:25]}", "", [result]))
        shown = [r for r in results if r.clip.split != TEST and r.clip.is_fully_labelled]
        false_tracks = [
            (result.clip, *track[len(track) // 2], f"frame {track[0][0]}, {len(track)} long")
            for result in shown
            for track in result.score.false_tracks.values()
        ]
        misses = [(r.clip, n, box, f"frame {n}") for r in shown for n, box in r.score.misses]
        for kind, errors in (("false_tracks", false_tracks), ("misses", misses)):
            if errors:
                write_contact_sheet(errors, sheets / f"{name}_{kind}.png")


if __name__ == "__main__":
    main()
