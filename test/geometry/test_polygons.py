import numpy as np

from uav_detect.geometry.polygons import is_inside_polygon, is_ray_crossing_polygon


def test_a_ray_crosses_a_polygon_exactly_if_one_of_its_points_is_inside():
    rng, distances = np.random.default_rng(0), np.arange(0, 30, 0.05)[:, None]
    vertices = [(2, 1), (9, 0), (4, 4), (8, 9), (1, 7)]
    for origin, angle in zip(rng.uniform(-5, 12, (40, 2)), rng.uniform(0, 7, 40), strict=True):
        direction = np.array([np.cos(angle), np.sin(angle)])
        expected = any(is_inside_polygon(p, vertices) for p in origin + distances * direction)
        assert is_ray_crossing_polygon(origin, direction, vertices) == expected
