"""Model files: named arrays with a kind and a format version. Nothing is pickled."""

import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np

from uav_detect.errors import UavDetectError, convert_os_errors
from uav_detect.runtime.atomic_write import open_atomic

Model = TypeVar("Model")
Arrays = Mapping[str, np.ndarray]

_ARCHIVE_ERRORS = (BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)
_CONTENT_ERRORS = (KeyError, IndexError, TypeError, ValueError)


def validate_output_path(path: Path) -> None:
    """Raise now, rather than after training, if no model can be written to `path`."""
    if path.suffix != ".npz" or path.is_dir():
        raise UavDetectError(f"the model's output must be a file that ends in .npz, not {path}")
    with convert_os_errors(f"cannot write the model {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path.parent).close()


def save_model(path: Path, kind: str, version: int, arrays: Arrays) -> None:
    """Write the file atomically. The same arrays give the same bytes."""
    contents: dict[str, Any] = {"kind": np.array(kind), "version": np.array(version), **arrays}
    with convert_os_errors(f"cannot write the model {path}"), open_atomic(path) as file:
        np.savez_compressed(file, **contents)


def load_model(path: Path, kind: str, builders: Mapping[int, Callable[[Arrays], Model]]) -> Model:
    """Return the model that the builder of the file's format version makes of its arrays.

    A builder raises ValueError if the arrays are inconsistent.
    """
    try:
        with path.open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        file_kind, version = str(arrays["kind"]), int(arrays["version"])
        if file_kind != kind:
            raise UavDetectError(f"the model {path} is of kind '{file_kind}', not '{kind}'")
        if version > max(builders):
            raise UavDetectError(
                f"the model {path} has format {version}, and this uav_detect reads formats up to "
                f"{max(builders)}; upgrade uav_detect"
            )
        if not all(np.isfinite(a).all() for a in arrays.values() if a.dtype.kind == "f"):
            raise ValueError("an array is not finite")
        return builders[version](arrays)
    except OSError as error:
        raise UavDetectError(f"cannot read the model {path}: {error.strerror}") from error
    except (*_ARCHIVE_ERRORS, *_CONTENT_ERRORS) as error:
        raise UavDetectError(f"the model {path} is damaged, or is not a model file") from error
