import pytest

torch = pytest.importorskip("torch")
muon = pytest.importorskip("uav_detect.training.muon")


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_orthogonalizing_keeps_the_singular_vectors_and_equalizes_the_values(shape):
    matrix = 1e3 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    projected = left.T @ muon.orthogonalize_matrix(matrix) @ right.T
    assert (projected - torch.eye(8)).abs().max() < 0.35
