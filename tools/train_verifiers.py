"""Rebuilds the shipped verifiers, `tracks.npz` and `ground.npz`. Their model card lists the data.

Each round mines samples with the current models and trains on all samples so far. The work
directory keeps the samples, so that an interrupted run does not mine them again.
"""

import csv
import math
from collections import defaultdict
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from itertools import permutations, takewhile
from operator import itemgetter
from pathlib import Path

import click
import cv2
import numpy as np
from tqdm import tqdm, trange

from testing.real_footage import DEVELOPMENT, EXTRA_DIRECTORY, TRAINING, list_clips
from tools.reduced_clips import SCALES, reduce_frames
from tools.training_stills import (
    EMPTY_STILLS,
    LABELLED_STILLS,
    NEGATIVE_STILLS,
    draw_still,
    list_stills,
)
from uav_detect import GroundDetector, IntruderDetector, IntruderParameters
from uav_detect.detection import Box
from uav_detect.ground.track_verifier import MODEL_KIND as GROUND_KIND
from uav_detect.intruder.temporal.track_verifier import MODEL_KIND as ONBOARD_KIND
from uav_detect.io.datasets.discovery import find_labelled_sources
from uav_detect.io.sources.video import VideoSource
from uav_detect.ml.model_archive import save_model
from uav_detect.sim.compositing.background import Background
from uav_detect.sim.compositing.camera_motion import transform_view
from uav_detect.sim.compositing.cutouts import extract_cutout
from uav_detect.sim.compositing.deformation import deform_background
from uav_detect.sim.compositing.generated_backgrounds import generate_sky, generate_still
from uav_detect.sim.compositing.generated_plants import add_plants
from uav_detect.sim.compositing.generated_water import add_water
from uav_detect.sim.compositing.training_clips import (
    create_still_background,
    load_video_background,
    synthesize_clip,
)
from uav_detect.sim.compositing.trajectories import sample_log_uniform
from uav_detect.sim.synthetic.traffic import create_busy_sky
from uav_detect.tracking.verification.model import CLASSES, FORMAT_VERSION
from uav_detect.training.verifier.samples import collect_samples

# The relative share of each kind of background among a detector's clips.
_MIXTURES = {
    "intruder": {
        "flying": 0.28, "travelling": 0.13, "fixed": 0.1, "flightgear": 0.15, "halmstad": 0.07,
        "pan_tilt": 0.01, "stills": 0.1, "clutter": 0.02, "generated": 0.03, "air_to_air": 0.08,
        "encounters": 0.03,
    },
    "ground": {
        "flying": 0.04, "fixed": 0.43, "halmstad": 0.23, "pan_tilt": 0.13, "stills": 0.09,
        "clutter": 0.03, "generated": 0.05, "sky": 0.4, "shore": 0.15, "water": 0.2,
        "plants": 0.2, "photographs": 0.6,
    },
}  # fmt: skip
# For each detector: clips to mine, samples to train on, and the learning rate.
_ROUNDS = ((600, 3e6, 0.02), (600, 2.5e6, 0.012), (400, 2e6, 0.006))
_OTHER_DETECTOR_STRIDE = 4  # each network also learns from a part of the other's samples
_OVERSAMPLING_FRACTION_PER_CLASS = 0.025  # of all the samples
_MAX_LOG_VARIATION = 0.3
_ZOOM_PROBABILITY, _ZOOM_FACTORS = 0.3, (1.5, 3.5)  # as by a digital zoom or an upscaled sensor
_TIME_SCALE_PROBABILITY, _TIME_SCALES = 0.3, (0.5, 1.8)
_PHOTOGRAPH_DURATION_S = 2.6
_OUTPUTS = {"intruder": ("tracks.npz", ONBOARD_KIND), "ground": ("ground.npz", GROUND_KIND)}
_STILL_KINDS = ("stills", "photographs", "clutter", "sky")
# These kinds add generated clutter to a background of one of the base kinds.
_CLUTTER_GENERATORS = {"water": add_water, "plants": add_plants}
_BASE_KINDS = {"fixed": 0.5, "clutter": 0.2, "sky": 0.3}
_WATER_INDEX = Path(__file__).with_name("water_regions.csv")  # model-labelled
_LABELLED_KINDS = ("halmstad", "pan_tilt", "air_to_air", "encounters", "generated")
_MAX_VIDEO_DURATION_S = 65.0
_CUTOUT_IMAGE_COUNT = 1500  # of each set
_UNALTERED_PROBABILITY = 0.3
_GROUND_BUDGET_FACTOR = 6.0
_MINING_MIN_SCORE = 0.1  # lets tracks on clutter grow old and large, as otherwise only targets do


@cache
def read_water_regions():
    """Return, by clip name, a box that shows water, in fractions of the image."""
    _, *rows = csv.reader(_WATER_INDEX.read_text().splitlines())
    return {name: Box(*map(float, values)) for name, *values in rows}


@cache
def list_videos(splits):
    """Return the clips of each kind of background, and the probability of drawing each."""
    groups = defaultdict(list)
    for clip in (c for c in list_clips() if c.split in splits and c.is_fully_labelled):
        kind = clip.source.partition("/")[0]
        if kind == "backgrounds":
            kind = (
                "flying"
                if "flying" in clip.source
                else "fixed"
                if "ground" in clip.detectors
                else "travelling"
            )
        # Classes, and the authors of backgrounds, are balanced.
        groups[kind].append((clip.path, clip.class_name or clip.path.stem.partition("_")[0]))
    groups["shore"] = [item for item in groups["fixed"] if item[0].stem in read_water_regions()]
    groups["flightgear"] = [
        (path, "")
        for name in ("flights", "flights_empty")
        for path in sorted(EXTRA_DIRECTORY.glob(f"flightgear/{name}/*.mp4"))
        if path.with_suffix(".json").exists()
    ]
    result = {}
    for kind, items in filter(itemgetter(1), groups.items()):
        captures = (cv2.VideoCapture(str(path)) for path, _ in items)
        durations = np.array(
            [c.get(cv2.CAP_PROP_FRAME_COUNT) / c.get(cv2.CAP_PROP_FPS) for c in captures]
        )
        names = [name for _, name in items]
        weights = np.sqrt(durations / [names.count(name) for name in names])
        result[kind] = [path for path, _ in items], weights / weights.sum()
    return result


def collect_cutouts(splits, rng):
    directories = filter(list_stills, LABELLED_STILLS)
    frames = (draw_still(name, rng) for name in directories for _ in range(_CUTOUT_IMAGE_COUNT))
    paths = [path for kind in ("halmstad", "pan_tilt") for path in list_videos(splits)[kind][0]]
    video_frames = (
        frame[:2] for path in paths for frame in find_labelled_sources(path)[0].sample_frames(5)
    )
    cutouts = defaultdict(list)
    for source in (frames, video_frames):
        for image, labels in source:
            is_monochrome = image.ndim == 2 or np.ptp(image[::8, ::8], axis=2).mean() < 2
            for label in labels:
                if (sprite := extract_cutout(image, label.box)) is not None:
                    cutouts[label.label, bool(is_monochrome)].append(sprite)
    return dict(cutouts)


def generate_background(is_onboard, rng):
    """Return a generated sky with silhouettes: plainer than any real footage, as in a simulator."""
    scene = create_busy_sky(int(rng.integers(10**6, 10**7)))
    frames = list(scene.render_frames(110))[:: 3 if is_onboard else 1]
    images = [cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) for image, _, _ in frames]
    labels = [[replace(n, score=float(n.label != "insect")) for n in row] for _, _, row in frames]
    return Background(images, np.array([stamp for _, stamp, _ in frames]), labels)


def create_background(kind, is_onboard, splits, rng):
    if kind in _CLUTTER_GENERATORS:
        base_kind = rng.choice(list(_BASE_KINDS), p=list(_BASE_KINDS.values()))
        background = create_background(base_kind, is_onboard, splits, rng)
        return _CLUTTER_GENERATORS[kind](background, rng)
    if kind == "stills":
        directories = [*LABELLED_STILLS, "fetched/swarm/train", *EMPTY_STILLS[: 3 * is_onboard]]
        image, labels = draw_still(rng.choice(list(filter(list_stills, directories))), rng)
        # A ground camera never sees a target that is perfectly still, nor either a tiny one.
        labels = [
            replace(label, score=float(is_onboard and max(label.box[2:]) >= 12)) for label in labels
        ]
        return create_still_background(image, labels, is_onboard, rng)
    if kind == "photographs":
        image, _ = draw_still(rng.choice(list(filter(list_stills, NEGATIVE_STILLS))), rng)
        background = create_still_background(image, [], is_onboard, rng, _PHOTOGRAPH_DURATION_S)
        return deform_background(background, rng)
    if kind in ("clutter", "sky"):
        image = generate_sky(rng) if kind == "sky" else generate_still(rng)
        return create_still_background(image, [], is_onboard, rng)
    if kind == "generated":
        return generate_background(is_onboard, rng)
    paths, weights = list_videos(splits)[kind]
    path = paths[rng.choice(len(paths), p=weights)]
    water_box = None if is_onboard else read_water_regions().get(path.stem)
    return load_video_background(path, is_onboard, rng, water_box)


def augment_clip(frames, is_reversed, rng):
    """Return the frames at another scale and speed, and perhaps backwards."""
    scale, time_scale = np.exp(rng.uniform(-_MAX_LOG_VARIATION, _MAX_LOG_VARIATION, 2))
    size = (scale * np.array(frames[0][0].shape[1::-1])).astype(int).tolist()
    transform = scale * np.eye(2, 3)
    if rng.random() < _ZOOM_PROBABILITY:
        zoom = rng.uniform(*_ZOOM_FACTORS)
        transform *= zoom
        transform[:, 2] = (1 - zoom) * rng.random(2) * size
    if rng.random() < _TIME_SCALE_PROBABILITY:
        time_scale = rng.choice(_TIME_SCALES)
    ordered = frames[::-1] if is_reversed else frames
    views = (transform_view(frame[::2], transform, size) for frame in ordered)
    return [
        (image, time_scale * stamp, labels)
        for (image, labels), (_, stamp, _) in zip(views, frames, strict=True)
    ]


def mine_clip(detector_name, model, cutouts, splits, rng):
    """Return the samples of one random clip."""
    is_onboard, mixture = detector_name == "intruder", _MIXTURES[detector_name]
    available = (*_STILL_KINDS, *_CLUTTER_GENERATORS, "generated", *list_videos(splits))
    kinds = [name for name in mixture if name in available]
    weights = np.array([mixture[name] for name in kinds])
    kind = rng.choice(kinds, p=weights / weights.sum())
    background = create_background(kind, is_onboard, splits, rng)
    clips = [synthesize_clip(background, is_onboard, cutouts, rng)]
    if kind not in _STILL_KINDS and (
        kind in _LABELLED_KINDS or rng.random() < 2 * _UNALTERED_PROBABILITY
    ):
        clips.append(
            list(zip(background.images, background.stamps, background.labels, strict=True))
        )
    if not is_onboard:  # detecting costs a tenth of compositing, so each clip is used again
        clips += [augment_clip(clips[0], is_reversed, rng) for is_reversed in (False, True)]
    options = {
        "is_loose": kind in ("halmstad", "air_to_air"),
        "has_unlabelled_birds": kind in ("halmstad", "pan_tilt"),
    }
    parts = []
    for frames in clips:
        detector = create_detector(detector_name)
        detector.reset()
        detector.verifier.model = model
        parts.append(collect_samples(detector, frames, rng, **options))
    return np.concatenate(parts)


def mine_whole_video(detector_name, model, clip, rng, is_reduced=False):
    """Return the samples of a whole video, whose tracks grow older than in a short clip."""
    detector, labels = create_detector(detector_name), clip.read_labels()
    detector.reset()
    detector.verifier.model = model
    frames = takewhile(
        lambda f: f.stamp < _MAX_VIDEO_DURATION_S, VideoSource(clip.path).read_frames()
    )
    frames = ((frame.image, frame.stamp, labels.get(frame.number, [])) for frame in frames)
    if is_reduced:
        frames = reduce_frames(frames, sample_log_uniform(rng, *SCALES), rng)
    is_loose = clip.is_loose or clip.source == "air_to_air"
    has_birds = clip.source.startswith(("halmstad", "pan_tilt"))
    return collect_samples(detector, frames, rng, is_loose=is_loose, has_unlabelled_birds=has_birds)


def mine_round(detector_name, model, cutouts, splits, clip_count, rng):
    videos = [
        clip
        for clip in list_clips()
        if clip.split in splits and clip.is_fully_labelled and detector_name in clip.detectors
    ]
    parts = [mine_whole_video(detector_name, model, clip, rng) for clip in tqdm(videos)]
    flights = [clip for clip in videos if clip.class_name and detector_name == "ground"]
    parts += [
        mine_whole_video(detector_name, model, clip, rng, is_reduced=True) for clip in tqdm(flights)
    ]
    parts += [mine_clip(detector_name, model, cutouts, splits, rng) for _ in trange(clip_count)]
    return np.concatenate(parts)


def draw_oversampled_shards(shards, rng):
    """Return shards to add to `shards`: class-balanced real targets, and hard negatives."""
    count = round(_OVERSAMPLING_FRACTION_PER_CLASS * sum(map(len, shards)))
    real = np.concatenate([shard[shard["is_real"]] for shard in shards])
    by_class = (real[real["class_index"] == index] for index in range(len(CLASSES)))
    hard_negatives = [shard[(shard["is_flying"] == 0) & (shard["logit"] > 0)] for shard in shards]
    return [rng.choice(samples, count) for samples in by_class if len(samples)] + hard_negatives


@cache
def create_detector(name):
    if name == "intruder":
        return IntruderDetector(IntruderParameters(min_score=_MINING_MIN_SCORE))
    detector = GroundDetector()
    detector.verifier.budget_factor = _GROUND_BUDGET_FACTOR
    return detector


def load_or_create(path, create_samples):
    if not path.exists():
        np.save(temporary := path.with_suffix(".partial.npy"), create_samples())
        temporary.rename(path)
    return np.load(path, mmap_mode="r")


@click.command()
@click.argument("work_directory", type=click.Path(file_okay=False, path_type=Path))
@click.option("--effort", default=1.0, show_default=True, help="Scales the clips and the steps.")
@click.option("--hold-out-development", is_flag=True, help="As for the figures on `air_to_air`.")
def main(work_directory, effort, hold_out_development):
    """Train from random weights, and write both models to WORK_DIRECTORY."""
    from uav_detect.training.networks import torch
    from uav_detect.training.verifier.network import VerifierNetwork, export_model, fit_network

    work_directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    splits = (TRAINING,) if hold_out_development else (TRAINING, DEVELOPMENT)
    torch.manual_seed(0)
    cutouts, network = collect_cutouts(splits, rng), VerifierNetwork()
    networks = dict.fromkeys(_MIXTURES, network)
    # The shipped models only pick the first round's samples.
    models = {name: create_detector(name).verifier.model for name in _MIXTURES}
    shards = {name: [] for name in _MIXTURES}
    for number, (clip_count, sample_count, learning_rate) in enumerate(_ROUNDS):
        for name, model in models.items():
            count = math.ceil(effort * clip_count)
            mine = partial(mine_round, name, model, cutouts, splits, count, rng)
            shards[name].append(load_or_create(work_directory / f"{name}_{number}.npy", mine))
        for name, other in permutations(_MIXTURES):
            samples = shards[name] + [shard[::_OTHER_DETECTOR_STRIDE] for shard in shards[other]]
            samples += draw_oversampled_shards(samples, rng) if name == "ground" else []
            networks[name] = deepcopy(networks[name])
            fit_network(networks[name], samples, math.ceil(effort * sample_count), learning_rate)
            models[name] = export_model(networks[name], shards[name][-1], rng)
    for name, (file_name, kind) in _OUTPUTS.items():
        save_model(work_directory / file_name, kind, FORMAT_VERSION, models[name].get_arrays())


if __name__ == "__main__":
    main()
