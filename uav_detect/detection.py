"""Result types of the detectors, and ground-truth labels."""

from dataclasses import dataclass
from typing import NamedTuple

UNKNOWN = "unknown"

BoxTuple = tuple[float, float, float, float]
"""The fields of a `Box` as a plain tuple, which is what kernels take."""


class Box(NamedTuple):
    """A rectangle in the source image, in pixels. Pixel (0, 0) covers 0 to 1 on both axes."""

    left: float
    top: float
    width: float
    height: float

    @property
    def centre(self) -> tuple[float, float]:
        return self.left + self.width / 2, self.top + self.height / 2


@dataclass(frozen=True)
class Detection:
    """One airborne target in one frame."""

    id: int
    """The track id, constant from frame to frame."""
    box: Box
    score: float
    """Confidence that the target is airborne, from 0 to 1."""
    label: str = UNKNOWN
    class_scores: tuple[tuple[str, float], ...] = ()
    """(class, probability) pairs in descending probability; empty until the track is classified."""


@dataclass(frozen=True)
class Label:
    """One annotated box in one frame."""

    id: int
    box: Box
    label: str = UNKNOWN
    score: float = 1.0
    """In MOTChallenge labels, 0 marks a box that evaluation ignores."""
