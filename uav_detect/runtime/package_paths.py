"""Directories of the installed package."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]
CONFIG_DIRECTORY = PACKAGE_DIRECTORY / "config"
CLIP_DIRECTORY = PACKAGE_DIRECTORY / "clips"
MODEL_DIRECTORY = PACKAGE_DIRECTORY / "models"
