"""The stations of a site, their fusion and the console, from one station file."""

from pathlib import Path

from uav_detect.console.parameters import ConsoleParameters
from uav_detect.errors import UavDetectError, format_name_hint
from uav_detect.io.site_file import read_site
from uav_detect.io.sources.credentials import SECRET_VARIABLE_PREFIX, expand_variables
from uav_detect.nodes.launch_actions import CAMERA, build_description
from uav_detect.pipelines.parameter_files import validate_section_addresses

DETECTOR, FUSION, CONSOLE = "ground_detector_node", "fusion_node", "console_node"
ARGUMENTS = {
    "site": "The station file",
    "host": "Start only what the file assigns to this host; everything if empty",
    "namespace": "A namespace for the whole site",
    "params": "A parameter file or preset for every node; a station's own params go on top",
    "console": "false to start no console; it runs on the fusion_host",
    "port": "The console's port",
    "data_directory": "The console's data directory",
    "webhook_url": "Where the console posts its events",
    "mqtt_url": "The console's MQTT broker",
    "cot_url": "The console's TAK server",
}


def add_console(group, namespace, params, arguments):
    values = group.read_values(CONSOLE, namespace, [params])
    values |= {name: value for name, value in arguments.items() if value}
    if isinstance(port := values.get("port"), str):
        if not port.isdecimal():
            raise UavDetectError(f"port:= must be a number, not '{port}'")
        values["port"] = int(port)
    # Through the environment: launch would write the URLs to a parameter file in /tmp.
    secrets = {}
    for name, declaration in ConsoleParameters.get_declarations().items():
        if declaration.is_secret_url and values.get(name):
            variable = f"{SECRET_VARIABLE_PREFIX}_{name.upper()}"
            secrets[variable], values[name] = expand_variables(values[name]), f"${{{variable}}}"
    group.add_node(CONSOLE, namespace, values, is_required=False, secrets=secrets)


def add_nodes(group, site, host, namespace, params, console, **console_arguments):
    if console.lower() not in ("", "true", "false"):
        raise UavDetectError(f"console:= must be true or false, not '{console}'")
    if not site:
        raise UavDetectError("give site:=<station file>")
    site_file = read_site(Path(site).expanduser().absolute())
    entries, fusion_host = site_file.entries, site_file.fusion_host
    hosts = {entry.launch.get("host", "") for entry in entries.values()} | {fusion_host}
    if host and host not in hosts:
        hint = format_name_hint(host, hosts - {""}) if any(hosts) else "it names no hosts"
        raise UavDetectError(f"{site} gives nothing to host '{host}'; {hint}")

    namespaces = {
        name: f"{namespace.rstrip('/')}/{name}" if namespace else name for name in entries
    }
    addresses = [group.resolve_address(namespace, node) for node in (FUSION, CONSOLE)]
    addresses += [
        group.resolve_address(station_namespace, executable)
        for station_namespace in namespaces.values()
        for executable in (CAMERA, DETECTOR)
    ]
    if params:
        validate_section_addresses(params, addresses)

    for name, entry in entries.items():
        arguments = dict(entry.launch)
        is_local = arguments.pop("host", fusion_host) == host or not host
        # A station with neither key is started by other means.
        if is_local and arguments.keys() & {"source", "image_topic"}:
            group.add_camera_and_detector(
                DETECTOR,
                namespace=namespaces[name],
                site_params=params,
                device_size=entry.size,
                is_required=False,
                **arguments,
            )
    # Before calibration there is nothing to fuse, but the stations must run to record the flight.
    has_poses = any(entry.station for entry in entries.values())
    is_fusion_host, has_console = host in ("", fusion_host), console.lower() != "false"
    if is_fusion_host and has_console:
        add_console(group, namespace, params, console_arguments | {"stations": str(site_file.path)})
    if is_fusion_host and (has_poses or not group.actions):
        values = group.read_values(FUSION, namespace, [params])
        group.add_node(FUSION, namespace, values | {"stations": str(site_file.path)})


def generate_launch_description():
    return build_description(ARGUMENTS, add_nodes)
