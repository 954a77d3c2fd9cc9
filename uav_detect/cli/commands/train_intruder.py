"""`uav-detect train intruder`: labelled images or clips in, a model file and a report out."""

from pathlib import Path

import click

from uav_detect.cli.options import PATH

_FRAMES_PER_PATH = 1200  # from all the videos under one path
_FRAMES_PER_VIDEO = (2, 60)  # the limits


@click.command("intruder")
@click.argument("data", nargs=-1, type=PATH)
@click.option("--output", required=True, type=PATH, help="The model file to write.")
@click.option(
    "--loose", multiple=True, type=PATH, help="More data, whose boxes are larger than its aircraft."
)
@click.option(
    "--hold-out",
    default=0.15,
    show_default=True,
    type=click.FloatRange(0, 0.9),
    help="The fraction of the views that is held out for the report.",
)
@click.option(
    "--effort",
    default=1.0,
    show_default=True,
    type=click.FloatRange(0.001, 30),
    help="Scales the training images and steps, and with them time and memory.",
)
@click.option("--adapt", is_flag=True, help="Start from the shipped model: for little data.")
@click.option(
    "--initial-model",
    type=PATH,
    help="Fine-tune this model's network. With --adapt, it replaces the shipped model.",
)
@click.option(
    "--initial-weight",
    default=0.0,
    show_default=True,
    type=click.FloatRange(0, 1),
    help="Average the fine-tuned network with the initial one, which gets this weight.",
)
@click.option(
    "--rounds",
    "round_count",
    default=3,
    show_default=True,
    type=click.IntRange(1, 3),
    help="Rounds of hard negative mining and training for the network.",
)
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0, 2**31 - 1))
def run_command(
    data: tuple[Path, ...],
    output: Path,
    loose: tuple[Path, ...],
    hold_out: float,
    effort: float,
    adapt: bool,
    initial_model: Path | None,
    initial_weight: float,
    round_count: int,
    seed: int,
) -> None:
    """Train the onboard detector. Use the result with the parameter `model`.

    DATA is a video or image directory with MOTChallenge rows in NAME.txt beside it, images with
    YOLO text files, crops in directories named positive and negative, or any mix of these.
    """
    if not data + loose:
        raise click.UsageError("name the labelled data to train on")
    if initial_weight and not (adapt or initial_model):
        raise click.UsageError("--initial-weight needs --adapt or --initial-model")

    import numpy as np

    from uav_detect.intruder.single_frame.detector import SingleFrameDetector
    from uav_detect.intruder.single_frame.model import load_single_frame_model
    from uav_detect.io.datasets.discovery import find_labelled_sources, split_by_view
    from uav_detect.ml.model_archive import validate_output_path
    from uav_detect.runtime.allocator import reuse_freed_memory
    from uav_detect.training.intruder.annotated_images import load_images
    from uav_detect.training.intruder.trainer import train_model
    from uav_detect.training.intruder.validation import format_validation_report

    sources_by_path = {path: find_labelled_sources(path) for path in data + loose}
    validate_output_path(output)
    forest = network = None
    if adapt or initial_model:
        initial = load_single_frame_model(str(initial_model or ""))
        forest, network = initial.forest if adapt else None, initial.network
    reuse_freed_memory()
    training_images, held_out = {}, {}
    for path, sources in sources_by_path.items():
        frame_count = int(np.clip(_FRAMES_PER_PATH // len(sources), *_FRAMES_PER_VIDEO))
        training, validation = split_by_view(sources, hold_out, np.random.default_rng(seed))
        training_images[path] = load_images(training, frame_count, path in loose)
        held_out[path] = load_images(validation, frame_count, path in loose)
    data_sets = [training_images[path] for path in data + loose]  # a repeated path counts again
    model = train_model(data_sets, seed, effort, forest, network, initial_weight, round_count)
    model.save_file(output)
    click.echo(f"wrote {output}, from {sum(map(len, training_images.values()))} images")
    detector = SingleFrameDetector(model=model)
    for path, images in held_out.items():
        decoded = (image.decode_image() for image in images)
        click.echo(f"{path}: {format_validation_report(detector, decoded, path in loose)}")
