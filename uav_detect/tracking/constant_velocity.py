"""Covariance equations of the 1-D constant-velocity Kalman filter.

The state is (position, velocity), with covariance [[position_variance, covariance], [covariance,
velocity_variance]]. Axes with equal noise share these three scalars, so the caller keeps the
state of each axis and applies the gains to it. Positions have any unit u; times are in seconds.
"""

from uav_detect.runtime.jit import kernel


@kernel
def predict_covariance(
    position_variance: float,
    covariance: float,
    velocity_variance: float,
    dt: float,
    process_noise_density: float,
) -> tuple[float, float, float]:
    """Return (position_variance, covariance, velocity_variance) after `dt` seconds.

    `process_noise_density` is the spectral density of the white acceleration noise, in u²/s³.
    """
    process_noise = process_noise_density * dt
    return (
        position_variance + dt * (2 * covariance + dt * (velocity_variance + process_noise / 3)),
        covariance + dt * (velocity_variance + process_noise / 2),
        velocity_variance + process_noise,
    )


@kernel
def compute_gains(
    position_variance: float, covariance: float, measurement_variance: float
) -> tuple[float, float]:
    """Return the Kalman gains of a position innovation on position, and on velocity in 1/s.

    The arguments are the values before `update_covariance`.
    """
    innovation_variance = position_variance + measurement_variance
    return position_variance / innovation_variance, covariance / innovation_variance


@kernel
def update_covariance(
    position_variance: float,
    covariance: float,
    velocity_variance: float,
    measurement_variance: float,
) -> tuple[float, float, float]:
    """Return (position_variance, covariance, velocity_variance) after a position measurement."""
    position_gain, velocity_gain = compute_gains(
        position_variance, covariance, measurement_variance
    )
    return (
        position_gain * measurement_variance,
        velocity_gain * measurement_variance,
        velocity_variance - velocity_gain * covariance,
    )
