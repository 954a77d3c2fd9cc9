"""`uav-detect ground`."""

from pathlib import Path
from typing import Any

import click

from uav_detect.cli.batch_runner import add_batch_options, run_batch
from uav_detect.cli.options import DIRECTORY, mask_option
from uav_detect.pipelines.ground import GroundPipeline


@click.command("ground")
@add_batch_options
@mask_option
@click.option(
    "--evidence",
    type=DIRECTORY,
    help="Directory for a clip, a snapshot and a log row of each alert.",
)
def run_command(mask: Path | None, evidence: Path | None, **batch_options: Any) -> None:
    """Detect airborne targets from a fixed camera.

    A SOURCE is a video, an image directory, a rosbag, a stream URL or a camera device.
    """
    run_batch(GroundPipeline, {"mask": mask, "evidence_folder": evidence}, **batch_options)
