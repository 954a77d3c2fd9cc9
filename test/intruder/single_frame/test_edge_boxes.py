import cv2
import numpy as np
import pytest

from uav_detect.imaging.pyramid import ImagePyramid
from uav_detect.intruder.single_frame import edge_boxes
from uav_detect.intruder.single_frame.edge_detection import detect_edges
from uav_detect.intruder.single_frame.edge_groups import GROUP_DTYPE, _compute_affinity, group_edges


def draw_shapes(seed):
    """Closed outlines, some overlapping, and lines that run through the image."""
    rng = np.random.default_rng(seed)
    image = np.full((120, 160), 120, np.uint8)
    for _ in range(8):
        centre, axes = rng.integers(15, (145, 105)).tolist(), rng.integers(4, 22, 2).tolist()
        intensity = int(rng.choice((20, 60, 190, 240)))
        cv2.ellipse(image, centre, axes, rng.uniform(0, 180), 0, 360, intensity, -1, cv2.LINE_AA)
    for _ in range(2):
        ends = rng.integers(0, 120, 2).tolist()
        cv2.line(image, (0, ends[0]), (159, ends[1]), 0, 2, cv2.LINE_AA)
    return image


def detect_gradient_edges(image):
    return detect_edges(ImagePyramid(image), 0, None)


def create_scorer(image):
    edges = detect_gradient_edges(image)
    return edge_boxes.create_scorer(edges, group_edges(edges))


@pytest.mark.skipif(not hasattr(cv2, "ximgproc"), reason="needs opencv-contrib")
@pytest.mark.parametrize("seed", range(3))
def test_the_box_score_equals_opencvs(seed):
    edges = detect_gradient_edges(draw_shapes(seed))
    # OpenCV scans by columns, and measures orientation from the other axis of its own map.
    maps = np.zeros((2, *edges.shape[::-1]), np.float32)
    maps[:, edges.x, edges.y] = edges.magnitude, (np.pi / 2 - edges.orientation) % np.pi
    reference = cv2.ximgproc.createEdgeBoxes(
        maxBoxes=500, minBoxArea=100, minScore=0.005, edgeMinMag=0.01, clusterMinMag=0.5
    )
    reference_boxes, expected = reference.getBoundingBoxes(*maps)
    top, left, height, width = np.array(reference_boxes, np.int64).T - np.array(
        [[1], [1], [0], [0]]
    )
    windows = np.column_stack([left, top, left + width, top + height])
    scores = edge_boxes.score_windows(
        edge_boxes.create_scorer(edges, group_edges(edges, 0.5)), windows
    )
    assert len(scores) > 100
    np.testing.assert_allclose(scores, expected.ravel(), rtol=1e-3, atol=1e-5)


def test_groups_in_one_line_have_an_affinity_of_no_more_than_one():
    first, second = np.zeros(2, GROUP_DTYPE)
    for angle in np.linspace(0, np.pi, 500):
        first["cos"] = second["cos"] = np.cos(angle)
        first["sin"] = second["sin"] = np.sin(angle)
        second["mean_x"], second["mean_y"] = 9 * np.cos(angle), 9 * np.sin(angle)
        assert 0.9999 < _compute_affinity(first, second) <= 1


def test_edges_are_one_pixel_thin_and_oriented():
    image = np.zeros((40, 60), np.uint8)
    image[:, 30:] = 200
    edges = detect_gradient_edges(cv2.GaussianBlur(image, (0, 0), 0.8))
    assert edges.y.tolist() == list(range(1, 39))
    assert set(edges.x) <= {29, 30}
    assert not edges.orientation.any()


def test_a_circle_falls_into_quarters_that_are_linked():
    image = cv2.circle(np.zeros((100, 100), np.uint8), (50, 50), 30, 200, -1, cv2.LINE_AA)
    groups = group_edges(detect_gradient_edges(cv2.GaussianBlur(image, (0, 0), 1)))
    assert 4 <= len(groups.table) - 1 <= 16
    for group, link_count in enumerate(groups.table["link_count"][1:], 1):
        assert link_count >= 1
        assert 0.2 < groups.affinities[group, :link_count].max() <= 1.0001


def test_a_line_through_a_window_adds_nothing_to_it():
    image = np.full((80, 120), 200, np.uint8)
    image[20:22] = 0
    assert edge_boxes.score_window(create_scorer(image), 30, 10, 80, 70) == pytest.approx(
        0, abs=1e-6
    )


@pytest.mark.parametrize("seeds", ["clusters", "everywhere"])
def test_the_best_window_encloses_a_closed_outline(seeds):
    image = cv2.ellipse(np.full((90, 130), 200, np.uint8), (60, 40), (20, 10), 0, 0, 360, 30, -1)
    scorer = create_scorer(image)
    if seeds == "clusters":
        windows = edge_boxes.generate_cluster_windows(
            scorer.table, np.arange(1, len(scorer.table)), 8, 64
        )
    else:
        windows = edge_boxes.generate_sliding_windows(scorer, 0.65, 8, 64)
    before = edge_boxes.score_windows(scorer, windows)
    scores = before.copy()
    edge_boxes.refine_windows(scorer, windows, scores, 0.65)
    assert (scores >= before).all()
    np.testing.assert_allclose(scores, edge_boxes.score_windows(scorer, windows), rtol=1e-5)
    np.testing.assert_allclose(windows[scores.argmax()], (39, 29, 81, 51), atol=2)
