import numpy as np

from uav_detect.imaging.connected_components import COMPONENT_DTYPE
from uav_detect.tracking import contrast_segmentation
from uav_detect.tracking.measurement import MEASUREMENT_DTYPE


def test_only_windows_inside_the_image_are_sampled(monkeypatch):
    """The kernel runs as Python: compiled, a read outside the image only sometimes crashes."""
    image, windows = np.full((180, 240), 100, np.uint8), []

    def record_window(image, left, top, stride, window):
        window[:] = 100
        height, width = window.shape
        windows.append((left, top, left + (width - 1) * stride, top + (height - 1) * stride))

    monkeypatch.setattr(contrast_segmentation, "sample_window", record_window)
    segment_window = contrast_segmentation._segment_window.py_func
    measurement = np.zeros(1, MEASUREMENT_DTYPE)[0]
    measurement["width"] = measurement["height"] = 10
    for left, top in np.random.default_rng(0).uniform(-400, 600, (500, 2)):
        measurement["left"], measurement["top"] = left, top
        assert not segment_window(image, 7.0, 3.0, 1.0, np.empty(1, COMPONENT_DTYPE), measurement)
    assert len(windows) > 10
    assert ((np.array(windows) >= 0) & (np.array(windows) < (240, 180, 240, 180))).all()
