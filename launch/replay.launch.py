"""Either detector on a rosbag, in simulated time, with no frame lost. Ends with the bag."""

from uav_detect.errors import UavDetectError, format_name_hint
from uav_detect.nodes.launch_actions import COMMON_ARGUMENTS, build_description

AVOIDANCE = "avoidance_node"
DETECTORS = ("ground", "intruder")
ARGUMENTS = {
    "bag": "A rosbag; a video or an image directory also works",
    "detector": "ground (the default) or intruder",
    "topic": "The image topic, in a bag that has several",
    "imu_topic": "The IMU topic, in a bag that has several",
}


def add_nodes(group, bag, detector, topic, imu_topic, **arguments):
    if not bag:
        raise UavDetectError("give bag:=<a rosbag>")
    detector = (detector or "ground").removesuffix("_detector_node")
    if detector not in DETECTORS:
        raise UavDetectError(f"no detector '{detector}'; {format_name_hint(detector, DETECTORS)}")
    namespace, is_onboard = arguments["namespace"], detector == "intruder"
    avoidance = group.read_values(AVOIDANCE, namespace, [arguments["params"]] * is_onboard)
    group.add_camera_and_detector(
        f"{detector}_detector_node",
        source=bag,
        camera_overrides={
            "replay": True,
            "topic": topic,
            "imu_topic": imu_topic,
            "wait_for_advisory": is_onboard,
        },
        detector_overrides={"replay": True, "use_sim_time": True},
        is_params_used=bool(avoidance),
        **arguments,
    )
    if is_onboard:
        overrides = {"cameras": "", "replay": True, "use_sim_time": True}
        group.add_node(AVOIDANCE, namespace, avoidance | overrides)


def generate_launch_description():
    return build_description(ARGUMENTS | COMMON_ARGUMENTS, add_nodes)
