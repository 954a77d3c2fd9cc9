import pytest

from testing.avoidance.head_on_flight import HEIGHT_M, render_head_on_frames, write_flight_bag
from uav_detect.errors import UavDetectError
from uav_detect.io.sources.factory import open_source
from uav_detect.io.sources.parameters import CameraParameters


def read_frames(tmp_path, imu_topics, imu_topic=""):
    bag = write_flight_bag(tmp_path / "flight", render_head_on_frames()[:3], imu_topics)
    return list(open_source(str(bag), CameraParameters(imu_topic=imu_topic)).read_frames())


@pytest.mark.parametrize(
    ("imu_topics", "imu_topic"),
    [(["/a"], ""), (["/a", "/b"], "b"), (["/mavros/imu/data", "/mavros/imu/data_raw"], "")],
)
def test_each_frame_carries_what_was_recorded_before_it(tmp_path, imu_topics, imu_topic):
    for frame in read_frames(tmp_path, imu_topics, imu_topic):
        ages = [frame.stamp - sample.stamp for sample in frame.imu_samples]
        assert ages == pytest.approx([0.08, 0.06, 0.04, 0.02, 0], abs=1e-6)
        assert frame.odometry == pytest.approx((frame.stamp, HEIGHT_M, 15, 0, 0))


def test_ambiguous_imu_is_reported_and_not_read(tmp_path, caplog):
    assert not read_frames(tmp_path, ["/a", "/b"])[0].imu_samples
    assert "choose from /a, /b with --imu-topic" in caplog.text


def test_missing_imu_topic_is_refused(tmp_path):
    with pytest.raises(UavDetectError, match="has no IMU topic /b; it has /a"):
        read_frames(tmp_path, ["/a"], "/b")
