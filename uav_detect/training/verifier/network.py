"""The verifier's network in PyTorch: its layers, its loss, and fitting it to samples."""

import numpy as np

from uav_detect.tracking.verification import model as outputs
from uav_detect.tracking.verification.crops import (
    CONTEXT,
    CROP_SIDE,
    PLANE_COUNT,
)
from uav_detect.tracking.verification.features import (
    FEATURE_COUNT,
)
from uav_detect.tracking.verification.model import VerifierModel
from uav_detect.training.muon import optimize_with_muon
from uav_detect.training.networks import (
    build_conv_stack,
    export_network,
    get_device,
    nn,
    torch,
)
from uav_detect.training.verifier.augmentation import augment_batch

# (kernel size, stride, channels). Both branches end at 4x4.
_TARGET_LAYERS = ((4, 2, 16), (3, 2, 32), (3, 1, 32), (3, 2, 48), (3, 1, 48))
_CONTEXT_LAYERS = ((4, 2, 16), (3, 2, 24), (3, 2, 32), (3, 1, 32))
_FEATURE_WIDTH, _EMBEDDING_LENGTH = 64, 128
_INPUT_SCALE = 1 / 40
_BATCH_SIZES = {"cpu": 256, "cuda": 2048}
_EXEMPLAR_COUNT = 3000

_CLASS_WEIGHT, _BOX_WEIGHT, _EXPANSION_WEIGHT = 0.6, 0.8, 0.2
_REAL_TARGET_WEIGHT = 1.5
_CLASS_SMOOTHING = 0.03


class VerifierNetwork(nn.Module):
    """`forward` gives the embedding, and `head` the outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.target_branch = build_conv_stack(CONTEXT, _TARGET_LAYERS)
        self.context_branch = build_conv_stack(PLANE_COUNT - CONTEXT, _CONTEXT_LAYERS)
        self.feature_branch = nn.Sequential(
            nn.BatchNorm1d(FEATURE_COUNT), nn.Linear(FEATURE_COUNT, _FEATURE_WIDTH), nn.ReLU()
        )
        width = 16 * (_TARGET_LAYERS[-1][2] + _CONTEXT_LAYERS[-1][2]) + _FEATURE_WIDTH
        self.trunk = nn.Sequential(
            nn.Linear(width, _EMBEDDING_LENGTH),
            nn.BatchNorm1d(_EMBEDDING_LENGTH),
            nn.ReLU(),
            nn.Linear(_EMBEDDING_LENGTH, _EMBEDDING_LENGTH - 1),
            nn.ReLU(),
        )
        self.head = nn.Linear(_EMBEDDING_LENGTH, outputs.OUTPUT_COUNT, bias=False)

    def forward(self, stacks: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        planes = (stacks.float() * _INPUT_SCALE).split([CONTEXT, PLANE_COUNT - CONTEXT], dim=1)
        if self.training:  # twice as fast on a CPU
            planes = [part.contiguous(memory_format=torch.channels_last) for part in planes]
        branches = (
            self.target_branch(planes[0]),
            self.context_branch(planes[1]),
            self.feature_branch(features),
        )
        hidden = self.trunk(torch.cat([branch.flatten(1) for branch in branches], dim=1))
        return torch.cat([hidden, torch.ones_like(hidden[:, :1])], dim=1)


def fit_network(
    network: VerifierNetwork,
    shards: list[np.ndarray],
    sample_count: int,
    learning_rate: float = 0.02,
) -> None:
    """Train on `sample_count` draws from arrays of `SAMPLE_DTYPE` records."""
    device = get_device()
    network.to(device, memory_format=torch.channels_last)
    columns = {
        name: torch.from_numpy(np.concatenate([shard[name] for shard in shards])).to(device)
        for name in shards[0].dtype.names or ()
    }
    batch_size = _BATCH_SIZES[device.type]

    def compute_batch_loss() -> torch.Tensor:
        rows = torch.randint(len(columns["stack"]), (batch_size,), device=device)
        batch = {name: column[rows] for name, column in columns.items()}
        augment_batch(batch)
        return _compute_loss(network.head(network(batch["stack"], batch["features"])), batch)

    optimize_with_muon(network, compute_batch_loss, sample_count // batch_size, learning_rate)


def export_model(
    network: VerifierNetwork, samples: np.ndarray, rng: np.random.Generator
) -> VerifierModel:
    """Return the model for inference, with the embeddings of some of `samples` as its exemplars."""
    stacks = torch.zeros((2, PLANE_COUNT, CROP_SIDE, CROP_SIDE), dtype=torch.int8)
    graph = export_network(network, stacks, torch.zeros((2, FEATURE_COUNT)))
    chosen = samples[rng.permutation(len(samples))[:_EXEMPLAR_COUNT]]
    exemplars = graph.run_batch(chosen["stack"].copy(), chosen["features"].copy())[0]
    return VerifierModel(
        graph, network.head.weight.detach().numpy().T.copy(), exemplars.astype(np.float16)
    )


def _compute_loss(predictions: torch.Tensor, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    """Return the sum of the four tasks' losses, each over the samples that have its answer."""
    functional = nn.functional
    is_flying, boxes, expansions = batch["is_flying"], batch["box_deltas"], batch["expansion"]
    # The square root undoes half of the mining's bias, and leaves half of its focus.
    weights = batch["keep_probability"] ** -0.5 * is_flying.isfinite()
    flying = functional.binary_cross_entropy_with_logits(
        predictions[:, outputs.FLYING], is_flying.nan_to_num(), weights, reduction="none"
    )
    classes = functional.cross_entropy(
        predictions[:, outputs.CLASS_LOGITS],
        batch["class_index"],
        ignore_index=-1,
        reduction="none",
        label_smoothing=_CLASS_SMOOTHING,
    )
    box_errors = functional.smooth_l1_loss(
        predictions[:, outputs.BOX_DELTAS], boxes.nan_to_num(), reduction="none", beta=0.03
    )
    log_stds = predictions[:, outputs.EXPANSION_LOG_STD].clamp(-3, 2)
    # The negative log-likelihood of a Laplace distribution with that standard deviation.
    errors = (predictions[:, outputs.EXPANSION] - expansions.nan_to_num()).abs()
    expansion = 2**0.5 * errors / log_stds.exp() + log_stds
    losses = (
        (flying + _CLASS_WEIGHT * classes) * torch.where(batch["is_real"], _REAL_TARGET_WEIGHT, 1.0)
        + _BOX_WEIGHT * (box_errors * boxes.isfinite()).sum(dim=1)
        + _EXPANSION_WEIGHT * expansion * expansions.isfinite()
    )
    return losses.mean()
