"""`uav-detect evaluate`: score rows against labels."""

from pathlib import Path

import click

from uav_detect.cli.options import FILE
from uav_detect.errors import UavDetectError
from uav_detect.io.datasets.annotation_formats import read_labels
from uav_detect.io.text_files import refuse_overwriting

_EXISTING_PATH = click.Path(exists=True, path_type=Path)


@click.command("evaluate")
@click.argument("rows", type=_EXISTING_PATH)
@click.argument("labels", type=_EXISTING_PATH)
@click.option(
    "--iou",
    type=click.FloatRange(0, 1, min_open=True),
    help="Match by this minimum IoU. Without it, by centre-in-box, which suits loose labels.",
)
@click.option(
    "--skip", type=click.IntRange(0), default=0, help="Frames to leave out at each start."
)
@click.option(
    "--plot",
    type=FILE,
    help="Draw precision and recall against IoU from 0.05 to 1 into this PNG, SVG or PDF.",
)
def run_command(rows: Path, labels: Path, iou: float | None, skip: int, plot: Path | None) -> None:
    """Score ROWS against LABELS: two files, or two directories in which the names match.

    Both hold MOTChallenge rows. LABELS may be a VOT groundtruth.txt.
    """
    from uav_detect.evaluation.metrics import MatchCounts, count_matches, count_matches_by_iou

    pairs = _pair_rows_with_labels(rows, labels)
    if plot:
        refuse_overwriting(plot, [path for pair in pairs for path in pair])
    clips = [(read_labels(rows_path), read_labels(labels_path)) for rows_path, labels_path in pairs]
    scores = [count_matches(*clip, min_iou=iou, skip=skip) for clip in clips]
    table = [(rows_path.stem, score) for (rows_path, _), score in zip(pairs, scores, strict=True)]
    if len(table) > 1:
        table.append(("all", sum(scores, MatchCounts())))
    width = max(len(name) for name, _ in [("clip", None), *table])
    click.echo(f"{'clip':{width}}    right    false   missed  precision  recall     F1")
    for name, score in table:
        click.echo(
            f"{name:{width}} {score.true_positives:8} {score.false_positives:8} "
            f"{score.false_negatives:8} {score.precision:10.3f} "
            f"{score.recall:7.3f} {score.f1:6.3f}"
        )
    if plot:
        from uav_detect.evaluation.plots import plot_against_iou

        plot_against_iou({rows.name: count_matches_by_iou(clips, skip)}, plot, rows.name)


def _pair_rows_with_labels(rows: Path, labels: Path) -> list[tuple[Path, Path]]:
    """Return each file of rows with its labels."""
    files = sorted(rows.glob("*.txt")) if rows.is_dir() else [rows]
    if not files:
        raise UavDetectError(f"{rows} holds no .txt files of rows")
    if labels.is_dir():
        return [(file, _find_labels_file(file, labels)) for file in files]
    if len(files) > 1:
        raise UavDetectError(
            f"{rows} holds {len(files)} files of rows, so LABELS must be a directory"
        )
    return [(files[0], labels)]


def _find_labels_file(rows: Path, directory: Path) -> Path:
    candidates = [rows.name, f"{rows.stem}/groundtruth.txt", f"{rows.stem}/gt/gt.txt"]
    for candidate in candidates:
        if (directory / candidate).is_file():
            return directory / candidate
    raise UavDetectError(
        f"{directory} has no labels for {rows.name}; expected {' or '.join(candidates)}"
    )
