"""False alerts over long generated days: python -m benchmarks.ground_alerts.

Each minute is a scene with birds, insects near the lens, wind and a switch to night, and no drone.
It passes through H.264 at a low rate, so that every key frame pulses.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import cv2
import numpy as np

from uav_detect import GroundDetector
from uav_detect.io.sources.video import VideoSource
from uav_detect.sim.synthetic.sky_scene import SkyScene
from uav_detect.sim.synthetic.traffic import create_random_flyer

WIDTH, HEIGHT, FPS = 480, 384, 25
FIRST_SEED = 3000  # the classifier is trained, and the rule for alerts was set, on lower seeds


def generate_frames(seed, kinds):
    rng = np.random.default_rng(seed)
    flyers = [create_random_flyer(kind, WIDTH, HEIGHT, rng.uniform(0, 55), rng) for kind in kinds]
    weather = {"cloud": rng.uniform(0, 35), "wind": rng.uniform(0, 1.5), "land": 0.2}
    scene = SkyScene(WIDTH, HEIGHT, seed=seed, fps=FPS, flyers=flyers, **weather)
    night_start_s = rng.uniform(15, 45)
    for image, stamp, _ in scene.render_frames(60 * FPS):
        # Night mode: low brightness and low contrast.
        yield image if stamp < night_start_s else cv2.convertScaleAbs(image, alpha=0.45, beta=10)


def transcode_to_h264(images, directory):
    path = Path(directory) / "minute.mp4"
    command = f"ffmpeg -v error -y -f rawvideo -pix_fmt gray -s {WIDTH}x{HEIGHT} -r {FPS} -i -"
    command += f" -c:v libx264 -preset superfast -threads 1 -b:v 400k -g {FPS} -pix_fmt yuv420p"
    with subprocess.Popen([*command.split(), str(path)], stdin=subprocess.PIPE) as encoder:
        for image in images:
            encoder.stdin.write(image.tobytes())
    return VideoSource(path).read_frames()


def count_tracks_and_alerts(seeds, kinds):
    """Return the track count and the alert count over one scene for each of `seeds`."""
    track_count = alert_count = 0
    with tempfile.TemporaryDirectory() as directory:
        for seed in seeds:
            detector, track_ids = GroundDetector(), set()
            for frame in transcode_to_h264(generate_frames(seed, kinds), directory):
                track_ids.update(item.id for item in detector.detect(frame.image, frame.stamp))
                alert_count += len(detector.alerts)
            track_count += len(track_ids)
    return track_count, alert_count


@click.command()
@click.option("--minutes", default=5, help="Of video without a drone.")
def main(minutes):
    if not shutil.which("ffmpeg"):
        sys.exit(print("Skipped: this needs ffmpeg"))
    cv2.setNumThreads(1)
    track_count, alert_count = count_tracks_and_alerts(
        range(FIRST_SEED, FIRST_SEED + minutes), ["bird"] * 6 + ["insect"] * 6
    )
    print(f"{minutes} min, {6 * minutes} birds and as many insects: {track_count} tracks")
    print(f"false alerts: {alert_count}, or {alert_count * 60 / minutes:.1f} per camera-hour")
    track_count, alert_count = count_tracks_and_alerts(
        range(2 * FIRST_SEED, 2 * FIRST_SEED + 2), ["drone"] * 4
    )
    print(f"for contrast, 8 drones: {track_count} tracks, {alert_count} alerts")


if __name__ == "__main__":
    main()
