"""`uav-detect compile`."""

import time

import click
import numpy as np

from uav_detect.fusion.fusion import compile_kernels
from uav_detect.ground.detector import GroundDetector
from uav_detect.intruder.detector import IntruderDetector

_PIXEL_TYPES = {"8-bit": np.uint8, "16-bit": np.uint16, "floating-point": np.float32}


@click.command("compile")
def run_command() -> None:
    """Compile both detectors and the fusion for this processor, so that no later run waits.

    Run it after an install or an upgrade, as the user that will run them.
    """
    for name, dtype in _PIXEL_TYPES.items():
        start_time = time.monotonic()
        for detector in (GroundDetector(), IntruderDetector()):
            detector.warm_up(np.zeros((1, 1), dtype))
            detector.warm_up(np.zeros((1, 1, 3), dtype))
        click.echo(f"Detectors, {name} images: {time.monotonic() - start_time:.0f} s")
    start_time = time.monotonic()
    compile_kernels()
    click.echo(f"Fusion: {time.monotonic() - start_time:.0f} s")
