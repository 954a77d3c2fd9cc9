"""Rebuilds the shipped shape classifier, `shapes.npz`. The verifiers' model card lists the data."""

import math
from collections import defaultdict
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path

import click
import numpy as np
from tqdm import tqdm

from testing.real_footage import DEVELOPMENT, TRAINING, list_clips
from tools import shape_networks, shape_samples
from tools.shape_networks import fine_tune_network
from tools.train_proposal_network import collect_photograph_groups
from tools.training_stills import LABELLED_STILLS, PHOTOGRAPH_DIRECTORIES, read_stills
from uav_detect.ground.classification.shape_classifier import (
    CROP_SIDE,
    FINE_CROP_SIDE,
    FORMAT_VERSION,
    MODEL_FILE_NAME,
    MODEL_KIND,
)
from uav_detect.ground.proposal_network import load_proposal_network
from uav_detect.io.sources.video import VideoSource
from uav_detect.ml.model_archive import save_model
from uav_detect.sim.compositing.cutouts import extract_cutout
from uav_detect.sim.compositing.sprites import CutoutAppearance
from uav_detect.tracking.verification.model import CLASSES
from uav_detect.training.muon import optimize_with_muon
from uav_detect.training.networks import export_network, get_device, nn, torch
from uav_detect.training.verifier.user_clips import BACKGROUND_CLASS

_NAMES = (*CLASSES, BACKGROUND_CLASS)
_CLASS_CYCLE = (*_NAMES, "drone", BACKGROUND_CLASS)  # these two are the most varied
_ORIGIN_PROBABILITIES = {"video": 0.22, "still": 0.2, "cut-out": 0.16, "mesh": 0.42}
_BACKGROUND_ORIGIN_PROBABILITIES = {"video": 0.2, "scene": 0.22, "proposal": 0.45, "mesh": 0.13}
_VIEWS_PER_OBJECT, _CROPS_PER_VIEW = 5, 2  # creating a mesh or a view costs more than a crop
_TILE_ATTEMPTS_PER_FRAME, _TILE_FRAME_STRIDE, _TILE_FRAME_COUNT = 4, 60, 5
_BACKGROUND_DIRECTORIES = [name for name in PHOTOGRAPH_DIRECTORIES if "flightgear" not in name]
_MIN_STILL_SIZE_PX, _MAX_STILL_FRACTION = 10, 0.8  # of the image's side
_OBJECT_COUNT = 200_000
# Sample count, batch size and learning rate.
_TEACHER_SCHEDULE = 900_000, 384, 3e-5
_COARSE_SCHEDULE, _FINE_SCHEDULE = (14_000_000, 1024, 0.01), (12_000_000, 1024, 2e-3)
_MIN_STEP_COUNT = 20
_TEACHER_WEIGHT = 0.7
_MIN_FINE_TRAINING_SIZE_PX = 12


def collect_video_objects(clips):
    """Return, by (origin, class name), a list of patches for each clip."""
    objects = defaultdict(list)
    for clip in tqdm([clip for clip in clips if clip.class_name and clip.is_fully_labelled]):
        if patches := shape_samples.collect_target_patches(clip):
            objects["video", clip.class_name].append(patches)
    clutter = map(shape_samples.collect_clutter_patches, tqdm(select_empty_clips(clips)))
    objects["video", BACKGROUND_CLASS] = list(filter(None, clutter))
    return objects


def collect_still_objects(directories):
    """Return, by (origin, class name), the patches and the cut-outs of the labelled stills."""
    objects = defaultdict(list)
    for image, labels in read_stills(directories):
        max_size = _MAX_STILL_FRACTION * max(image.shape)
        for label in labels:
            if _MIN_STILL_SIZE_PX <= max(label.box[2:]) <= max_size:
                patch = shape_samples.extract_patch(image, label.box)
                objects["still", label.label].append([patch])
            if (cutout := extract_cutout(image, label.box)) is not None:
                objects["cut-out", label.label].append(cutout.astype(np.float16))
    return objects


def collect_proposal_objects(clips):
    """Return, for each photograph, patches of what the proposal network mistakes for a drone."""
    network, (with_drones, empty, _) = load_proposal_network(), collect_photograph_groups(clips)
    photographs = chain.from_iterable([*empty, *(group[::3] for group in with_drones)])
    groups = (shape_samples.collect_false_proposals(network, item) for item in photographs)
    return list(filter(None, groups))


def select_empty_clips(clips):
    return [
        c for c in clips if c.is_fully_labelled and not c.class_name and "ground" in c.detectors
    ]


def collect_background_tiles(clips, directories, rng):
    """Return tiles of the videos and the stills, beside any labelled targets."""
    tiles = []
    for clip in tqdm([clip for clip in clips if clip.is_fully_labelled]):
        labels, frames = clip.read_labels(), VideoSource(clip.path).read_frames()
        count = 1 if clip.is_loose else _TILE_FRAME_COUNT  # Halmstad's clips repeat few views
        for frame in islice(frames, 0, (count - 1) * _TILE_FRAME_STRIDE + 1, _TILE_FRAME_STRIDE):
            tiles += shape_samples.extract_background_tiles(
                frame.image, labels.get(frame.number, []), _TILE_ATTEMPTS_PER_FRAME, rng
            )
    for image, labels in read_stills(directories):
        tiles += shape_samples.extract_background_tiles(image, labels, 2, rng)[:1]
    return tiles


def generate_views(class_name, objects, backgrounds, rng):
    """Return some patches of one random object of the class."""
    is_background = class_name == BACKGROUND_CLASS
    origins = _BACKGROUND_ORIGIN_PROBABILITIES if is_background else _ORIGIN_PROBABILITIES
    origin = rng.choice(list(origins), p=list(origins.values()))
    if origin == "scene":
        scenes = backgrounds[1]
        indices = rng.integers(len(scenes), size=_VIEWS_PER_OBJECT)
        return [shape_samples.extract_salient_patch(scenes[index], rng) for index in indices]
    if not (items := objects.get((origin, class_name))):
        appearance = shape_samples.create_mesh_appearance(class_name, rng)
    elif origin == "cut-out":
        cutout = items[rng.integers(len(items))]
        appearance = CutoutAppearance.create_random(class_name, cutout, rng)
    else:
        groups = (items[index] for index in rng.integers(len(items), size=_VIEWS_PER_OBJECT))
        return [
            shape_samples.augment_patch(group[rng.integers(len(group))], rng) for group in groups
        ]
    views = (
        shape_samples.composite_patch(appearance, backgrounds, rng)
        for _ in range(_VIEWS_PER_OBJECT)
    )
    return list(filter(None, views))


def generate_samples(objects, backgrounds, object_count, rng):
    """Return the crops of `object_count` random objects, their class indices and sizes in px."""
    crops, class_indices, sizes = [], [], []
    for name in tqdm(islice(cycle(_CLASS_CYCLE), object_count), total=object_count, disable=None):
        views = generate_views(name, objects, backgrounds, rng) * _CROPS_PER_VIEW
        crops += [shape_samples.capture_crop(view, rng) for view in views]
        class_indices += [_NAMES.index(name)] * len(views)
        sizes += [view.size for view in views]
    return np.array(crops), np.array(class_indices), np.array(sizes)


def fit_networks(crops, class_indices, sizes, effort):
    """Return the two networks by crop side. Each learns from the labels and from a teacher."""
    device = get_device()
    crops, class_indices = (torch.from_numpy(array).to(device) for array in (crops, class_indices))

    def fit_network(network, optimize, samples, sample_count, batch_size, learning_rate):
        network.to(device, memory_format=torch.channels_last)
        compute_loss = partial(shape_networks.compute_batch_loss, network, *samples, batch_size)
        step_count = max(round(effort * sample_count / batch_size), _MIN_STEP_COUNT)
        optimize(network, compute_loss, step_count, learning_rate)

    teacher = shape_networks.TeacherNetwork()
    fit_network(teacher, fine_tune_network, (crops, class_indices), *_TEACHER_SCHEDULE)
    labels = nn.functional.one_hot(class_indices, len(_NAMES)).float()
    targets = labels.lerp(shape_networks.predict_probabilities(teacher, crops), _TEACHER_WEIGHT)
    is_large = torch.from_numpy(sizes > _MIN_FINE_TRAINING_SIZE_PX).to(device)
    coarse, fine = shape_networks.CoarseNetwork(), shape_networks.FineNetwork()
    fit_network(coarse, optimize_with_muon, (crops, targets), *_COARSE_SCHEDULE)
    fit_network(fine, fine_tune_network, (crops[is_large], targets[is_large]), *_FINE_SCHEDULE)
    return {CROP_SIDE: coarse, FINE_CROP_SIDE: fine}


def save_networks(networks, path):
    graphs = {
        f"graph_{side}": export_network(
            network, torch.zeros((2, side, side), dtype=torch.int8)
        ).graph
        for side, network in networks.items()
    }
    save_model(path, MODEL_KIND, FORMAT_VERSION, graphs)


@click.command()
@click.argument("output_directory", type=click.Path(file_okay=False, path_type=Path))
@click.option("--effort", default=1.0, show_default=True, help="Scales the crops and the steps.")
def main(output_directory, effort):
    """Train both networks, and write the model to OUTPUT_DIRECTORY."""
    output_directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    clips = [clip for clip in list_clips() if clip.split in (TRAINING, DEVELOPMENT)]
    objects = collect_video_objects(clips) | collect_still_objects(LABELLED_STILLS)
    objects["proposal", BACKGROUND_CLASS] = collect_proposal_objects(clips)
    tiles = collect_background_tiles(clips, _BACKGROUND_DIRECTORIES, rng)
    backgrounds = shape_samples.generate_backgrounds(tiles, rng)
    samples = generate_samples(objects, backgrounds, math.ceil(effort * _OBJECT_COUNT), rng)
    save_networks(fit_networks(*samples, effort), output_directory / MODEL_FILE_NAME)


if __name__ == "__main__":
    main()
