"""GMM_CS: a Gaussian mixture per measurement (equations 7 to 10), and candidates (12 and 13)."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from uav_detect.ground.parameters import GroundParameters
from uav_detect.runtime.jit import kernel
from uav_detect.runtime.simd import (
    LANE_COUNT,
    Vector,
    broadcast_scalar,
    find_first_lane,
    load_vector,
    reduce_sum,
    round_up_to_lanes,
    select_lanes,
    select_max,
    select_min,
    store_vector,
)

_Gaussians = tuple[np.ndarray, np.ndarray, np.ndarray]
"""μ, σ² and w, each with a row per Gaussian that starts with an array like the flattened y."""

INITIAL_WEIGHT = 0.02
INITIAL_VARIANCE_TO_FLOOR = 2.0
_MIN_WEIGHT = 1e-6  # avoids denormal numbers, which are slow
_PLANE_PADDING = 80  # elements; planes a multiple of 4 KiB apart would share cache sets

# Departures from the paper.
_MIN_BACKGROUND_WEIGHT = 0.25  # a Gaussian with less weight may be a newly arrived target
_SHAKE_STD_TO_TEXTURE = 0.16  # the effect of sub-pixel shake on a measurement
_GLOBAL_CHANGE_FRACTION = 0.3  # of the patches; a target a third of the image wide changes 0.11
_UPDATE_ROW_STRIDE = 8  # a trained model updates one in this many rows of patches per frame
_SCALE_GROWTH, _SCALE_DECAY = 1.12, 0.998  # per frame; balanced at 2% foreground frames
_MAX_VARIANCE_SCALE = 100.0


class Foreground(NamedTuple):
    """The paper's candidate patches."""

    scores: np.ndarray
    """The squared Mahalanobis distance of a candidate's unmatched measurements, else 0.

    float32, shape (rows, padded columns).
    """
    is_global_change: bool
    """Whether there are so many candidates that the illumination or the view has changed."""


class GaussianMixtureModel:
    """The background model. Each measurement's Gaussians are sorted by descending weight.

    `patch_mask`, shape (rows, columns), is zero for the patches that are never foreground.
    The measurements `y` have shape (rows, m, padded columns).
    """

    def __init__(self, patch_mask: np.ndarray, parameters: GroundParameters) -> None:
        row_count, column_count = patch_mask.shape
        padding = round_up_to_lanes(column_count) - column_count
        self._parameters, self._column_count = parameters, column_count
        self.patch_mask = np.pad(patch_mask, ((0, 0), (0, padding))).astype(np.float32)
        """With the padded columns of `y`."""
        shape = row_count, parameters.measurement_count, column_count + padding
        size = math.prod(shape)
        planes = np.zeros((3, parameters.gaussians, size + _PLANE_PADDING), np.float32)
        self._storage = planes[..., :size].reshape(*planes.shape[:2], *shape)
        self._gaussians: _Gaussians = planes[0], planes[1], planes[2]
        self._variance_scale = np.ones(self.patch_mask.shape, np.float32)
        self._frame_count = 0

    @property
    def is_trained(self) -> bool:
        return self._frame_count >= self._parameters.training_frames

    def reset(self) -> None:
        self._frame_count = 0
        self._variance_scale[:] = 1

    def shift_model(self, dx: int, dy: int, y: np.ndarray, noise_std: float) -> None:
        """Move the model by whole patches, and start the newly seen ones from `y`."""
        storage, scale, y = (
            array[..., : self._column_count] for array in (self._storage, self._variance_scale, y)
        )
        # A flat move, in place: what wraps around a row lands in patches that are started below.
        distance = dy * math.prod(self._storage.shape[-2:]) + dx
        for plane in chain(*self._gaussians):
            if distance > 0:
                plane[distance:] = plane[:-distance]
            elif distance < 0:
                plane[:distance] = plane[-distance:]
        scale[:] = np.roll(scale, (dy, dx), axis=(0, 1))
        # One patch more, since the outermost may have been partly outside the image.
        rows, columns = (
            np.s_[: n + 1] if n > 0 else np.s_[n - 1 :] if n else np.s_[:0] for n in (dy, dx)
        )
        for row, column in ((rows, np.s_[:]), (np.s_[:], columns)):
            means, variances, weights = storage[:, :, row, :, column]
            new = y[row, :, column]
            energy = (new**2).mean(axis=1, keepdims=True)
            floor = (noise_std / self._parameters.binning) ** 2 + _SHAKE_STD_TO_TEXTURE**2 * energy
            means[:], variances[:], weights[:] = new, INITIAL_VARIANCE_TO_FLOOR * floor, 0
            weights[0], scale[row, column] = 1, 1

    def find_foreground_patches(self, y: np.ndarray, mask: np.ndarray | None = None) -> Foreground:
        """Test `y` against the model, without changing it. An untrained model has no foreground.

        `mask` replaces `patch_mask`.
        """
        p = self._parameters
        if not self.is_trained:
            return Foreground(np.zeros(self.patch_mask.shape, np.float32), False)
        scores, candidate_count = _find_candidates(
            y,
            self.patch_mask if mask is None else mask,
            p.match_sigmas,
            p.matched_share * y.shape[1],
            _MIN_BACKGROUND_WEIGHT if p.keep_learning else 0.0,
            self._gaussians,
            self._variance_scale,
        )
        max_count = _GLOBAL_CHANGE_FRACTION * len(scores) * self._column_count
        return Foreground(scores, candidate_count > max_count)

    def update_model(
        self, y: np.ndarray, foreground: Foreground, energy: np.ndarray, noise_std: float
    ) -> None:
        """Update the model with `y`, and inflate the variances of its `foreground` patches.

        `energy`, the mean of y² for each patch, and `noise_std`, in grey levels, set
        the variance floor.
        """
        p = self._parameters
        if self.is_trained and not p.keep_learning:
            return
        floor_terms = (noise_std / p.binning) ** 2, _SHAKE_STD_TO_TEXTURE**2 if p.steady else 0.0
        if self._frame_count == 0:
            _initialize_gaussians(y, energy, floor_terms, self._gaussians)
        else:
            stride = _UPDATE_ROW_STRIDE if self.is_trained else 1
            rates = p.match_sigmas, p.weight_rate, p.mean_rate
            first_row = self._frame_count % stride
            _update_rows(y, energy, first_row, stride, floor_terms, rates, self._gaussians)
        if p.keep_learning:
            _update_variance_scale(foreground.scores, self._variance_scale)
        self._frame_count += 1


@kernel
def _match_gaussian(y: Vector, gaussians: _Gaussians, offset: int, xi_squared: Vector) -> Vector:
    """Equation 7: return the mask of the measurements that match the Gaussians at `offset`."""
    error = y - load_vector(gaussians[0], offset)
    return error * error < xi_squared * load_vector(gaussians[1], offset)


@kernel
def _find_candidates(
    y: np.ndarray,
    patch_mask: np.ndarray,
    xi: float,
    min_match_count: float,
    min_weight: float,
    gaussians: _Gaussians,
    variance_scale: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Evaluate J (equation 13) for every measurement, and threshold δ (equation 12).

    Returns `Foreground.scores` and the number of candidates.
    """
    row_count, m, column_count = y.shape
    weights, max_miss_count = gaussians[2], m - np.ceil(min_match_count)
    scores, candidate_counts = (
        np.zeros((row_count, column_count), np.float32),
        broadcast_scalar(0),
    )
    for row in range(row_count):
        for column in range(0, column_count, LANE_COUNT):
            patch, start = row * column_count + column, row * m * column_count + column
            is_included = load_vector(patch_mask, patch) > 0
            if find_first_lane(is_included) == LANE_COUNT:
                continue
            gate, miss_counts = xi * xi * load_vector(variance_scale, patch), broadcast_scalar(m)
            # A pre-test: the first Gaussian alone matches nearly every patch.
            for offset in range(start, start + m * column_count, column_count):
                is_match = _match_gaussian(load_vector(y, offset), gaussians, offset, gate)
                miss_counts = miss_counts - select_lanes(is_match, 1, 0)
            if find_first_lane(is_included & (miss_counts > max_miss_count)) == LANE_COUNT:
                continue
            miss_counts, distances = broadcast_scalar(m), broadcast_scalar(0)
            for offset in range(start, start + m * column_count, column_count):
                values = load_vector(y, offset)
                is_match = _match_gaussian(values, gaussians, offset, gate)
                for other in range(offset + weights.shape[1], weights.size, weights.shape[1]):
                    is_background = ~(load_vector(weights, other) < min_weight)
                    if find_first_lane(is_background & ~is_match) == LANE_COUNT:
                        break
                    is_match = is_match | (
                        is_background & _match_gaussian(values, gaussians, other, gate)
                    )
                miss_counts = miss_counts - select_lanes(is_match, 1, 0)
                error = values - load_vector(gaussians[0], offset)
                distance = error * error / load_vector(gaussians[1], offset)
                distances = distances + select_lanes(is_match, 0, distance)
            is_candidate = is_included & (miss_counts > max_miss_count)
            distances = distances / load_vector(variance_scale, patch)
            store_vector(scores, patch, select_lanes(is_candidate, distances, 0))
            candidate_counts = candidate_counts + select_lanes(is_candidate, 1, 0)
    return scores, int(reduce_sum(candidate_counts))


@kernel
def _update_variance_scale(scores: np.ndarray, variance_scale: np.ndarray) -> None:
    """Raise the variance multiplier of foreground patches, and let the others decay to 1."""
    for patch in range(0, variance_scale.size, LANE_COUNT):
        factor = select_lanes(load_vector(scores, patch) > 0, _SCALE_GROWTH, _SCALE_DECAY)
        scale = select_max(load_vector(variance_scale, patch) * factor, 1)
        store_vector(variance_scale, patch, select_min(scale, _MAX_VARIANCE_SCALE))


@kernel
def _compute_variance_floor(energy: np.ndarray, patch: int, terms: tuple[float, float]) -> Vector:
    """Return a + b·energy for `terms` (a, b), for the patches from the flat index `patch`."""
    return terms[0] + terms[1] * load_vector(energy, patch)


@kernel
def _initialize_gaussians(
    y: np.ndarray, energy: np.ndarray, floor_terms: tuple[float, float], gaussians: _Gaussians
) -> None:
    """Centre each first Gaussian on its measurement. The others get no variance, so no match."""
    row_count, m, column_count = y.shape
    means, variances, weights = gaussians
    for line in range(row_count * m):
        for column in range(0, column_count, LANE_COUNT):
            floor = _compute_variance_floor(energy, line // m * column_count + column, floor_terms)
            offset = line * column_count + column
            store_vector(means, offset, load_vector(y, offset))
            store_vector(variances, offset, INITIAL_VARIANCE_TO_FLOOR * floor)
            store_vector(weights, offset, broadcast_scalar(1))
    for offset in range(weights.shape[1], weights.size, LANE_COUNT):
        store_vector(means, offset, broadcast_scalar(0))
        store_vector(variances, offset, broadcast_scalar(0))
        store_vector(weights, offset, broadcast_scalar(_MIN_WEIGHT))


@kernel
def _update_rows(
    y: np.ndarray,
    energy: np.ndarray,
    first_row: int,
    row_stride: int,
    floor_terms: tuple[float, float],
    rates: tuple[float, float, float],
    gaussians: _Gaussians,
) -> None:
    """Equations 8 to 10 on some rows of patches, with `rates` (ξ, α, β).

    The first matching Gaussian is updated. Without a match, the last one is replaced.
    """
    row_count, m, column_count = y.shape
    (means, variances, weights), (xi, alpha, beta) = gaussians, rates
    (gaussian_count, plane_size), size = weights.shape, m * column_count
    gate, last = broadcast_scalar(xi * xi), (gaussian_count - 1) * plane_size
    floors = np.empty(size, np.float32)
    unmatched, totals = np.empty(size, np.float32), np.empty(size, np.float32)
    for row in range(first_row, row_count, row_stride):
        for column in range(0, column_count, LANE_COUNT):
            floor = _compute_variance_floor(energy, row * column_count + column, floor_terms)
            for i in range(column, size, column_count):
                store_vector(floors, i, floor)
                store_vector(unmatched, i, broadcast_scalar(1))
                store_vector(totals, i, broadcast_scalar(0))
        for start in range(row * size, weights.size, plane_size):
            for i in range(0, size, LANE_COUNT):
                weight, pending = load_vector(weights, start + i), load_vector(unmatched, i)
                factor = broadcast_scalar(1 - alpha)
                if find_first_lane(pending > 0) < LANE_COUNT:  # seldom after the first Gaussian
                    values, floor = load_vector(y, row * size + i), load_vector(floors, i)
                    tau = select_lanes(
                        _match_gaussian(values, gaussians, start + i, gate), pending, 0
                    )
                    mean, variance = (
                        load_vector(means, start + i),
                        load_vector(variances, start + i),
                    )
                    mean = mean + tau * beta * (values - mean)
                    variance = variance + tau * beta * (
                        (values - mean) * (values - mean) - variance
                    )
                    variance, factor = select_max(variance, tau * floor), factor + tau * (2 * alpha)
                    store_vector(unmatched, i, pending - tau)
                    if start >= last:
                        is_new = pending > tau
                        mean = select_lanes(is_new, values, mean)
                        variance = select_lanes(is_new, INITIAL_VARIANCE_TO_FLOOR * floor, variance)
                        weight, factor = (
                            select_lanes(is_new, INITIAL_WEIGHT, weight),
                            select_lanes(is_new, 1, factor),
                        )
                    store_vector(means, start + i, mean)
                    store_vector(variances, start + i, variance)
                store_vector(weights, start + i, weight * factor)
                store_vector(totals, i, load_vector(totals, i) + weight * factor)
        for start in range(row * size, weights.size, plane_size):
            for i in range(0, size, LANE_COUNT):
                weight = load_vector(weights, start + i) / load_vector(totals, i)
                store_vector(weights, start + i, select_max(weight, _MIN_WEIGHT))
        # Only one weight has increased, so a single backward bubble-sort pass suffices.
        for back in range(last + row * size, plane_size - 1, -plane_size):
            _swap_unsorted(gaussians, back - plane_size, back, size)


@kernel
def _swap_unsorted(gaussians: _Gaussians, front: int, back: int, count: int) -> None:
    """Swap each of `count` Gaussians from offset `back` with a lower-weight one from `front`."""
    means, variances, weights = gaussians
    for i in range(0, count, LANE_COUNT):
        is_unsorted = load_vector(weights, back + i) > load_vector(weights, front + i)
        if find_first_lane(is_unsorted) < LANE_COUNT:
            _swap_lanes(means, front + i, back + i, is_unsorted)
            _swap_lanes(variances, front + i, back + i, is_unsorted)
            _swap_lanes(weights, front + i, back + i, is_unsorted)


@kernel
def _swap_lanes(array: np.ndarray, front: int, back: int, mask: Vector) -> None:
    first, second = load_vector(array, front), load_vector(array, back)
    store_vector(array, front, select_lanes(mask, second, first))
    store_vector(array, back, select_lanes(mask, first, second))
