"""`uav-detect intruder`."""

from pathlib import Path
from typing import Any

import click

from uav_detect.cli.batch_runner import add_batch_options, run_batch
from uav_detect.cli.options import mask_option
from uav_detect.pipelines.intruder import AdvisoryPipeline


@click.command("intruder")
@add_batch_options
@click.option("--stills", is_flag=True, help="The images are unrelated, so nothing is tracked.")
@click.option(
    "--hfov",
    metavar="DEGREES",
    type=click.FloatRange(0, 179, min_open=True),
    help="The horizontal field of view, where no calibration is given.",
)
@click.option("--imu-topic", help="The IMU topic, in a bag that has several.")
@mask_option
def run_command(stills: bool, hfov: float | None, mask: Path | None, **batch_options: Any) -> None:
    """Detect other aircraft from a moving camera, and flag collision courses.

    A SOURCE is a video, an image directory, a rosbag, a stream URL or a camera device.
    """
    run_batch(
        AdvisoryPipeline, {"stills": stills or None, "hfov": hfov, "mask": mask}, **batch_options
    )
