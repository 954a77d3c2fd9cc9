"""Accuracy and load of fusion and calibration: python -m benchmarks.fusion [--all]."""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from testing.sites.scenes import Scene
from uav_detect.fusion.calibration.extrinsics import calibrate_station
from uav_detect.fusion.fusion import Fusion
from uav_detect.runtime.ros_environment import has_ros

MULTIVIEW = Path(__file__).resolve().parents[2] / "shared" / "data" / "multiview"

Case = tuple[str, list[Scene]]


def create_recorded_cases(scene: Scene, run_all: bool) -> Iterator[Case]:
    yield "as recorded", [scene]
    noisy = scene.add_clutter()
    for name in scene.stations if run_all else ["cam0", "cam2"]:
        yield f"{name} rotated 3°, false positives", [noisy.rotate_station(name, 3)]
    if run_all:
        for axis, title in (("pitch", "tilted"), ("roll", "rolled")):
            yield (
                f"each {title} 3°, false positives",
                [noisy.rotate_station(n, 3, axis) for n in scene.stations],
            )
        yield "each 33 m and 15° off", [scene.displace_station(name) for name in scene.stations]
        late = [
            scene.update_station(name, time_offset=5.0).remove_visibility(name)
            for name in scene.stations
        ]
        yield "each 5 s late", late
        triples = [("cam0", "cam1", "cam2"), ("cam0", "cam2", "cam4"), ("cam3", "cam4", "cam5")]
        yield "three stations", [scene.select_stations(*names) for names in triples]
        yield (
            "three stations, the last rotated 3°",
            [noisy.select_stations(*n).rotate_station(n[2], 3) for n in triples],
        )


def create_generated_cases(seeds: range) -> Iterator[Case]:
    def generate_scenes(station_count: int, target_count: int, **options: float) -> list[Scene]:
        return [
            Scene.from_simulation(station_count, target_count, 60, seed, **options)
            for seed in seeds
        ]

    yield "2 stations, 3 targets", generate_scenes(2, 3)
    scenes = generate_scenes(4, 5, occluded_fraction=0.3)
    yield "4 stations, 5 targets, often occluded", [scene.add_clutter() for scene in scenes]
    scenes = generate_scenes(4, 1, bird_count=2, occluded_fraction=0.3)
    yield "4 stations, 1 target, 8 birds", scenes
    scenes = [scene.rotate_station("cam0", 3) for scene in generate_scenes(3, 4)]
    yield "3 stations, 4 targets, one rotated 3°", scenes
    scenes = [scene.displace_station("cam0") for scene in generate_scenes(5, 1)]
    yield "5 stations, 1 target, one 33 m off", scenes
    yield "4 stations 600 m out, 2 targets", generate_scenes(4, 2, radius=600, speed=15)


def print_accuracy(cases: Iterator[Case]) -> None:
    """With several scenes in a case, the worst of each figure, and the sum of each count."""
    print(f"{'':40} coverage mean m  95% m  false tracks  id switches  excluded")
    for title, scenes in cases:
        scores = [scene.score_results() for scene in scenes]
        excluded = " ".join("+".join(sorted(score.excluded_stations)) or "-" for score in scores)
        print(
            f"{title:40} {min(s.coverage for s in scores):8.1%} "
            f"{max(s.mean_error for s in scores):6.3f} {max(s.p95_error for s in scores):6.2f} "
            f"{sum(s.false_track_count for s in scores):13} "
            f"{sum(s.id_switch_count for s in scores):12}  {excluded}",
            flush=True,
        )


def print_calibration(scene: Scene) -> None:
    middle = scene.times[-1] / 2
    first = scene.select_interval(0, middle).shift_clocks()
    second = scene.select_interval(middle, math.inf)
    print("\nCalibration from the first half, clocks off by up to a minute")
    for name, expected in first.stations.items():
        start_time = time.process_time()
        calibration = calibrate_station(
            name, expected.lens, first.recordings[name], first.create_reference_trajectory()
        )
        station = calibration.station
        clock_error = station.time_offset - expected.time_offset
        print(
            f"{name}: {math.dist(station.position, expected.position):.2f} m "
            f"(standard error {calibration.position_std:.2f} m), "
            f"{clock_error * 1000:+.0f} ms off; took {time.process_time() - start_time:.1f} s"
        )
        second = second.update_station(
            name,
            position=station.position,
            orientation_xyzw=station.orientation_xyzw,
            time_offset=clock_error,
        )
    print_accuracy(iter([("the second half, with those stations", [second])]))


def print_load(duration: float = 20) -> None:
    scene = Scene.from_simulation(16, 10, duration, fps=30)
    fusion, scans, cpu_times = Fusion(list(scene.stations.values())), scene.create_scans(), []
    for scan in scans:
        fusion.add(scan)
    results, start_time = [], time.process_time()
    for result in fusion.advance(duration):
        results.append(result)
        cpu_times.append(time.process_time() - start_time)
        start_time += cpu_times[-1]
    median, p99 = np.percentile(cpu_times, (50, 99)) * 1000
    print("\n16 stations at 30 Hz, 10 targets")
    print_accuracy(iter([("generated", [scene])]))
    print(
        f"Python: {sum(cpu_times) / duration:.1%} of one core; "
        f"{median:.2f} ms a result, {p99:.1f} ms at the 99th percentile"
    )
    with tempfile.TemporaryDirectory() as directory:
        stations = scene.write_files(Path(directory))
        command = [sys.executable, "-m", "uav_detect.cli.main", "fuse", stations]
        before = sum(os.times()[2:4])
        subprocess.run(
            [*command, "-o", f"{directory}/out.csv"], check=True, stdout=subprocess.DEVNULL
        )
        cpu_time = sum(os.times()[2:4]) - before
        print(
            f"Command line: {cpu_time:.1f} s of one core for these {duration:g} s, with its start"
        )
        if has_ros():
            print_node_load(scene.select_interval(0, 8), stations)
        else:
            print("The node is skipped: it needs ROS 2")


def print_node_load(scene: Scene, stations: Path) -> None:
    from vision_msgs.msg import Detection3DArray

    from testing.graph import RosGraphFixture
    from testing.sites.playback import publish_detections

    with RosGraphFixture() as graph:
        tracks = graph.collect_messages("tracks", Detection3DArray, raw=True)
        node = graph.start_node("fusion_node", stations=stations)
        graph.wait_for_diagnostic("fusion_node", "no station sends")
        before = node.cpu_seconds
        duration = publish_detections(graph, scene, 1_800_000_000)
        time.sleep(1.5)
        print(
            f"Node: {(node.cpu_seconds - before) / duration:.0%} of one core; "
            f"{len(tracks) / duration:.1f} results a second; "
            f"{graph.get_values('fusion_node')['late_results']} scans were late"
        )


@click.command()
@click.option("--all", "run_all", is_flag=True, help="Every station, fault and seed: 5 minutes.")
def main(run_all: bool) -> None:
    print("Generated sites")
    print_accuracy(create_generated_cases(range(100, 110 if run_all else 102)))
    if MULTIVIEW.is_dir():
        scene = Scene.from_directory(MULTIVIEW)
        print("\nThe six-camera flight")
        print_accuracy(create_recorded_cases(scene, run_all))
        print_calibration(scene)
    else:
        print("\nThe six-camera flight is skipped: it needs ../shared/data/multiview")
    print_load()


if __name__ == "__main__":
    main()
