"""A directory of images."""

import re
from collections.abc import Generator, Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from uav_detect.errors import UavDetectError
from uav_detect.imaging.validation import validate_image
from uav_detect.io.frame import DEFAULT_FPS, MAX_FPS, NANOSECONDS_PER_S, Frame, Source
from uav_detect.io.messages.image import decode_image

IMAGE_SUFFIXES = {".bmp", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
MAX_IMAGE_BYTES = 1_000_000_000

# Unix time in seconds with a fraction, or in milliseconds, microseconds or nanoseconds.
_TIMESTAMP_PATTERN = re.compile(r"(1\d{9})(?:\.(\d+)|((?:\d{3}){1,3}))")


def list_files(directory: Path, suffixes: Iterable[str]) -> list[Path]:
    """Return the visible files with these suffixes, in natural order: 2 before 10."""
    paths = (path for path in directory.iterdir() if path.suffix.lower() in suffixes)
    return sorted(
        (path for path in paths if path.is_file() and path.name[0] != "."),
        key=_get_natural_sort_key,
    )


def read_image(path: Path) -> np.ndarray:
    try:
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise UavDetectError(f"it is larger than {MAX_IMAGE_BYTES // 1_000_000} MB")
        return decode_image(np.fromfile(path, np.uint8))
    except (OSError, UavDetectError) as error:
        raise UavDetectError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _get_natural_sort_key(path: Path) -> tuple[Any, ...]:
    # A name such as 17.25.png is a timestamp, which comes before 17.3.png.
    number = r"(\d+\.\d+)" if re.fullmatch(r"\d+\.\d+", path.stem) else r"(\d+)"
    parts = re.split(number, path.stem.lower())
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)], path.name


class ImageDirectorySource(Source):
    """The images of a directory, or a single image. Without `fps`, names may give the stamps."""

    def __init__(self, path: Path, fps: float = 0.0) -> None:
        self.name, self.fps = str(path), fps or DEFAULT_FPS
        self.paths = list_files(path, IMAGE_SUFFIXES) if path.is_dir() else [path]
        self.frame_count = len(self.paths)
        if not self.paths:
            raise UavDetectError(f"{path} holds no images and no bag; name videos one by one")
        self._stamps_ns = [
            round(index * NANOSECONDS_PER_S / self.fps) for index in range(self.frame_count)
        ]
        matches = [_TIMESTAMP_PATTERN.fullmatch(path.stem) for path in self.paths]
        stamps_ns = [
            int(Decimal(f"{m[1]}.{m[2] or m[3]}") * NANOSECONDS_PER_S) for m in matches if m
        ]
        if not fps and len(stamps_ns) == self.frame_count and stamps_ns[-1] > stamps_ns[0]:
            self._stamps_ns = stamps_ns
            self.fps = min(
                (self.frame_count - 1) * NANOSECONDS_PER_S / (stamps_ns[-1] - stamps_ns[0]), MAX_FPS
            )

    def read_frames(self) -> Generator[Frame, None, None]:
        for index, path in enumerate(self.paths):
            try:
                image = validate_image(read_image(path))
            except UavDetectError as error:
                self._skip_frame(path.name, error)
                continue
            yield Frame(image, self._stamps_ns[index], index + 1)
        self._raise_if_skipped()
