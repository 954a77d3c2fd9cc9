import cv2
import numpy as np
import pytest
import yaml

from uav_detect import UavDetectError
from uav_detect.geometry.camera_model import CameraModel
from uav_detect.io.camera_calibration import read_calibration

MATRIX, DISTORTION = [900, 0, 330, 0, 880, 170, 0, 0, 1], [-0.2, 0.06, 0.001, -0.0005]
EXPECTED = CameraModel(640, 360, MATRIX, DISTORTION)
ROS_VALUES = {
    "image_width": 640,
    "image_height": 360,
    "camera_name": "front",
    "camera_matrix": {"rows": 3, "cols": 3, "data": MATRIX},
    "distortion_model": "plumb_bob",
    "distortion_coefficients": {"rows": 1, "cols": 4, "data": DISTORTION},
    "projection_matrix": {"data": [800, 0, 320, 0, 0, 800, 180, 0, 0, 0, 1, 0]},
}
KALIBR_CAMERA = {
    "camera_model": "pinhole",
    "intrinsics": [900, 880, 330, 170],
    "distortion_model": "radtan",
    "distortion_coeffs": DISTORTION,
    "resolution": [640, 360],
    "rostopic": "/front/image_raw",
}


@pytest.fixture
def read_values(tmp_path):
    def read_values(values, suffix="", **options):
        (path := tmp_path / "camera.yaml").write_text(yaml.dump(values))
        return read_calibration(f"{path}{suffix}", **options)[0]

    return read_values


def rename_key(old_key, new_key):
    return {new_key if key == old_key else key: value for key, value in ROS_VALUES.items()}


def test_ros_files(read_values):
    assert read_values(ROS_VALUES) == EXPECTED
    assert read_values(rename_key("distortion_coefficients", "dist_coeffs")) == EXPECTED
    rectified = CameraModel(640, 360, (800, 0, 320, 0, 800, 180, 0, 0, 1))
    assert read_values(ROS_VALUES, is_rectified=True) == rectified


def test_roi_and_binning_are_applied(read_values):
    roi = {"x_offset": 100, "y_offset": 50, "width": 400, "height": 300, "do_rectify": True}
    cropped = read_values(ROS_VALUES | {"roi": roi, "binning_x": 2, "binning_y": 3})
    assert (cropped.width, cropped.height) == (200, 100)
    assert cropped.unproject_pixels([(10, 20)]) == pytest.approx(
        EXPECTED.unproject_pixels([(120, 110)])
    )


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
@pytest.mark.parametrize("is_fisheye", [0, 1])
def test_files_that_opencv_writes(tmp_path, suffix, is_fisheye):
    storage = cv2.FileStorage(path := str(tmp_path / f"camera.{suffix}"), cv2.FILE_STORAGE_WRITE)
    values = {"calibration_time": "Mon 1 Jan", "image_width": 640, "image_height": 360}
    values |= {"fisheye_model": is_fisheye, "camera_matrix": np.reshape(MATRIX, (3, 3)) * 1.0}
    for key, value in (values | {"distortion_coefficients": np.array([DISTORTION]).T}).items():
        storage.write(key, value)
    storage.release()
    model = "equidistant" if is_fisheye else "plumb_bob"
    assert read_calibration(path)[0] == CameraModel(640, 360, MATRIX, DISTORTION, model)


def test_kalibr_files(read_values):
    assert read_values({"cam0": KALIBR_CAMERA}) == EXPECTED
    second = KALIBR_CAMERA | {"distortion_model": "equidistant", "T_cn_cnm1": [[1, 0], [0, 1]]}
    assert read_values({"cam0": KALIBR_CAMERA, "cam1": second}, "#cam1").model == "equidistant"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"stations": {}}, "no 'image_width'"),
        (rename_key("distortion_coefficients", "lens_terms"), "unknown key 'lens_terms'"),
        (rename_key("distortion_model", "distorsion_model"), "did you mean 'distortion_model'"),
        (ROS_VALUES | {"roi": {"x": 5}}, "'roi' takes the keys"),
        (ROS_VALUES | {"D": [0] * 5}, "repeats an earlier key"),
        (ROS_VALUES | {"camera_matrix": [0] * 9}, "not calibrated"),
        ({"cam0": KALIBR_CAMERA, "cam1": KALIBR_CAMERA}, "#cam0 or #cam1"),
        ({"cam0": KALIBR_CAMERA | {"camera_model": "omni"}}, "only Kalibr's"),
        ({"cam0": KALIBR_CAMERA | {"distortion_model": "fov"}}, "unknown distortion model"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(read_values, values, message):
    with pytest.raises(UavDetectError, match=f"camera.yaml: .*{message}"):
        read_values(values)
