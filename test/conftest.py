import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from uav_detect.runtime.ros_environment import build_dds_isolation_variables

ROOT = Path(__file__).resolve().parents[1]

os.environ.update(build_dds_isolation_variables())
# The processes that tests start run this checkout too.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))

collect_ignore = [] if find_spec("rclpy") else ["nodes"]


def pytest_report_header():
    return "no ROS 2 here: test/nodes is left out" if collect_ignore else None


@pytest.fixture(scope="session")
def shared_data():
    """The directory of real clips and flights, which is not part of the repository."""
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the data sets in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def format1_directory():
    """Model files as the first release wrote them."""
    return Path(__file__).parent / "data" / "format1"


@pytest.fixture
def ffmpeg():
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")


@pytest.fixture
def rtsp_camera(tmp_path):
    """A real RTSP server on loopback, which the test starts."""
    from testing import footage, rtsp

    if rtsp.SKIP_REASON:
        pytest.skip(rtsp.SKIP_REASON)
    clip = footage.write_h264(tmp_path / "sky.mp4", footage.render_sky_images(), fps=15)
    with rtsp.RtspCamera(clip, tmp_path) as camera:
        yield camera
