from types import SimpleNamespace

import pytest
from scipy.spatial.transform import Rotation

from uav_detect.io.messages.telemetry import parse_imu
from uav_detect.motion.imu_sample import OPTICAL_TO_BODY

ATTITUDE = Rotation.from_euler("ZYX", [60, -10, 20], degrees=True)


@pytest.mark.parametrize(
    ("frame_id", "rate", "orientation"),
    [
        ("imu_link", (1, 2, 3), ATTITUDE),
        ("imu_link_ned", (1, -2, -3), Rotation.from_euler("ZYX", [30, 10, 20], degrees=True)),
        ("imu_optical_frame", (-2, -3, 1), ATTITUDE * Rotation.from_matrix(OPTICAL_TO_BODY)),
    ],
)
def test_frame_id_selects_the_axes(frame_id, rate, orientation):
    message = SimpleNamespace(
        header=SimpleNamespace(frame_id=frame_id, stamp=SimpleNamespace(sec=1, nanosec=0)),
        angular_velocity=SimpleNamespace(**dict(zip("xyz", rate, strict=True))),
        orientation=SimpleNamespace(**dict(zip("xyzw", orientation.as_quat(), strict=True))),
        angular_velocity_covariance=[0],
        orientation_covariance=[0],
    )
    sample = parse_imu(message)
    assert sample.angular_velocity == pytest.approx((1, 2, 3))
    assert (Rotation.from_quat(sample.orientation) * ATTITUDE.inv()).magnitude() < 1e-6
