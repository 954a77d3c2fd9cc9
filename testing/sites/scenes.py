"""Sites with ground truth, and fault injection."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from testing.sites.scoring import PositionScore, is_detected_at, score_positions
from uav_detect.fusion.calibration.reference_trajectory import ReferenceTrajectory
from uav_detect.fusion.fusion import Fusion
from uav_detect.fusion.results import FusionResult
from uav_detect.fusion.station import BearingScan, Observations, Station
from uav_detect.geometry.geodesy import Origin
from uav_detect.io.detection_log import read_observations
from uav_detect.io.gps_log import read_gps_log
from uav_detect.io.site_file import SiteFile, StationEntry, read_site
from uav_detect.sim.synthetic.station_network import (
    Trajectory,
    add_false_positives,
    create_random_trajectory,
    create_station_ring,
    simulate_observations,
)


@dataclass(frozen=True)
class Scene:
    """The methods that modify a scene return a copy."""

    stations: dict[str, Station]
    """As in the station file, faults included."""
    recordings: dict[str, Observations]
    times: np.ndarray
    true_positions: np.ndarray
    """(times, targets, 3)."""
    visibility: dict[str, np.ndarray]
    """A (times, targets) mask for each station."""

    @classmethod
    def from_directory(cls, directory: Path) -> "Scene":
        stations = {s.name: s for s in read_site(directory / "stations.yaml").stations()}
        recordings = {n: read_observations(directory, n, s.lens) for n, s in stations.items()}
        trajectory = read_gps_log(directory / "gps.csv")[0]
        times = trajectory.times
        visibility = {n: is_detected_at(times, r.stamps)[:, None] for n, r in recordings.items()}
        return cls(stations, recordings, times, trajectory.positions[:, None], visibility)

    @classmethod
    def from_simulation(
        cls,
        station_count: int,
        target_count: int,
        duration: float = 30,
        seed: int = 0,
        *,
        bird_count: int = 0,
        occluded_fraction: float = 0,
        radius: float = 90,
        speed: float = 8,
        **camera_options: float,
    ) -> "Scene":
        """Each station also sees `bird_count` birds that no other station sees."""
        rng = np.random.default_rng(seed)
        stations = {s.name: s for s in create_station_ring(station_count, rng, radius)}
        targets = [create_random_trajectory(rng, radius, speed) for _ in range(target_count)]
        times = np.arange(1, round(duration * 5)) / 5
        recordings, visibility = {}, {}
        for name, station in stations.items():
            visible = [_add_occlusions(target, occluded_fraction, rng) for target in targets]
            birds = [create_random_trajectory(rng, radius, speed) for _ in range(bird_count)]
            options = {"fps": rng.choice([15, 25, 30, 60]), **camera_options}
            recordings[name] = simulate_observations(
                station, visible + birds, duration, rng, **options
            )
            masks = [station.is_in_view(target(times)) for target in visible]
            visibility[name] = np.reshape(masks, (-1, len(times))).T
        positions = np.reshape([target(times) for target in targets], (-1, len(times), 3))
        return cls(stations, recordings, times, positions.swapaxes(0, 1), visibility)

    def rotate_station(self, name: str, degrees: float, axis: str = "yaw") -> "Scene":
        station = self.stations[name]
        axes = {"yaw": (0, 0, 1), "pitch": station.rotation[:, 0], "roll": station.rotation[:, 2]}
        error = Rotation.from_rotvec(np.multiply(axes[axis], math.radians(degrees)))
        orientation = error * Rotation.from_quat(station.orientation_xyzw)
        return self.update_station(name, orientation_xyzw=tuple(orientation.as_quat().tolist()))

    def displace_station(self, name: str) -> "Scene":
        """Move it by 33 m and rotate it by 15 degrees. Its detections no longer count."""
        position = tuple(np.add(self.stations[name].position, (20, -25, 8)).tolist())
        scene = self.rotate_station(name, 15).update_station(name, position=position)
        return scene.remove_visibility(name)

    def update_station(self, name: str, **fields: object) -> "Scene":
        station = replace(self.stations[name], **fields)
        return replace(self, stations=self.stations | {name: station})

    def remove_visibility(self, name: str) -> "Scene":
        return replace(self, visibility={n: m for n, m in self.visibility.items() if n != name})

    def select_stations(self, *names: str) -> "Scene":
        stations, recordings, visibility = (
            {name: values[name] for name in names}
            for values in (self.stations, self.recordings, self.visibility)
        )
        return replace(self, stations=stations, recordings=recordings, visibility=visibility)

    def add_clutter(self, frame_fraction: float = 0.2) -> "Scene":
        rng = np.random.default_rng(0)
        recordings = {
            name: add_false_positives(recording, self.stations[name].lens, frame_fraction, rng)
            for name, recording in self.recordings.items()
        }
        return replace(self, recordings=recordings)

    def select_interval(self, start: float, end: float) -> "Scene":
        recordings = {
            name: Observations(*(column[(r.stamps >= start) & (r.stamps < end)] for column in r))
            for name, r in self.recordings.items()
        }
        rows = (self.times >= start) & (self.times < end)
        masks = {name: mask[rows] for name, mask in self.visibility.items()}
        return Scene(self.stations, recordings, self.times[rows], self.true_positions[rows], masks)

    def shift_clocks(self, seed: int = 0) -> "Scene":
        """Shift each station's stamps by up to a minute, and compensate in its time_offset."""
        offsets = np.random.default_rng(seed).uniform(-60, 60, len(self.stations)).round(3).tolist()
        scene, recordings = self, {}
        for (name, recording), offset in zip(self.recordings.items(), offsets, strict=True):
            scene = scene.update_station(name, time_offset=offset)
            recordings[name] = recording._replace(stamps=recording.stamps - offset)
        return replace(scene, recordings=recordings)

    def create_reference_trajectory(self) -> ReferenceTrajectory:
        return ReferenceTrajectory(self.times, self.true_positions[:, 0])

    def create_scans(self) -> list[BearingScan]:
        scans = (s.create_scans(self.recordings[name]) for name, s in self.stations.items())
        return sorted((scan for some in scans for scan in some), key=lambda scan: scan.time)

    def run_fusion(self) -> list[FusionResult]:
        return list(Fusion(list(self.stations.values())).replay_scans(self.create_scans()))

    def score_results(self, results: list[FusionResult] | None = None) -> PositionScore:
        is_expected = np.sum(list(self.visibility.values()), axis=0) >= 2
        results = results or self.run_fusion()
        return score_positions(results, self.times, self.true_positions, is_expected)

    def write_files(
        self, directory: Path, origin: Origin | None = None, *, has_poses: bool = True
    ) -> Path:
        """Write the station file and a CSV for each station, and return the former's path."""
        entries = {
            name: StationEntry(name, s.lens).replace_pose(s if has_poses else None)
            for name, s in self.stations.items()
        }
        path = directory / "stations.yaml"
        path.write_text(SiteFile(path, entries, origin).format_yaml(directory))
        for name, recording in self.recordings.items():
            rows = np.column_stack([recording.stamps, recording.pixels])
            np.savetxt(directory / f"{name}.csv", rows, "%.6f", ",", header="time,x,y", comments="")
        return path


def _add_occlusions(
    trajectory: Trajectory, fraction: float, rng: np.random.Generator
) -> Trajectory:
    rate, phase = rng.uniform(0.2, 0.6), rng.uniform(0, 2 * math.pi)

    def compute_positions(times: np.ndarray) -> np.ndarray:
        is_occluded = np.sin(times * rate + phase) > math.cos(math.pi * fraction)
        return np.where(is_occluded[:, None], np.nan, trajectory(times))

    return compute_positions
