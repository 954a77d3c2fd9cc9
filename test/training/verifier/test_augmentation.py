import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from uav_detect.tracking.verification.crops import CROP_SIDE, TARGET, TARGET_SAMPLE_COUNT
from uav_detect.training.verifier.augmentation import augment_batch
from uav_detect.training.verifier.samples import SAMPLE_DTYPE


def test_the_box_follows_the_target_through_every_variation():
    samples, (y, x) = np.zeros(200, SAMPLE_DTYPE), np.indices((CROP_SIDE,) * 2) - 15.5
    samples["is_flying"] = 1
    samples["stack"][:, TARGET] = 100 * np.exp(-((x - 4) ** 2 + (y + 3) ** 2) / 8)
    samples["box_deltas"][:, :2] = np.divide((4, -3), TARGET_SAMPLE_COUNT)
    batch = {name: torch.from_numpy(samples[name].copy()) for name in SAMPLE_DTYPE.names}
    torch.manual_seed(0)
    augment_batch(batch)
    weights = batch["stack"][:, TARGET].abs().numpy()
    centroids = np.einsum("nij,kij->nk", weights, [x, y]) / weights.sum(axis=(1, 2))[:, None]
    centres = TARGET_SAMPLE_COUNT * batch["box_deltas"][:, :2].numpy()
    assert centres == pytest.approx(centroids, abs=0.1)
    assert len(np.unique(centres.round(2), axis=0)) > 40
