"""Projective transforms of image points."""

import numpy as np


def transform_points(points: np.ndarray, homography: np.ndarray) -> np.ndarray:
    """Return `points`, shape (n, 2), mapped by the (3, 3) `homography`."""
    homogeneous = points @ homography[:, :2].T + homography[:, 2]
    return np.asarray(homogeneous[:, :2] / homogeneous[:, 2:])
