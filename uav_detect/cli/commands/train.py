"""`uav-detect train`: one subcommand for each kind of model."""

import click

from uav_detect.cli.commands import train_ground, train_intruder, train_tracks


@click.group("train")
def run_command() -> None:
    """Train a model on your own labelled images or clips."""


run_command.add_command(train_ground.run_command)
run_command.add_command(train_intruder.run_command)
run_command.add_command(train_tracks.run_command)
