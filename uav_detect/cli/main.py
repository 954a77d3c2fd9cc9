"""`uav-detect`: imports the command lazily, and prints bad input as one line."""

import gc
import logging
from importlib import import_module
from typing import Any

import click

from uav_detect.errors import UavDetectError, format_name_hint
from uav_detect.runtime.allocator import IMPORT_GC_THRESHOLD
from uav_detect.runtime.redaction import (
    RedactingFormatter,
    redact_secrets,
    redact_uncaught_exceptions,
)

# The summaries are here so that --help imports neither the commands nor NumPy.
COMMANDS = {
    "ground": "Detect airborne targets from a fixed camera.",
    "intruder": "Detect other aircraft from a moving camera.",
    "fuse": "Turn several stations' detections into 3D tracks.",
    "calibrate": "Find the stations' poses and clocks from a flight with a GPS log.",
    "evaluate": "Score detections against labels.",
    "train": "Train a classifier on your own clips.",
    "render": "Render labelled clips with FlightGear.",
    "compile": "Compile for this processor now, so that no later run waits.",
    "demo": "Run the nodes on ROS 2 and show what they find.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            ctx.fail(f"no command '{cmd_name}'; {format_name_hint(cmd_name, COMMANDS)}")
        gc.set_threshold(IMPORT_GC_THRESHOLD)
        return import_module(f"uav_detect.cli.commands.{cmd_name}").run_command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits quietly
        except click.ClickException as error:  # it quotes the arguments
            error.message = redact_secrets(error.message)  # type: ignore[misc]
            raise
        except (UavDetectError, OSError) as error:
            raise click.ClickException(redact_secrets(str(error))) from error


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="uav_detect")
def main() -> None:
    """Find drones and aircraft in videos, image directories, rosbags and live cameras."""
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter())
    logging.basicConfig(handlers=[handler])
    redact_uncaught_exceptions()


if __name__ == "__main__":
    main(prog_name="uav-detect")
