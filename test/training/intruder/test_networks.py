import numpy as np
import pytest

from testing.stills import FORMAT1_PATH
from uav_detect.intruder.single_frame.model import load_single_frame_model

torch = pytest.importorskip("torch")
networks = pytest.importorskip("uav_detect.training.intruder.networks")


@pytest.mark.parametrize("path", ["", str(FORMAT1_PATH)], ids=["shipped", "format1"])
def test_a_stored_network_loads_into_pytorch_unchanged(path):
    stored = load_single_frame_model(path).network
    crops = np.random.default_rng(0).integers(0, 256, (2, 4, 32, 32, 3), np.uint8)
    outputs = networks.create_network(stored).eval()(*torch.from_numpy(crops)).detach().numpy()
    np.testing.assert_allclose(outputs, stored.predict_crops(*crops), atol=1e-3)


@pytest.mark.parametrize("initial_weight", [0, 1])
def test_averaging_runs_from_the_tuned_network_to_the_initial_one(initial_weight):
    endpoints = [load_single_frame_model(path).network for path in ("", str(FORMAT1_PATH))]
    crops = np.random.default_rng(0).integers(0, 256, (2, 4, 32, 32, 3), np.uint8)
    outputs = networks.average_networks(*endpoints, initial_weight).predict_crops(*crops)
    np.testing.assert_allclose(outputs, endpoints[initial_weight].predict_crops(*crops), atol=1e-3)


def test_box_deltas_follow_the_flips_of_their_crops():
    crops = torch.zeros(200, 9, 9, 3)
    crops[:, 2, 7] = 200
    deltas = torch.tensor([[3.0, -2, 3, 2]]).repeat(200, 1)  # the bright pixel, from the centre
    detail, context, deltas = networks._augment_batch(crops.clone(), crops.clone(), deltas)
    rows, columns = np.divmod(detail.sum(3).flatten(1).argmax(1).numpy(), 9)
    np.testing.assert_array_equal(deltas[:, :2], np.column_stack([columns, rows]) - 4)
    np.testing.assert_array_equal(deltas[:, 2:], deltas[:, :2].abs())
    assert len(deltas.unique(dim=0)) >= 6
    assert torch.equal(detail, context)
