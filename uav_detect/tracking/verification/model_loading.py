"""Loading a detector's verifier: the shipped model, or a user's file of either format."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

from uav_detect.ml.model_archive import Arrays, load_model
from uav_detect.runtime.package_paths import MODEL_DIRECTORY
from uav_detect.tracking.verification.model import FORMAT_VERSION, VerifierModel

_Format1 = TypeVar("_Format1")


def load_verifier(
    path: str, kind: str, shipped_name: str, build_format1: Callable[[Arrays], _Format1]
) -> tuple[VerifierModel, _Format1 | None]:
    """Return the verifier in `path`, or the shipped one if `path` is empty, and None.

    For a format-1 file, return the shipped verifier and the result of `build_format1`.
    """
    if not path:
        return load_shipped_verifier(shipped_name, kind), None
    builders: dict[int, Callable[[Arrays], VerifierModel | _Format1]] = {
        1: build_format1,
        FORMAT_VERSION: VerifierModel.from_arrays,
    }
    model = load_model(Path(path).expanduser(), kind, builders)
    if isinstance(model, VerifierModel):
        return model, None
    return load_shipped_verifier(shipped_name, kind), model


@cache
def load_shipped_verifier(file_name: str, kind: str) -> VerifierModel:
    builders = {FORMAT_VERSION: VerifierModel.from_arrays}
    return load_model(MODEL_DIRECTORY / file_name, kind, builders)
