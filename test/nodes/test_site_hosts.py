"""A site on three hosts: network namespaces on an isolated bridge."""

import json
import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from testing.graph import STARTUP_TIMEOUT_S
from testing.processes import wait_until
from uav_detect.io.site_file import SiteFile, StationEntry
from uav_detect.sim.synthetic.station_network import create_station_ring

WIDTH, HEIGHT, FPS = 480, 270, 15
# After 20 s the DDS lease expires, and discovery must run again.
OUTAGE_DURATION_S = float(os.getenv("UAV_DETECT_CUT_FOR", "0"))


def start_station(host, site, name, runs_fusion):
    """Use the launch file where `ros2 launch` is available, else start the same nodes directly."""
    if shutil.which("ros2") and os.getenv("AMENT_PREFIX_PATH"):
        launch = Path(__file__).parents[2] / "launch" / "site.launch.py"
        arguments = f"site:={site}", f"host:={name}_pc", "console:=false"
        return [host.start_process("ros2", "launch", launch, *arguments)]
    nodes = [("ground_detector_node", "-r", f"__ns:=/{name}")]
    nodes += [("fusion_node", "-p", f"stations:={site}")] if runs_fusion else []
    return [
        host.start_process(
            sys.executable, "-m", f"uav_detect.nodes.{node}", "--ros-args", *arguments
        )
        for node, *arguments in nodes
    ]


def test_tracking_continues_through_a_host_outage(network, tmp_path):
    switch, hosts = network
    site, entries = tmp_path / "site.yaml", {}
    for station in create_station_ring(3, np.random.default_rng(1)):
        station = replace(station, lens=station.lens.scale_to_size(WIDTH, HEIGHT))
        launch = {"host": f"{station.name}_pc", "image_topic": "image_raw"}
        entries[station.name] = StationEntry(
            station.name, station.lens, launch=launch
        ).replace_pose(station)
    site.write_text(SiteFile(site, entries, fusion_host="cam0_pc").format_yaml(tmp_path))
    script, processes = Path(__file__).with_name("site_host.py"), []
    for host, name in zip(hosts, entries, strict=True):
        runs_fusion = name == "cam0"
        processes.append(
            host.start_process(sys.executable, script, site, name, *["monitor"] * runs_fusion)
        )
        processes += start_station(host, site, name, runs_fusion)

    def get_records(key):
        lines = processes[0].output.split("\n")[:-1]
        return [row for row in (json.loads(x) for x in lines if x.startswith("{")) if key in row]

    def wait_for_status(message, timeout=STARTUP_TIMEOUT_S):
        """Wait for these diagnostics, and then for two more seconds of tracks."""
        try:
            wait_until(
                lambda: [row["status"] for row in get_records("status")[-1:]] == [message],
                timeout,
                message,
            )
            since = time.time()
            wait_until(
                lambda: any(row["time"] > since + 2 for row in get_records("id")),
                STARTUP_TIMEOUT_S,
                "tracks",
            )
        except TimeoutError as error:
            pytest.fail("\n".join([str(error), *(process.output[-1500:] for process in processes)]))

    wait_for_status("fusing 3 stations")
    initial_byte_count, start_time = hosts[1].get_bytes_sent(), time.time()
    switch.run_script("ip link set port2 down")
    wait_for_status("cam2 has stopped sending", 10)
    time.sleep(OUTAGE_DURATION_S)
    switch.run_script("ip link set port2 up")
    wait_for_status("fusing 3 stations", 30)

    tracks = [row for row in get_records("id") if row["time"] > start_time]
    assert len({row["id"] for row in tracks}) == 1
    assert np.diff([row["time"] for row in tracks]).max() < 1
    assert np.median([row["error"] for row in tracks]) < 0.5
    rate = (hosts[1].get_bytes_sent() - initial_byte_count) / (time.time() - start_time)
    assert 1000 < rate < WIDTH * HEIGHT * FPS / 50
