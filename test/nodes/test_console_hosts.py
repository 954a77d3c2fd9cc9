"""The station and the console on different hosts."""

import subprocess
import sys
import time

from testing import footage
from testing.console import PLAIN_SKY_PARAMETERS, render_plain_sky
from testing.graph import STARTUP_TIMEOUT_S
from testing.processes import wait_until

MAX_IDLE_BYTES_PER_S = 30_000  # well below a stream of images
PRINT_HEALTH = """
import json, urllib.request
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
print(*(c["health"] for c in json.load(opener.open("http://127.0.0.1:8080/api/state"))["cameras"]))
"""


def start_node(host, node, *remap_rules, **parameters):
    arguments = [item for rule in remap_rules for item in ("-r", rule)]
    arguments += [item for pair in parameters.items() for item in ("-p", "{}:={}".format(*pair))]
    module = f"uav_detect.nodes.{node}"
    return host.start_process(sys.executable, "-m", module, "--ros-args", *arguments)


def test_a_remote_station_sends_images_only_for_the_incident(network, tmp_path):
    (console_host, station_host, _), data = network[1], tmp_path / "data"

    def start_camera(has_drone):
        source = footage.write_image_directory(
            tmp_path / str(has_drone), render_plain_sky(has_drone)
        )
        return start_node(
            station_host, "camera_node", "__ns:=/gate", source=source, fps=15, loop="true"
        )

    def is_station_heard():
        time.sleep(0.5)
        command = [*console_host.enter, sys.executable, "-c", PRINT_HEALTH]
        return subprocess.check_output(command, text=True).strip() in ("ok", "warning")

    def measure_bytes_per_second():
        byte_count = station_host.get_bytes_sent()
        time.sleep(2)
        return (station_host.get_bytes_sent() - byte_count) / 2

    console = start_node(console_host, "console_node", data_directory=data)
    # Every track alerts, so that nothing depends on the model.
    rules = "__ns:=/gate", "detections:=alerts", "alerts:=unused"
    start_node(station_host, "ground_detector_node", *rules, **PLAIN_SKY_PARAMETERS)
    camera = start_camera(has_drone=False)
    wait_until(lambda: "the console is at" in console.output, STARTUP_TIMEOUT_S)
    wait_until(is_station_heard, STARTUP_TIMEOUT_S, "the station")
    wait_until(
        lambda: measure_bytes_per_second() < MAX_IDLE_BYTES_PER_S, description="an idle link"
    )
    camera.terminate_and_wait()
    start_camera(has_drone=True)
    wait_until(lambda: list(data.glob("media/*.crop.jpg")), STARTUP_TIMEOUT_S, "the crop")
