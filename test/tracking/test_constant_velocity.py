import numpy as np
import pytest

from uav_detect.tracking.constant_velocity import (
    compute_gains,
    predict_covariance,
    update_covariance,
)


@pytest.mark.parametrize("seed", range(10))
def test_scalar_equations_equal_the_matrix_kalman_filter(seed):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(2, 2))
    prior = factor @ factor.T
    dt, noise_density, measurement_variance = rng.uniform(0.01, 3.0, 3)
    upper = np.triu_indices(2)

    transition = np.array([[1, dt], [0, 1]])
    process_noise = noise_density * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
    predicted = transition @ prior @ transition.T + process_noise
    gains = predicted[:, 0] / (predicted[0, 0] + measurement_variance)
    updated = predicted - np.outer(gains, predicted[0])

    terms = predict_covariance(*prior[upper], dt, noise_density)
    assert terms == pytest.approx(predicted[upper])
    assert compute_gains(*terms[:2], measurement_variance) == pytest.approx(gains)
    assert update_covariance(*terms, measurement_variance) == pytest.approx(updated[upper])
