import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from testing.avoidance.head_on_flight import compute_attitude, sample_imu
from uav_detect.intruder.avoidance.camera_report import compute_mounting_rotation
from uav_detect.motion.imu_history import ImuHistory
from uav_detect.motion.imu_monitor import ImuMonitor
from uav_detect.motion.imu_sample import OPTICAL_TO_BODY, ImuSample

END_TIME_S = 5.0
SAMPLES = [sample_imu(index / 50) for index in range(251)]


def compute_image_rotation(start, end, mounting=OPTICAL_TO_BODY):
    return (
        mounting.T @ (compute_attitude(end).inv() * compute_attitude(start)).as_matrix() @ mounting
    )


def run_monitor(corrupt_sample, mounting=OPTICAL_TO_BODY, true_mounting=None, has_texture=True):
    monitor, rng = ImuMonitor(ImuHistory(), mounting), np.random.default_rng(0)
    for index, sample in enumerate(SAMPLES):
        monitor.history.add_sample(corrupt_sample(sample))
        if index and index % 5 == 0:
            interval = sample.stamp - 0.1, sample.stamp
            rotation = compute_image_rotation(
                *interval, mounting if true_mounting is None else true_mounting
            )
            noise = Rotation.from_rotvec(rng.normal(0, 1e-4, 3)).as_matrix()
            monitor.add_image_rotation(*interval, noise @ rotation if has_texture else None)
    return monitor


@pytest.mark.parametrize(
    ("bias", "offset", "yaw"), [(0, 0, 0), (0.05, 0, 90), (0, 0.5, 0), (0.02, -0.5, 0)]
)
def test_bias_and_time_offset_are_estimated_and_removed(bias, offset, yaw):
    mounting = compute_mounting_rotation(yaw, 0, 0)
    monitor = run_monitor(
        lambda s: ImuSample(s.stamp + offset, s[1] + (0, 0, bias), s[2]), mounting
    )
    assert (
        monitor.status.replace("-0.00", "+0.00")
        == f"in use: bias {bias:.3f} rad/s, time offset {offset:+.2f} s"
    )
    interval = END_TIME_S - 0.1, END_TIME_S
    assert monitor.integrate_rotation(*interval) == pytest.approx(
        compute_image_rotation(*interval, mounting), abs=2e-4
    )
    assert monitor.get_orientation(END_TIME_S) == pytest.approx(SAMPLES[-1].orientation, abs=1e-3)


@pytest.mark.parametrize(
    ("corrupt_sample", "expected_fault"),
    [
        (lambda s: s._replace(angular_velocity=s[1] * (1, -1, -1)), "NED axes"),
        (lambda s: s._replace(angular_velocity=s[1] @ OPTICAL_TO_BODY), "optical axes"),
        (lambda s: s._replace(angular_velocity=np.degrees(s[1])), "rates disagree"),
        (lambda s: s._replace(angular_velocity=(0, 0, 0)), "rates disagree"),
        (lambda s: s._replace(angular_velocity=s[1] + (0, 0, 0.5)), "bias is 0.50"),
        (lambda s: s._replace(stamp=s.stamp + 1000), "another clock"),
        (lambda s: s._replace(stamp=s.stamp - 1000), "another clock"),
        (lambda s: ImuSample(s.stamp, None, (1, 0, 0, 0)), "inverted"),
    ],
)
def test_disagreeing_imu_is_set_aside_with_its_reason(corrupt_sample, expected_fault):
    monitor = run_monitor(corrupt_sample)
    assert expected_fault in monitor.fault
    assert monitor.integrate_rotation(END_TIME_S - 0.1, END_TIME_S) is None
    assert monitor.get_up_vector(END_TIME_S) is None
    assert not monitor.get_orientation(END_TIME_S)


def test_wrong_mounting_is_reported():
    monitor = run_monitor(ImuSample._make, true_mounting=compute_mounting_rotation(90, 0, 0))
    assert "mounting" in monitor.fault


def test_gyro_is_not_used_until_the_images_confirm_it():
    monitor = run_monitor(ImuSample._make, has_texture=False)
    assert monitor.status == "not yet confirmed by the images"
    assert monitor.integrate_rotation(END_TIME_S - 0.1, END_TIME_S) is None


def test_gaps_and_invalid_samples_give_no_rotation():
    history = ImuHistory()
    for stamp in (0.0, 0.05, 0.1, 1.0):
        history.add_sample(ImuSample(stamp, (0, 0, 1), (0, 0, 0, 1)))
    history.add_sample(ImuSample(0.5, (np.nan, 0, 0), (0, 0, 0, 0)))
    angles = history.integrate_rates(np.array([0.0, 0.4, 0.0]), np.array([0.1, 0.5, 1.0]))
    assert angles[0] == pytest.approx((0, 0, 0.1)) and np.isnan(angles[1:]).all()
    assert history.find_orientations(np.array([0.5])) is None
