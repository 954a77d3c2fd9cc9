import numpy as np
import pytest

from uav_detect.motion.flow_field import (
    compose_flows,
    create_node_positions,
    fit_residual_flow,
    invert_flow,
    sample_flow,
)

SIZE = (640, 480)
NODES = create_node_positions(SIZE)


def create_affine_flow(rng):
    return (NODES - (320, 240)) @ rng.normal(0, 0.02, (2, 2)) + rng.normal(0, 5, 2)


@pytest.mark.parametrize("seed", range(5))
def test_inversion_and_composition_agree_with_stepping(seed):
    rng = np.random.default_rng(seed)
    first, second, point = (
        create_affine_flow(rng),
        create_affine_flow(rng),
        rng.uniform(150, 330, 2),
    )
    previous = point + sample_flow(second, SIZE, *point)
    assert previous + invert_flow(second, SIZE, *previous) == pytest.approx(point, abs=0.01)
    flows = first[None].copy()
    compose_flows(flows, second, SIZE)
    expected = previous + sample_flow(first, SIZE, *previous)
    assert point + sample_flow(flows[0], SIZE, *point) == pytest.approx(expected)


def test_the_fit_follows_lens_distortion_but_not_a_moving_target():
    rng = np.random.default_rng(0)

    def distort_points(points):
        offsets = (points - (320, 240)) / 320
        return 2 * offsets * (offsets**2).sum(axis=-1, keepdims=True)

    points = rng.random((200, 2)) * SIZE
    residuals = distort_points(points)
    residuals[:6] += (9, -7)
    errors = np.linalg.norm(
        fit_residual_flow(NODES, points, residuals) - distort_points(NODES), axis=2
    )
    assert errors[1:-1, 1:-1].max() < 0.4
