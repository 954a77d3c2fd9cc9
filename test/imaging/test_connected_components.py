import cv2
import numpy as np
import pytest

from uav_detect.imaging.connected_components import (
    COMPONENT_DTYPE,
    extract_components,
    rank_by_peak,
)


@pytest.mark.parametrize("seed", range(5))
def test_components_match_opencv(seed):
    values = np.random.default_rng(seed).random((20, 30), np.float32)
    expected = cv2.connectedComponentsWithStats((values > 0.75).astype(np.uint8))[2][1:]
    components = extract_components(values, 0.75, 1)[["left", "top", "right", "bottom", "area"]]
    assert sorted(components.tolist()) == sorted(
        (left, top, left + width, top + height, area) for left, top, width, height, area in expected
    )


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (9, 7), (20, 30)])
def test_pixels_within_the_link_distance_form_one_component(shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    is_set = values > 0.8
    # Dilated by 2x2, pixels up to two apart touch.
    dilated = cv2.dilate(np.pad(is_set, 1).astype(np.uint8), np.ones((2, 2)))
    labels = cv2.connectedComponents(dilated)[1][1:-1, 1:-1]
    areas = extract_components(values, 0.8, 2)["area"]
    assert sorted(areas) == sorted(np.unique(labels[is_set], return_counts=True)[1])
    assert not values[is_set].any()


@pytest.mark.parametrize("count", [0, 3, 40])
@pytest.mark.parametrize("max_count", [0, 1, 8])
def test_ranking_is_a_stable_descending_sort(count, max_count):
    components = np.zeros(count, COMPONENT_DTYPE)
    components["peak"] = peaks = np.random.default_rng(count).integers(1, 9, count)
    expected = np.argsort(-peaks, kind="stable")[:max_count]
    assert rank_by_peak(components, max_count).tolist() == expected.tolist()
