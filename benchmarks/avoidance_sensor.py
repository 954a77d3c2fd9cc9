"""Measures the onboard detector's range and errors, for the model in testing/avoidance.

python -m benchmarks.avoidance_sensor FLIGHTGEAR_FLIGHTS COMPOSITES
"""

import json
import math
from pathlib import Path

import click
import numpy as np
from scipy.spatial.transform import Rotation

from testing.avoidance.encounters import FIXED_WING, sample_encounters
from testing.avoidance.panorama_scene import PanoramaScene, read_panoramas
from testing.avoidance.sensor_model import MODEL_PATH, SAMPLE_DTYPE, fit_sensor_model
from uav_detect import IntruderDetector
from uav_detect.geometry.camera_model import CameraModel
from uav_detect.intruder.avoidance.camera_report import tabulate_intruders
from uav_detect.io.sources.video import VideoSource
from uav_detect.motion.imu_sample import OPTICAL_TO_BODY

APPROACH_COUNT, APPROACH_TIME_S, FINAL_TIME_S = 30, 34.0, 4.0
# A constant bearing is the hardest case to detect, and gives the errors of the rates.
STEADY_INTERVAL = 3  # approaches
FRAME_PERIOD_S = 0.1
SWAY_AMPLITUDE_RAD, SWAY_FREQUENCIES_HZ = 0.015, (0.13, 0.31, 0.47)
MATCH_MARGIN_PX = 5.0


def read_flight(video):
    """Yield (image, stamp, camera, truths): azimuth, elevation, range, extent, miss, time left."""
    flight = json.loads(video.with_suffix(".json").read_text())
    source = VideoSource(video)
    step = max(int(source.fps * FRAME_PERIOD_S), 1)
    for frame, record in zip(source.read_frames(), flight["frames"], strict=True):
        if (frame.number - 1) % step == 0:
            size = frame.image.shape[1::-1]
            camera = CameraModel.from_field_of_view(*size, math.radians(flight["hfov"]))
            truths = {
                item["id"]: (
                    *(state[name] for name in ("azimuth", "elevation", "range")),
                    *(item[name] for name in ("extent", "miss_distance")),
                    item["closest_time"] - record["time"],
                )
                for item, state in zip(flight["intruders"], record["intruders"], strict=True)
                if state["box"]
            }
            yield frame.image, frame.stamp, camera, truths


def render_approach(panorama, encounter, is_steady, rng):
    """Yield like `read_flight` a near collision, or with `is_steady` one on a constant bearing."""
    camera = CameraModel.from_field_of_view(1280, 720, math.radians(60))
    scene = PanoramaScene(panorama, camera, encounter["extent"], rng)
    start = encounter["position"] - (0, 0, encounter["own_height"])
    velocity = encounter["velocity"] - (encounter["own_speed"], 0, 0)
    velocity = -start / APPROACH_TIME_S if is_steady else velocity
    miss = np.linalg.norm(start + velocity * APPROACH_TIME_S)
    phases = rng.uniform(0, 2 * math.pi, (3, len(SWAY_FREQUENCIES_HZ)))
    for stamp in np.arange(0, APPROACH_TIME_S - FINAL_TIME_S, FRAME_PERIOD_S):
        waves = np.sin(2 * math.pi * stamp * np.array(SWAY_FREQUENCIES_HZ) + phases)
        attitude = Rotation.from_rotvec(SWAY_AMPLITUDE_RAD * waves.sum(axis=1)).as_matrix()
        offset = start + velocity * stamp
        ray, distance = offset @ attitude @ OPTICAL_TO_BODY, np.linalg.norm(offset)
        if not camera.is_in_view(ray)[0]:
            return
        angles = camera.compute_angles(camera.project_rays(ray))[0]
        truth = *angles, distance, encounter["extent"], miss, -(distance**2) / (offset @ velocity)
        image = scene.render_image(attitude, offset, encounter["velocity"], stamp)
        yield image, stamp, camera, {1: truth}


def measure_flight(frames):
    """Return an array of SAMPLE_DTYPE for each intruder, with a row for each frame."""
    detector, rows = IntruderDetector(), {}
    for image, stamp, camera, truths in frames:
        detector.camera_model, focal_length = camera, camera.focal_length
        reported = tabulate_intruders(detector.detect(image, stamp), camera)
        for identity, (azimuth, elevation, distance, extent, miss, time_left) in truths.items():
            size = extent / distance
            errors = np.hypot(reported["azimuth"] - azimuth, reported["elevation"] - elevation)
            measured = [math.nan] * 4
            if len(errors) and errors.min() < size / 2 + MATCH_MARGIN_PX / focal_length:
                match = reported[errors.argmin()]
                rates = match["azimuth_rate"] * focal_length, match["elevation_rate"] * focal_length
                measured = match["angular_size"] / size, match["time_to_collision"], *rates
            true_rate = focal_length * miss / distance / time_left
            row = stamp, size * focal_length, time_left, true_rate, *measured
            rows.setdefault(identity, []).append(row)
    return [np.array(track, SAMPLE_DTYPE) for track in rows.values()]


def measure_directory(directory):
    videos = sorted(directory.glob("*.mp4"))
    return [track for video in videos for track in measure_flight(read_flight(video))]


@click.command(help=__doc__)
@click.argument(
    "flights", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.argument(
    "composites", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
def main(flights, composites):
    if not composites:
        print(f"without FLIGHTS and COMPOSITES, the stored model:\n{MODEL_PATH.read_text()}")
        return
    panoramas, rng = read_panoramas(flights), np.random.default_rng(0)
    encounters = sample_encounters(FIXED_WING, 3 * APPROACH_COUNT, 0, APPROACH_TIME_S, 25.0)
    tracks = measure_directory(flights)
    for index, encounter in enumerate(encounters[:APPROACH_COUNT]):
        panorama, is_steady = panoramas[index % len(panoramas)], index % STEADY_INTERVAL == 0
        tracks += measure_flight(render_approach(panorama, encounter, is_steady, rng))
    models = {
        "horizon": fit_sensor_model(tracks),
        "land": fit_sensor_model(measure_directory(composites)),
    }
    lines = (
        f'"{name}": {{\n'
        + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in model.items())
        + "\n}"
        for name, model in models.items()
    )
    MODEL_PATH.write_text("{" + ",\n".join(lines) + "}\n")
    print(MODEL_PATH.read_text())


if __name__ == "__main__":
    main()
