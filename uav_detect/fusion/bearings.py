"""The confirmed bearings of all stations at one time."""

from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True)
class Bearings:
    """One row for each confirmed tracklet, sorted by station. Shapes are (n,) unless stated."""

    tracklet_ids: np.ndarray
    station_indices: np.ndarray
    origins: np.ndarray
    """(n, 3) station positions, in metres."""
    rays: np.ndarray
    """(n, 3) unit vectors."""
    rates: np.ndarray
    """(n, 3) time derivatives of the rays, in rad/s."""
    variances: np.ndarray
    """Variance of each ray on each axis, in rad²."""
    ages: np.ndarray
    """Seconds since confirmation."""
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.rays)

    def select_rows(self, rows: np.ndarray) -> "Bearings":
        return Bearings(*(getattr(self, field.name)[rows] for field in fields(self)))
