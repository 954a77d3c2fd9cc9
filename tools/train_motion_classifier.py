"""Rebuilds the shipped motion classifier, `motion.npz`, from the tracks of real flights."""

from pathlib import Path

import click
import numpy as np
from tqdm import tqdm

from testing.real_footage import DEVELOPMENT, TRAINING, list_clips
from tools.reduced_clips import SCALES, read_grey_frames, reduce_frames
from uav_detect import GroundDetector
from uav_detect.ground.classification import motion_classifier as motion
from uav_detect.ground.track_verifier import GroundVerifier
from uav_detect.ml.model_archive import save_model
from uav_detect.sim.compositing.trajectories import (
    integrate_velocities,
    sample_gauss_markov,
    sample_log_uniform,
)
from uav_detect.tracking.verification.model import CLASSES, DRONE_INDEX
from uav_detect.training.networks import nn, torch

_HIDDEN_WIDTH, _WEIGHT_PENALTY, _ITERATION_COUNT = 16, 2e-4, 200
_COPY_COUNT = 4  # of each history, augmented
_LOG_TIME_SCALE_STD = 0.15
# In plain sky, the camera's own motion cannot be measured, and is attributed to the target.
_DRIFT_PROBABILITY, _DRIFT_SPEEDS, _DRIFT_TIMES_S = 0.3, (0.2, 3.7), (0.1, 1.0)  # sizes per s
# A drone under an autopilot flies like a crewed aircraft, and few such flights are in the data.
_STEADY_DRONE_WEIGHT = 0.15
_LABEL_SMOOTHING = 0.04


class HistoryRecorder(GroundVerifier):
    """Keeps the histories of the confirmed tracks that lie in `labels`."""

    def __init__(self):
        super().__init__("")
        self.labels, self.histories = [], []

    def verify_tracks(self, tracks, intervals, planes):
        for track in tracks[(tracks["id"] > 0) & (tracks["miss_count"] == 0)]:
            position, length = np.array([track["x"], track["y"]]), track["history_length"]
            boxes = (label.box for label in self.labels)
            is_labelled = any((2 * abs(position - box.centre) < box[2:]).all() for box in boxes)
            if is_labelled and length >= motion.MIN_HISTORY_LENGTH:
                self.histories.append(track["history"][:length].copy())
        return super().verify_tracks(tracks, intervals, planes)


def collect_histories(frames):
    detector = GroundDetector()
    detector.verifier = recorder = HistoryRecorder()
    for image, stamp, recorder.labels in frames:
        detector.detect(image, stamp)
    return recorder.histories[::3]


def augment_history(history, rng):
    """Return a copy at another speed, and perhaps from a camera that drifts."""
    history = history.copy()
    history[:, motion.TIME] *= rng.lognormal(0, _LOG_TIME_SCALE_STD)
    if rng.random() < _DRIFT_PROBABILITY:
        stamps = history[:, motion.TIME]
        velocities = sample_gauss_markov(rng, stamps, rng.uniform(*_DRIFT_TIMES_S), 2)
        velocities *= history[:, motion.SIZE].mean() * sample_log_uniform(rng, *_DRIFT_SPEEDS)
        history[:, [motion.X, motion.Y]] += integrate_velocities(velocities, stamps)
    return history


def collect_samples(clips, rng):
    """Return features, class indices and weights. The classes weigh alike."""
    features, class_indices, weights = [], [], []
    for clip in tqdm(clips, disable=None):
        frames = list(read_grey_frames(clip))
        reduced_frames = reduce_frames(frames, sample_log_uniform(rng, *SCALES), rng)
        histories = (collect_histories(frames) + collect_histories(reduced_frames)) * _COPY_COUNT
        features += [motion.compute_motion_features(augment_history(h, rng)) for h in histories]
        class_indices += [CLASSES.index(clip.class_name)] * len(histories)
        weights += [len(histories) ** -0.5 for _ in histories]  # a clip's samples are correlated
    weights = weights / (len(CLASSES) * np.bincount(class_indices, weights)[class_indices])
    return np.array(features), np.array(class_indices), weights


def fit_network(features, class_indices, weights):
    """Return the arrays of the model file."""
    targets = np.eye(len(CLASSES))[class_indices]
    targets[motion.IS_CREWED[class_indices], DRONE_INDEX] = _STEADY_DRONE_WEIGHT
    mean, std = features.mean(axis=0), features.std(axis=0)
    inputs, targets, weights = map(torch.from_numpy, ((features - mean) / std, targets, weights))
    hidden = nn.Linear(motion.FEATURE_COUNT, _HIDDEN_WIDTH)
    output = nn.Linear(_HIDDEN_WIDTH, len(CLASSES))
    network = nn.Sequential(hidden, nn.Tanh(), output).double()
    optimizer = torch.optim.LBFGS(
        network.parameters(), max_iter=_ITERATION_COUNT, line_search_fn="strong_wolfe"
    )

    def compute_loss():
        optimizer.zero_grad()
        losses = nn.functional.cross_entropy(
            network(inputs), targets, reduction="none", label_smoothing=_LABEL_SMOOTHING
        )
        penalty = hidden.weight.square().sum() + output.weight.square().sum()
        loss = weights @ losses + _WEIGHT_PENALTY * penalty
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    hidden_weights, hidden_biases, output_weights, output_biases = (
        parameter.detach().numpy() for parameter in network.parameters()
    )
    hidden_weights = hidden_weights / std
    return {
        "hidden_layer": np.vstack([hidden_weights.T, hidden_biases - hidden_weights @ mean]).copy(),
        "output_layer": np.vstack([output_weights.T, output_biases]).copy(),
    }


@click.command()
@click.argument("output_directory", type=click.Path(file_okay=False, path_type=Path))
def main(output_directory):
    """Train the network, and write the model to OUTPUT_DIRECTORY."""
    output_directory.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    clips = [
        clip
        for clip in list_clips()
        if clip.split in (TRAINING, DEVELOPMENT) and clip.class_name and clip.is_fully_labelled
    ]
    arrays = fit_network(*collect_samples(clips, np.random.default_rng(0)))
    path = output_directory / motion.MODEL_FILE_NAME
    save_model(path, motion.MODEL_KIND, motion.FORMAT_VERSION, arrays)


if __name__ == "__main__":
    main()
