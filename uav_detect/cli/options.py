"""Option types and options that several commands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
DIRECTORY = click.Path(file_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

mask_option = click.option(
    "--mask",
    type=EXISTING_FILE,
    help="An image of the view that is black where nothing is to be reported.",
)
