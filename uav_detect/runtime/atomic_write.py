"""Replacing a file completely or not at all, even across a power loss."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replace_atomically(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """Yield a hidden temporary path, and on success sync that file and rename it to `path`."""
    target_path = path.resolve()
    target_path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target_path.with_name(f".{target_path.name}.{os.getpid()}")
    try:
        temporary_path.touch(mode)
        yield temporary_path
        with temporary_path.open("rb") as file:
            os.fsync(file.fileno())
        temporary_path.replace(target_path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def open_atomic(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Like `replace_atomically`, but yield the open file."""
    with replace_atomically(path, mode) as temporary_path, temporary_path.open("wb") as file:
        yield file
