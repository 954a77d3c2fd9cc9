"""Calibrates the ground verifier's class scores on flights that no network was trained on."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from testing.real_footage import TEST, VALIDATION, list_clips
from tools.reduced_clips import read_grey_frames, reduce_frames
from uav_detect import GroundDetector
from uav_detect.ground.proposal_network import find_overlaps
from uav_detect.ground.track_verifier import MODEL_KIND, GroundVerifier
from uav_detect.ml.model_archive import save_model
from uav_detect.tracking.verification.model import CLASS_LOGITS, CLASSES, FLYING, FORMAT_VERSION

_IS_DRONE = np.array(CLASSES) == "drone"
_SMALL_SIZES_PX = (5.0, 12.0)
_MIN_IMAGE_SIDE_PX = 56
_OTHER_CLASS_WEIGHT = 1.5  # beside 1 for drones, which are the rarer at a site


class TrackLogits(NamedTuple):
    size: float
    """The track's mean size in px."""
    weights: np.ndarray
    """As `class_weights` of a `Verification`, shape (n, 1)."""
    logits: np.ndarray
    """The verifier's own, times `weights`."""
    offsets: np.ndarray
    """What the shape and the motion classifier add."""


def collect_logits(frames, model):
    """Return the `TrackLogits` of the track with the most box area, or None without a track.

    Each row is the mean up to one verification.
    """
    detector, areas, rows = GroundDetector(), defaultdict(float), defaultdict(list)
    detector.verifier.model = model
    for image, stamp, _ in frames:
        detector.verifier.last_verification = None
        detections = detector.detect(image, stamp)
        verification = detector.verifier.last_verification
        for detection in detections:
            areas[detection.id] += detection.box.width * detection.box.height
            if verification:
                is_match = find_overlaps(verification.boxes, np.array([detection.box]))[:, 0]
                for row in np.flatnonzero(is_match & (verification.outputs[:, FLYING] > 0)):
                    logits = verification.outputs[row, CLASS_LOGITS]
                    offsets = verification.logit_offsets[row, CLASS_LOGITS]
                    weight, size = verification.class_weights[row], max(detection.box[2:])
                    rows[detection.id].append(np.hstack([size, weight, logits - offsets, offsets]))
    if not rows:
        return None
    values = np.array(rows[max(rows, key=areas.get)])
    means = values.cumsum(axis=0) / np.arange(1, len(values) + 1)[:, None]
    return TrackLogits(means[-1, 0], means[:, 1:2], *np.hsplit(means[:, 2:], 2))


def collect_flights(clip, model, rng):
    """Return the clip's `TrackLogits`, and for a large target also those at a greater range."""
    frames = list(read_grey_frames(clip))
    flights = [collect_logits(frames, model)]
    if flights[0] and flights[0].size > _SMALL_SIZES_PX[1]:
        scale = rng.uniform(*_SMALL_SIZES_PX) / flights[0].size
        if scale * min(frames[0][0].shape) >= _MIN_IMAGE_SIDE_PX:
            flights.append(collect_logits(reduce_frames(frames, scale, rng), model))
    return [(clip, flight) for flight in flights if flight]


def fit_calibration(flights):
    """Return the gain of the verifier's logits and the bias of the drone's.

    Each flight is (clip, TrackLogits). Halmstad and the other cameras weigh alike, as do the
    drone flights of each, and the other flights of each.
    """

    def compute_loss(parameters):
        gain, bias = parameters
        losses = defaultdict(list)
        for clip, track in flights:
            logits = gain * track.logits + bias * track.weights * _IS_DRONE + track.offsets
            loss = -log_softmax(logits, axis=1)[:, CLASSES.index(clip.class_name)].mean()
            is_drone = clip.class_name == "drone"
            losses[clip.split, is_drone].append(loss * (1 if is_drone else _OTHER_CLASS_WEIGHT))
        return np.mean([np.mean(group) for group in losses.values()])

    return minimize(compute_loss, (1.0, 0.0)).x


def save_calibrated_model(model, gain, bias, path):
    head = model.head.copy()
    head[:, CLASS_LOGITS] *= gain
    head[-1, CLASS_LOGITS] += bias * _IS_DRONE  # each embedding ends in a constant 1
    save_model(path, MODEL_KIND, FORMAT_VERSION, replace(model, head=head).get_arrays())


@click.command()
@click.argument("model_path", type=click.Path(exists=True, dir_okay=False))
@click.argument("output_path", type=click.Path(dir_okay=False, path_type=Path))
def main(model_path, output_path):
    """Write the model in MODEL_PATH, with a calibrated head, to OUTPUT_PATH."""
    model, flights, rng = GroundVerifier(model_path).model, [], np.random.default_rng(0)
    for clip in list_clips():
        # Halmstad adds the distant airplanes and birds that the validation flights lack.
        is_halmstad = clip.split == TEST and clip.source.startswith("halmstad")
        if clip.class_name and (clip.split == VALIDATION or is_halmstad):
            flights += collect_flights(clip, model, rng)
    if not flights:
        raise click.ClickException("no validation flight of testing/held_out_clips.csv was tracked")
    gain, bias = fit_calibration(flights)
    click.echo(f"{len(flights)} flights: gain {gain:.2f}, drone bias {bias:.2f}")
    save_calibrated_model(model, gain, bias, output_path)


if __name__ == "__main__":
    main()
