"""An aircraft's cameras, their intruder detectors, the advisory, and the autopilot's link."""

from uav_detect.errors import UavDetectError
from uav_detect.intruder.avoidance.parameters import AvoidanceParameters
from uav_detect.nodes.launch_actions import COMMON_ARGUMENTS, SOURCE_ARGUMENTS, build_description

AVOIDANCE, MAVLINK = "avoidance_node", "mavlink_node"
ARGUMENTS = {
    "cameras": "Names of several cameras, such as front,left. {camera} in source, image_topic and "
    "camera_info_url stands for each",
    "imu_topic": "The IMU's topic, in place of imu",
    "connection": "The autopilot's MAVLink connection, such as udpin:127.0.0.1:14540",
    "allow_control": "true to fly the escape, and not only warn",
}


def add_nodes(group, namespace, params, cameras, imu_topic, connection, allow_control, **inputs):
    avoidance, mavlink = (group.read_values(n, namespace, [params]) for n in (AVOIDANCE, MAVLINK))
    has_own_values = bool(avoidance or mavlink)
    avoidance |= {"cameras": cameras} if cameras else {}
    mavlink |= {"connection": connection} if connection else {}
    if allow_control:
        if allow_control.lower() not in ("true", "false"):
            raise UavDetectError(f"allow_control:= must be true or false, not '{allow_control}'")
        mavlink["allow_control"] = allow_control.lower() == "true"
    if mavlink.get("allow_control") and not mavlink.get("connection"):
        raise UavDetectError("allow_control needs connection:=<a MAVLink connection>")

    names = AvoidanceParameters(cameras=avoidance.get("cameras", "")).camera_names
    shared_input = inputs["source"] or inputs["image_topic"]
    if len(names) > 1 and shared_input and "{camera}" not in shared_input:
        raise UavDetectError("with several cameras, source:= or image_topic:= must hold {camera}")
    imu = (
        imu_topic
        if imu_topic.startswith("/")
        else group.resolve_address(namespace, imu_topic or "imu")
    )
    for name in names:
        group.add_camera_and_detector(
            "intruder_detector_node",
            namespace=name
            if name.startswith("/")
            else "/".join(filter(None, (namespace.rstrip("/"), name))),
            params=params,
            is_params_used=has_own_values,
            remappings=[("imu", imu)] if name or imu_topic else [],
            **{key: value.replace("{camera}", name.strip("/")) for key, value in inputs.items()},
        )
    group.add_node(AVOIDANCE, namespace, avoidance)
    if mavlink.get("connection"):
        group.add_node(MAVLINK, namespace, mavlink)


def generate_launch_description():
    return build_description(SOURCE_ARGUMENTS | COMMON_ARGUMENTS | ARGUMENTS, add_nodes)
