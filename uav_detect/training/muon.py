"""A training loop with Muon: momentum whose updates are orthogonalised (Jordan et al., 2024).

`torch.optim.Muon` takes no convolution kernels, and iterates in bfloat16, which is slow on a CPU.
"""

from collections.abc import Callable

from tqdm import trange

from uav_detect.training.networks import nn, torch

_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.05
_ADAM_RATE_FACTOR = 0.1  # of the learning rate, for the vectors and the output layer
_WARMUP_FRACTION = 0.03
_NEWTON_SCHULZ_COEFFICIENTS, _NEWTON_SCHULZ_STEP_COUNT = (3.4445, -4.775, 2.0315), 4
_EPSILON = 1e-12  # keeps the momentum of dead units out of the slow, subnormal range


def optimize_with_muon(
    network: nn.Module,
    compute_batch_loss: Callable[[], torch.Tensor],
    step_count: int,
    learning_rate: float,
) -> None:
    """Train with linear warm-up and decay, and leave `network` in evaluation mode."""
    *matrices, output_matrix = (p for p in network.parameters() if p.ndim > 1)
    adam = torch.optim.Adam([output_matrix, *(p for p in network.parameters() if p.ndim <= 1)])
    momenta = [torch.zeros_like(matrix) for matrix in matrices]
    network.train()
    for step in trange(step_count, desc="training", unit="step", leave=False, disable=None):
        warmup = (step + 1) / (_WARMUP_FRACTION * step_count + 1)
        rate = learning_rate * min(warmup, 1 - step / step_count)
        network.zero_grad()
        compute_batch_loss().backward()
        adam.param_groups[0]["lr"] = _ADAM_RATE_FACTOR * rate
        adam.step()
        with torch.no_grad():
            for matrix, momentum in zip(matrices, momenta, strict=True):
                momentum.mul_(_MOMENTUM).add_(matrix.grad).add_(_EPSILON)
                update = orthogonalize_matrix((matrix.grad + _MOMENTUM * momentum).flatten(1))
                matrix.mul_(1 - rate * _WEIGHT_DECAY).sub_(update.view(matrix.shape), alpha=rate)
    network.eval()


def orthogonalize_matrix(matrix: torch.Tensor) -> torch.Tensor:
    """Return `matrix` with its singular values brought near 1. Fastest on a wide matrix."""
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / matrix.norm()
    for _ in range(_NEWTON_SCHULZ_STEP_COUNT):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix
