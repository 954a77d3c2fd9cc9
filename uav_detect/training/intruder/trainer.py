"""Training from end to end: the edge forest, the network, sc-SPM and the score's calibration."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from uav_detect.errors import UavDetectError
from uav_detect.intruder.single_frame.box_refinement import RefinementNetwork
from uav_detect.intruder.single_frame.model import SingleFrameModel
from uav_detect.intruder.single_frame.structured_forest import StructuredForest
from uav_detect.training.intruder.annotated_images import MIN_AIRCRAFT_LENGTH, EncodedImage
from uav_detect.training.intruder.augmentation import Augmenter
from uav_detect.training.intruder.calibration import calibrate_model
from uav_detect.training.intruder.crop_sampling import join_samples, sample_crops
from uav_detect.training.intruder.networks import NetworkTrainer, average_networks
from uav_detect.training.intruder.structured_forest import TREE_COUNTS, train_forest
from uav_detect.training.intruder.svm import train_classifier

# Counts at an effort of 1. Those of the forest, the SVM and the calibration grow with its root.
_FOREST_IMAGE_COUNT = 600  # per round
_SVM_IMAGE_COUNT = 1200
_CALIBRATION_IMAGE_COUNT = 500
# For each round of the network: new images to mine, and then crops to train on.
_ROUNDS = ((1500, 250_000), (2500, 550_000), (3000, 1_200_000))


def train_model(
    data_sets: Sequence[Sequence[EncodedImage]],
    seed: int = 0,
    effort: float = 1.0,
    forest: StructuredForest | None = None,
    initial_network: RefinementNetwork | None = None,
    initial_weight: float = 0.0,
    round_count: int = len(_ROUNDS),
) -> SingleFrameModel:
    """Return a model trained on the images. Time and memory grow with `effort`.

    A given `forest` is kept, and a given `initial_network` is fine-tuned, and then averaged
    into the result with `initial_weight`, from 0 to 1.
    """
    if not any(image.aircraft for images in data_sets for image in images):
        raise UavDetectError(
            f"the data has no aircraft of at least {MIN_AIRCRAFT_LENGTH} px to learn from"
        )
    rng = np.random.default_rng(seed)
    augmenter, scale = Augmenter(data_sets, rng), math.sqrt(effort)
    with threadpool_limits(1, "blas"):  # sums depend on the number of threads
        if forest is None:
            tree_counts = [math.ceil(count * min(scale, 1)) for count in TREE_COUNTS]
            forest = train_forest(
                augmenter, math.ceil(scale * _FOREST_IMAGE_COUNT), tree_counts, rng
            )
        classifier = train_classifier(augmenter, forest, math.ceil(scale * _SVM_IMAGE_COUNT), rng)
        network = train_network(augmenter, forest, seed, effort, initial_network, round_count)
        if initial_network and initial_weight:
            network = average_networks(network, initial_network, initial_weight)
        model = SingleFrameModel(forest, classifier, network, np.zeros((3, 4)))
        return calibrate_model(model, augmenter, math.ceil(scale * _CALIBRATION_IMAGE_COUNT))


def train_network(
    augmenter: Augmenter,
    forest: StructuredForest,
    seed: int,
    effort: float,
    network: RefinementNetwork | None,
    round_count: int,
) -> RefinementNetwork:
    """Alternate hard negative mining and training, from `network` or from random weights."""
    trainer = NetworkTrainer(seed, network)
    for image_count, crop_count in _ROUNDS[:round_count]:
        sample = partial(sample_crops, forest, network)
        samples = augmenter.map_images(sample, math.ceil(effort * image_count), "hard negatives")
        trainer.add_samples(join_samples(samples))
        network = trainer.train_network(math.ceil(effort * crop_count))
    assert network
    return network
