"""Encounters flown all at once: point-mass vehicles, the sensor model, and the real resolver."""

import math
from dataclasses import dataclass

import numpy as np

from testing.avoidance.encounters import FIXED_WING, NMAC_HEIGHT_M, NMAC_RADIUS_M
from testing.avoidance.sensor_model import SensorModel
from uav_detect.intruder.avoidance.camera_merger import compute_rate_std
from uav_detect.intruder.avoidance.conflict_prediction import BEARING_MEASUREMENT_DTYPE
from uav_detect.intruder.avoidance.conflict_resolver import ConflictResolver
from uav_detect.intruder.avoidance.maneuver_selection import OwnState
from uav_detect.intruder.avoidance.parameters import AvoidanceParameters
from uav_detect.intruder.avoidance.threat_assessment import compute_max_miss_angle
from uav_detect.intruder.parameters import IntruderParameters

CLOSEST_TIME_S, DURATION_S, TIME_STEP_S = 50.0, 80.0, 0.5
"""A command takes effect one step after its measurement."""
RESULT_DTYPE = np.dtype(
    [
        ("is_nmac", bool),
        ("distance", float),  # the least horizontal one, in metres
        ("height_offset", float),  # at that time
        ("detection_time", float),  # before the nominal closest approach; NaN if never reported
        ("alert_time", float),  # likewise; NaN without a manoeuvre
        ("maneuver_count", int),
    ]
)

_GRAVITY_M_S2 = 9.81
_VELOCITY_TIME_CONSTANT_S, _VERTICAL_ACCELERATION_M_S2 = 1.0, 1.0
_DRAG_TIME_CONSTANT_S = 7.0  # tilts a multirotor by 8 degrees at 10 m/s
_TILT_ERROR_STD_RAD = 0.01  # of the IMU and the mounting
_RATE_LAG_S, _EXPANSION_LAG_S = 0.75, 1.5  # half of the detector's windows
_LOOKAHEAD_M = 100.0  # for the return to the original track
_SUBSTEP_COUNT = 5


@dataclass(frozen=True)
class CameraRig:
    """Level 16:9 cameras, side by side around the nose."""

    count: int = 1
    hfov_deg: float = 60.0
    width: int = 1280

    @property
    def focal_length(self):
        return self.width / 2 / math.tan(math.radians(self.hfov_deg) / 2)

    def find_cameras(self, rays):
        """Return the index of the camera that sees each of (n, 3) body-frame rays, or -1."""
        hfov, azimuths = math.radians(self.hfov_deg), np.arctan2(rays[:, 1], rays[:, 0])
        sectors = np.round(azimuths / hfov)
        depths = np.hypot(rays[:, 0], rays[:, 1]) * np.cos(azimuths - sectors * hfov)
        is_in_view = abs(rays[:, 2]) < depths * math.tan(hfov / 2) * 9 / 16
        return np.where(is_in_view & (abs(sectors) <= self.count // 2), sectors % self.count, -1)


def compute_return_velocity(position, encounter):
    """Return the (..., 3) velocity that regains the original track and height."""
    course = np.arctan2(-position[..., 1], _LOOKAHEAD_M)
    climb_rate = (encounter["own_height"] - position[..., 2]).clip(-1.5, 2.5)
    speed = encounter["own_speed"]
    return np.stack([speed * np.cos(course), speed * np.sin(course), climb_rate], axis=-1)


def create_results(shape):
    return np.full(shape, np.array((False, np.inf, 0, np.nan, np.nan, 0), RESULT_DTYPE))


def record_separation(results, offsets):
    """Update `results` with the intruders' (..., 3) offsets."""
    distances, heights = np.hypot(offsets[..., 0], offsets[..., 1]), offsets[..., 2]
    results["is_nmac"] |= (distances < NMAC_RADIUS_M) & (abs(heights) < NMAC_HEIGHT_M)
    results["height_offset"] = np.where(
        distances < results["distance"], heights, results["height_offset"]
    )
    results["distance"] = np.minimum(distances, results["distance"])


def fly_encounters(encounters, vehicle, rig, background="horizon", parameters=None, seed=0):
    """Return an array of RESULT_DTYPE for `encounters` that were sampled for CLOSEST_TIME_S."""
    count, parameters = len(encounters), parameters or AvoidanceParameters()
    fleet = Fleet(encounters, vehicle)
    cameras = _Cameras(encounters, rig, background, np.random.default_rng(seed))
    resolvers = [ConflictResolver(parameters) for _ in range(count)]
    results = create_results(count)
    plans = np.full((count, 4), np.nan)
    for time in np.arange(0, DURATION_S, TIME_STEP_S):
        commands = compute_return_velocity(fleet.positions, encounters)
        commands = np.where(np.isnan(plans[:, :3]), commands, plans[:, :3])
        measurements, is_reported = cameras.measure_intruders(time, fleet)
        for index in np.flatnonzero(is_reported | np.isfinite(plans[:, 0])):
            height, resolver = fleet.positions[index, 2], resolvers[index]
            own, previous = (
                OwnState(fleet.velocities[index], fleet.headings[index], height, True),
                resolver.maneuver,
            )
            maneuver = resolver.update_maneuver(
                time, measurements[index : index + is_reported[index]], own
            )
            plans[index] = maneuver.compute_plan(height, parameters) if maneuver else np.nan
            if maneuver and maneuver is not previous:
                results["maneuver_count"][index] += 1
        events = {"detection_time": is_reported, "alert_time": results["maneuver_count"] > 0}
        for name, has_occurred in events.items():
            results[name][has_occurred & np.isnan(results[name])] = CLOSEST_TIME_S - time
        for substep_time in np.linspace(time, time + TIME_STEP_S, _SUBSTEP_COUNT + 1)[1:]:
            fleet.advance_vehicles(commands, TIME_STEP_S / _SUBSTEP_COUNT)
            record_separation(
                results,
                encounters["position"] + encounters["velocity"] * substep_time - fleet.positions,
            )
    return results


class Fleet:
    """A multirotor keeps its heading, and a fixed wing its speed."""

    def __init__(self, encounters, vehicle):
        self._vehicle, self.headings = vehicle, np.zeros(len(encounters))
        self.positions = np.outer(encounters["own_height"], (0, 0, 1))
        self.velocities = np.outer(encounters["own_speed"], (1, 0, 0))
        self._accelerations = np.zeros(len(encounters), complex)

    def advance_vehicles(self, commands, dt):
        velocity, command = (v[:, 0] + 1j * v[:, 1] for v in (self.velocities, commands))
        is_fixed_wing = self._vehicle is FIXED_WING
        error = (
            1j * velocity * np.angle(command / velocity) if is_fixed_wing else command - velocity
        )
        demand = error / _VELOCITY_TIME_CONSTANT_S
        demand /= np.maximum(abs(demand) / self._vehicle.max_acceleration, 1)
        self._accelerations += (demand - self._accelerations) * 2 * dt / _VELOCITY_TIME_CONSTANT_S
        if is_fixed_wing:
            velocity *= np.exp(1j * (self._accelerations / velocity).imag * dt)
            self.headings = np.angle(velocity)
        else:
            velocity += self._accelerations * dt
        limit = _VERTICAL_ACCELERATION_M_S2 * dt
        climb_rate = self.velocities[:, 2] + (commands[:, 2] - self.velocities[:, 2]).clip(
            -limit, limit
        )
        self.velocities = np.column_stack([velocity.real, velocity.imag, climb_rate])
        self.positions += self.velocities * dt

    def rotate_to_body(self, vectors):
        up = np.column_stack(
            [
                self._accelerations.real,
                self._accelerations.imag,
                np.full(len(vectors), _GRAVITY_M_S2),
            ]
        )
        forward = np.column_stack([np.cos(self.headings), np.sin(self.headings), 0 * self.headings])
        if self._vehicle is FIXED_WING:
            up -= (
                _normalize_vectors(self.velocities)
                * self.velocities[:, 2:]
                * _GRAVITY_M_S2
                / np.linalg.norm(self.velocities, axis=1)[:, None]
            )
        else:
            up[:, :2] += self.velocities[:, :2] / _DRAG_TIME_CONSTANT_S
        up = _normalize_vectors(up)
        left = _normalize_vectors(np.cross(up, forward))
        return np.column_stack(
            [(vectors * axis).sum(axis=1) for axis in (np.cross(left, up), left, up)]
        )


class _Cameras:
    def __init__(self, encounters, rig, background, rng):
        self._encounters, self._rig, count = encounters, rig, len(encounters)
        self._sensor = SensorModel(background, count, rng)
        self._tilt_errors = rng.normal(0, _TILT_ERROR_STD_RAD, (count, 1))
        self._camera_indices, self._entry_times = np.full(count, -1), np.zeros(count)
        self._lagged_velocities = np.outer((1, 1), encounters["own_speed"])[..., None] * (1, 0, 0)

    def measure_intruders(self, time, fleet):
        """Return a measurement for each encounter, and whether the detector reports it."""
        encounters, focal_length = self._encounters, self._rig.focal_length
        offsets = encounters["position"] + encounters["velocity"] * time - fleet.positions
        ranges, rays = np.linalg.norm(offsets, axis=1), _normalize_vectors(offsets)
        indices = self._rig.find_cameras(fleet.rotate_to_body(rays))
        self._entry_times[(indices != self._camera_indices) | (indices < 0)] = time
        self._camera_indices = indices
        weights = -np.expm1(-TIME_STEP_S / np.array([_RATE_LAG_S, _EXPANSION_LAG_S]))
        self._lagged_velocities += (fleet.velocities - self._lagged_velocities) * weights[
            :, None, None
        ]
        relative = (encounters["velocity"] - self._lagged_velocities) / ranges[:, None]
        radial = (relative * rays).sum(axis=2)
        is_reported, sizes, times, rate_errors = self._sensor.measure_intruders(
            focal_length * encounters["extent"] / ranges,
            -radial[1],
            time - self._entry_times,
            TIME_STEP_S,
        )
        left = _normalize_vectors(np.cross((0, 0, 1), rays))
        up = np.cross(rays, left)
        measurements = np.zeros(len(rays), BEARING_MEASUREMENT_DTYPE)
        measurements["ray"] = _normalize_vectors(rays + self._tilt_errors * up)
        errors = (rate_errors[0, :, None] * left + rate_errors[1, :, None] * up) / focal_length
        measurements["rate"] = relative[0] - radial[0, :, None] * rays + errors
        measurements["rate_std"] = compute_rate_std(focal_length)
        measurements["angular_size"], measurements["time_to_collision"] = (
            sizes / focal_length,
            times,
        )
        miss_angles = np.linalg.norm(measurements["rate"], axis=1) * times
        measurements["is_threat"] = (times < IntruderParameters().warning_time) & (
            miss_angles < compute_max_miss_angle(measurements["angular_size"], True)
        )
        return measurements, is_reported


def _normalize_vectors(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
