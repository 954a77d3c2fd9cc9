import math
from types import SimpleNamespace

import numpy as np
import pytest

from uav_detect.errors import UavDetectError
from uav_detect.geometry.camera_model import CameraModel

MATRIX = (900, 0, 970, 0, 880, 530, 0, 0, 1)
MODELS = [
    CameraModel(1920, 1080, MATRIX),
    CameraModel(1920, 1080, MATRIX, (-0.2, 0.06, 1e-3, -5e-4, -0.004)),
    CameraModel(1920, 1080, MATRIX, (0.1, 0.02, 0, 0)),
    CameraModel(1920, 1080, MATRIX, (0.5, 0.1, 0, 0, 0.01, 0.8, 0.2, 0.02), "rational_polynomial"),
    CameraModel(1920, 1080, MATRIX, (-0.02, 0.01, -0.003, 0.0005), "equidistant"),
]


def create_camera_info(**changes):
    roi = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
    fields = {
        "width": 1920,
        "height": 1080,
        "k": MATRIX,
        "d": [],
        "p": [0] * 12,
        "distortion_model": "",
    }
    return SimpleNamespace(**{**fields, "roi": roi, "binning_x": 0, "binning_y": 0, **changes})


@pytest.mark.parametrize("camera_model", MODELS)
def test_pixels_and_rays_are_inverse_over_the_whole_image(camera_model):
    pixels = np.random.default_rng(0).uniform((0, 0), (1920, 1080), (500, 2))
    rays = camera_model.unproject_pixels(pixels)
    assert np.allclose(np.linalg.norm(rays, axis=1), 1)
    assert np.abs(camera_model.project_rays(7 * rays) - pixels).max() < 0.01
    assert camera_model.is_in_view(rays).all()
    assert not camera_model.is_in_view(-rays).any()
    assert camera_model.unproject_pixels([]).shape == (0, 3)
    assert camera_model.project_rays([]).shape == (0, 2)


def test_field_of_view_sets_the_angles():
    camera_model = CameraModel.from_field_of_view(640, 640, math.radians(60))
    angles = np.degrees(camera_model.compute_angles([(640, 320), (320, 0)]))
    assert np.allclose(angles, [(30, 0), (0, 30)])


def test_equidistant_radius_is_the_angle():
    camera_model = CameraModel(1920, 1080, MATRIX, (0, 0, 0, 0, 0), "equidistant")
    assert camera_model.compute_angles([(970 + 900, 530)])[0, 0] == pytest.approx(1)


def test_a_non_monotonic_distortion_is_clamped():
    camera_model = CameraModel(1920, 1080, MATRIX, (-0.3, 0, 0, 0))
    assert not camera_model.is_in_view([(1.7, 0, 1)])[0]
    azimuths = camera_model.compute_angles([(x, 530) for x in range(970, 1920, 10)])[:, 0]
    assert (np.diff(azimuths) >= -1e-9).all()


@pytest.mark.parametrize("camera_model", MODELS)
def test_scaling_keeps_the_view(camera_model):
    assert np.allclose(
        camera_model.scale_to_size(960, 540).unproject_pixels([(100, 100)]),
        camera_model.unproject_pixels([(200, 200)]),
    )


def test_camera_info():
    assert CameraModel.from_camera_info(create_camera_info()) == MODELS[0]
    assert (
        CameraModel.from_camera_info(create_camera_info(k=np.zeros(9), width=0, height=0)) is None
    )
    roi = SimpleNamespace(x_offset=100, y_offset=50, width=800, height=600)
    cropped = CameraModel.from_camera_info(create_camera_info(roi=roi, binning_x=2, binning_y=2))
    assert (cropped.width, cropped.height) == (400, 300)
    assert np.allclose(
        cropped.unproject_pixels([(10, 20)]), MODELS[0].unproject_pixels([(120, 90)])
    )


def test_a_rectified_image_uses_the_projection_matrix():
    info = create_camera_info(
        d=[-0.3, 0.1, 0, 0, 0], p=[700, 0, 950, -60, 0, 700, 540, 0, 0, 0, 1, 0]
    )
    expected = CameraModel(1920, 1080, (700, 0, 950, 0, 700, 540, 0, 0, 1))
    assert CameraModel.from_camera_info(info, is_rectified=True) == expected
    assert CameraModel.from_camera_info(info).distortion[0] == -0.3


def test_scaling_allows_rounding_but_no_other_aspect_ratio():
    for size in [(854, 480), (1366, 768), (427, 240)]:
        assert MODELS[0].scale_to_size(*size).width == size[0]
    for width, height in [(640, 480), (1920, 1088), (1080, 1920)]:
        with pytest.raises(UavDetectError, match=f"1920x1080 .* {width}x{height}"):
            MODELS[0].scale_to_size(width, height)


@pytest.mark.parametrize(
    ("create_model", "cause"),
    [
        (lambda: CameraModel.from_field_of_view(640, 480, 60), "under 180 degrees"),
        (lambda: CameraModel(0, 480, MATRIX), "0x480"),
        (lambda: CameraModel(640, 480, np.reshape(MATRIX, (3, 3)).T), "fx, 0, cx"),
        (lambda: CameraModel(640, 480, MATRIX, (0.1, 0.2, 0.3)), "not 3"),
        (lambda: CameraModel(640, 480, MATRIX, ("a", 0, 0, 0)), "list of numbers"),
        (lambda: CameraModel(640, 480, MATRIX, (math.nan, 0, 0, 0)), "finite"),
        (lambda: CameraModel(640, 480, MATRIX, (), "plum_bob"), "did you mean 'plumb_bob'"),
    ],
)
def test_bad_values_are_named(create_model, cause):
    with pytest.raises(UavDetectError, match=cause):
        create_model()
