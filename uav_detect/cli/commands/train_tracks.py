"""`uav-detect train tracks`: fits the onboard verifier's head to labelled videos."""

from pathlib import Path

import click

from uav_detect.cli.options import EXISTING_FILE, PATH


@click.command("tracks")
@click.argument("videos", nargs=-1, required=True, type=EXISTING_FILE)
@click.option("--output", required=True, type=PATH, help="An .npz file.")
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0, 2**30))
def run_command(videos: tuple[Path, ...], output: Path, seed: int) -> None:
    """Train the onboard detector's verifier. Use the result with `track_model`.

    Each of the VIDEOS has MOTChallenge rows for all that flies in it, in NAME.txt beside it.
    """
    from uav_detect.errors import UavDetectError
    from uav_detect.intruder.detector import IntruderDetector
    from uav_detect.intruder.temporal.track_verifier import MODEL_FILE_NAME, MODEL_KIND
    from uav_detect.ml.model_archive import save_model, validate_output_path
    from uav_detect.tracking.verification.model import FORMAT_VERSION
    from uav_detect.tracking.verification.model_loading import load_shipped_verifier
    from uav_detect.training.verifier.adaptation import fit_head
    from uav_detect.training.verifier.user_clips import collect_video_samples

    validate_output_path(output)
    for labels in (video.with_suffix(".txt") for video in videos):
        if not labels.is_file():
            raise UavDetectError(f"{labels} does not exist; leave it empty if nothing flies")
    samples = collect_video_samples(IntruderDetector, videos, seed)
    if not len(samples):
        raise UavDetectError("the detector found nothing in the videos to learn from")
    model = fit_head(load_shipped_verifier(MODEL_FILE_NAME, MODEL_KIND), samples, keep_classes=True)
    save_model(output, MODEL_KIND, FORMAT_VERSION, model.get_arrays())
    flying_count = (samples["is_flying"] == 1).sum()
    click.echo(f"wrote {output}, from {len(samples)} samples, {flying_count} of them flying")
