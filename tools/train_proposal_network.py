"""Rebuilds the shipped proposal network, `proposals.npz`. `verifiers.md` lists the data."""

import math
from itertools import chain, islice
from pathlib import Path

import click
import numpy as np
from tqdm import tqdm

from testing.real_footage import DEVELOPMENT, TRAINING, list_clips
from tools import proposal_samples
from tools.proposal_samples import NEGATIVE, NEIGHBOUR, POSITIVE, Photograph, TileSources
from tools.training_stills import PHOTOGRAPH_DIRECTORIES, read_stills
from uav_detect.ground.proposal_network import (
    FORMAT_VERSION,
    MODEL_FILE_NAME,
    MODEL_KIND,
    TARGET_SIZES_PX,
)
from uav_detect.io.sources.video import VideoSource
from uav_detect.ml.model_archive import save_model
from uav_detect.sim.compositing.cutouts import extract_cutout
from uav_detect.training.muon import optimize_with_muon
from uav_detect.training.networks import build_conv_stack, export_network, get_device, nn, torch
from uav_detect.training.verifier.user_clips import BACKGROUND_CLASS

_FRAME_STRIDE, _FRAME_COUNT = 20, 25  # of each clip
_CLIPS_PER_GROUP, _PHOTOGRAPHS_PER_UNIT_WEIGHT = 6, 30
_MAX_DRONE_FRACTION = 0.6  # of a photograph's side; a larger one shows no surroundings
_MESH_SPRITE_COUNT, _DISTRACTOR_COUNT = 30_000, 6000
_SAMPLE_COUNT, _BATCH_SIZE, _LEARNING_RATE = 30_000_000, 512, 0.01
# (kernel size, stride, channels), which end at the output's stride.
_LAYERS = ((6, 4, 24), (3, 2, 32), (3, 1, 32), (3, 1, 32), (3, 2, 64), (3, 1, 64), (3, 1, 64))
_INITIAL_LOGIT, _BOX_LOSS_WEIGHT = -4.0, 0.125


class ProposalNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(build_conv_stack(1, _LAYERS), nn.Conv2d(_LAYERS[-1][2], 5, 1))
        self.layers[-1].bias.data[0] = _INITIAL_LOGIT

    def forward(self, images):
        return self.layers(images[:, None])


def read_clip_frames(clip):
    labels, frames = clip.read_labels(), VideoSource(clip.path).read_frames()
    for frame in islice(frames, 0, _FRAME_STRIDE * _FRAME_COUNT, _FRAME_STRIDE):
        yield frame.image, labels.get(frame.number, [])


def collect_photographs(labelled_images):
    """Return the photographs with drones, those without, and the drones' cut-outs."""
    with_drones, empty, cutouts = [], [], []
    for image, labels in labelled_images:
        boxes = [label.box for label in labels if label.label in ("drone", "")]
        sizes = [max(box[2:]) for box in boxes]
        if not labels:
            empty.append(Photograph.create_reduced(image, []))
        elif sizes and TARGET_SIZES_PX[0] < min(sizes) < _MAX_DRONE_FRACTION * max(image.shape):
            with_drones.append(Photograph.create_reduced(image, boxes))
        sprites = (extract_cutout(image, box) for box in boxes)
        cutouts += [proposal_samples.convert_sprite(s) for s in sprites if s is not None]
    return with_drones, empty, cutouts


def collect_photograph_groups(clips):
    """Return each result of `collect_photographs` in groups: of one directory, or a few clips."""
    clips = [clip for clip in clips if clip.is_fully_labelled and not clip.is_loose]
    groups = [collect_photographs(read_stills([directory])) for directory in PHOTOGRAPH_DIRECTORIES]
    for start in tqdm(range(0, len(clips), _CLIPS_PER_GROUP)):
        frames = map(read_clip_frames, clips[start : start + _CLIPS_PER_GROUP])
        groups.append(collect_photographs(chain.from_iterable(frames)))
    return zip(*groups, strict=True)


def collect_sources(clips, rng):
    with_drones, empty, cutouts = collect_photograph_groups(clips)
    return TileSources(
        repeat_groups_by_weight(with_drones),
        repeat_groups_by_weight(empty),
        [cutout for group in cutouts for cutout in group],
        proposal_samples.render_sprites("drone", _MESH_SPRITE_COUNT, rng),
        proposal_samples.render_sprites(BACKGROUND_CLASS, _DISTRACTOR_COUNT, rng),
    )


def repeat_groups_by_weight(groups):
    """Repeat each group by the square root of its size, so that no camera dominates."""
    counts = (round(math.sqrt(len(group) / _PHOTOGRAPHS_PER_UNIT_WEIGHT)) for group in groups)
    return [group for group, count in zip(groups, counts, strict=True) for _ in range(count)]


class TileDataset(torch.utils.data.IterableDataset):
    def __init__(self, sources):
        self._sources = sources

    def __iter__(self):
        rng = np.random.default_rng(torch.initial_seed())  # which differs between workers
        while True:
            yield proposal_samples.generate_tile(self._sources, rng)


def compute_loss(outputs, targets):
    labels = targets[:, 0]
    logit_losses = nn.functional.binary_cross_entropy_with_logits(
        outputs[:, 0], (labels == POSITIVE).float(), reduction="none"
    )
    box_losses = abs(outputs[:, 1:] - targets[:, 1:]).sum(dim=1) * (labels != NEGATIVE)
    losses = logit_losses * (labels != NEIGHBOUR) + _BOX_LOSS_WEIGHT * box_losses
    return losses.sum() / len(outputs)


def fit_network(network, sources, sample_count):
    device = get_device()
    network.to(device, memory_format=torch.channels_last)
    worker_count = torch.get_num_threads() - 1
    loader = torch.utils.data.DataLoader(
        TileDataset(sources), _BATCH_SIZE, num_workers=worker_count
    )
    batches = iter(loader)

    def compute_batch_loss():
        tiles, targets = (tensor.to(device) for tensor in next(batches))
        return compute_loss(network(tiles), targets)

    optimize_with_muon(network, compute_batch_loss, sample_count // _BATCH_SIZE, _LEARNING_RATE)


def save_network(network, path):
    example = torch.zeros((1, proposal_samples.TILE_SIDE_PX, proposal_samples.TILE_SIDE_PX))
    graph = export_network(network, example, variable_axes=("batch", "height", "width")).graph
    save_model(path, MODEL_KIND, FORMAT_VERSION, {"graph": graph})


@click.command()
@click.argument("output_directory", type=click.Path(file_okay=False, path_type=Path))
@click.option("--effort", default=1.0, show_default=True, help="Scales the steps.")
def main(output_directory, effort):
    """Train from random weights, and write the model to OUTPUT_DIRECTORY."""
    output_directory.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    clips = [clip for clip in list_clips() if clip.split in (TRAINING, DEVELOPMENT)]
    sources = collect_sources(clips, np.random.default_rng(0))
    network = ProposalNetwork()
    fit_network(network, sources, math.ceil(effort * _SAMPLE_COUNT))
    save_network(network, output_directory / MODEL_FILE_NAME)


if __name__ == "__main__":
    main()
