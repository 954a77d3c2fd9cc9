"""One encounter with images in the loop: JSBSim, rendering, the detector and the advisory."""

import math

import numpy as np

from testing.avoidance.fast_time import compute_return_velocity, create_results, record_separation
from testing.avoidance.flight_dynamics import FlightModel
from testing.avoidance.panorama_scene import PanoramaScene
from uav_detect import IntruderParameters
from uav_detect.geometry.camera_model import CameraModel
from uav_detect.intruder.avoidance.camera_report import Odometry
from uav_detect.intruder.avoidance.collision_avoidance import CollisionAvoidance
from uav_detect.intruder.avoidance.parameters import AvoidanceParameters
from uav_detect.io.frame import NANOSECONDS_PER_S, Frame
from uav_detect.motion.imu_sample import ImuSample
from uav_detect.pipelines.intruder import IntruderPipeline

_FRAME_PERIOD_S, _IMU_SAMPLES_PER_FRAME = 0.1, 5
_FINAL_TIME_S = 6.0  # flown past the nominal closest approach, and then until the range opens
_MATCH_MARGIN_PX = 5.0
_GUST_STD_M_S, _GUST_TIME_CONSTANT_S = 0.5, 2.0
_GYRO_BIAS_STD_RAD_S, _GYRO_NOISE_STD_RAD_S = 0.002, 0.003


def fly_encounter(
    encounter, vehicle, panorama, closest_time, seed, image_size=(1280, 720), hfov_deg=60.0
):
    """Return a record of RESULT_DTYPE. Each command takes effect one frame after its image."""
    rng, result = np.random.default_rng(seed), create_results(())
    camera = CameraModel.from_field_of_view(*image_size, math.radians(hfov_deg))
    scene = PanoramaScene(panorama, camera, encounter["extent"], rng)
    model = FlightModel(vehicle, encounter["own_speed"], encounter["own_height"])
    pipeline, avoidance = (
        IntruderPipeline(IntruderParameters()),
        CollisionAvoidance(AvoidanceParameters()),
    )
    gust, gyro_bias, samples = np.zeros(3), rng.normal(0, _GYRO_BIAS_STD_RAD_S, 3), []
    command, course, stamp = np.array([encounter["own_speed"], 0, 0]), 0.0, 0.0
    while True:
        offset = encounter["position"] + encounter["velocity"] * stamp - model.position
        record_separation(result, offset)
        is_opening = offset @ (encounter["velocity"] - model.velocity) > 0
        if stamp > closest_time + _FINAL_TIME_S and is_opening:
            return result
        attitude = model.attitude.as_matrix()
        image = scene.render_image(attitude, offset, encounter["velocity"], stamp)
        frame = Frame(
            image, round(stamp * NANOSECONDS_PER_S), camera_model=camera, imu_samples=tuple(samples)
        )
        pipeline.process_frame(frame)
        if _is_reported(pipeline.report, offset @ attitude, encounter["extent"]):
            result["detection_time"] = np.fmax(result["detection_time"], closest_time - stamp)
        heading, (north, west, up) = math.atan2(attitude[1, 0], attitude[0, 0]), model.velocity
        forward = complex(north, west) * np.exp(-1j * heading)
        avoidance.add_odometry(
            Odometry(frame.stamp, model.position[2], forward.real, forward.imag, up)
        )
        advisory = avoidance.add_report("", pipeline.report)

        samples, dt = [], _FRAME_PERIOD_S / _IMU_SAMPLES_PER_FRAME
        for _ in range(_IMU_SAMPLES_PER_FRAME):
            gust += -gust * dt / _GUST_TIME_CONSTANT_S + rng.normal(
                0, _GUST_STD_M_S * math.sqrt(2 * dt / _GUST_TIME_CONSTANT_S), 3
            )
            model.fly_velocity(command, dt, gust)
            rate = model.angular_velocity + gyro_bias + rng.normal(0, _GYRO_NOISE_STD_RAD_S, 3)
            samples.append(ImuSample(stamp := stamp + dt, rate, model.attitude.as_quat()))

        command = compute_return_velocity(model.position, encounter)
        if advisory.maneuver_id:
            if advisory.maneuver_id > result["maneuver_count"]:  # as mavlink_node does
                result["maneuver_count"], course = advisory.maneuver_id, heading - advisory.turn
                result["alert_time"] = np.fmax(result["alert_time"], closest_time - stamp)
            command = np.array(
                [
                    advisory.speed * math.cos(course),
                    advisory.speed * math.sin(course),
                    advisory.climb_rate,
                ]
            )


def _is_reported(report, offset, extent):
    """Return whether a track with a rate lies on the intruder at `offset` in the body frame."""
    (x, y, z), tracks = offset, report.intruders[np.isfinite(report.intruders["azimuth_rate"])]
    errors = np.hypot(
        tracks["azimuth"] + math.atan2(y, x), tracks["elevation"] - math.atan2(z, math.hypot(x, y))
    )
    limit = extent / 2 / np.linalg.norm(offset) + _MATCH_MARGIN_PX / report.focal_length
    return (errors < limit).any()
