"""Several hosts on one machine: network namespaces on an isolated bridge."""

import shutil
import signal
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from testing.processes import Process, wait_until

SUBNET_DISCOVERY = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_LOCALHOST_ONLY": "0"}


class VirtualHost:
    """Namespaces, held open by a sleeping process."""

    def __init__(self, stack, *unshare):
        self._stack = stack
        holder = stack.enter_context(Process([*unshare, "sh", "-c", "echo up; exec sleep 900"]))
        wait_until(lambda: "up" in holder.output.split() or holder.poll() is not None)
        if holder.poll() is not None:
            pytest.skip(f"cannot make namespaces here: {holder.output.strip()}")
        self.pid = holder.pid
        self.enter = ["nsenter", "-t", str(self.pid), "-U", "-n", "-m", "--preserve-credentials"]

    def run_script(self, script):
        process = subprocess.run([*self.enter, "sh", "-ec", script], capture_output=True, text=True)
        if process.returncode:
            pytest.skip(f"cannot build a network here: {process.stderr.strip()}")

    def start_process(self, *command):
        process = self._stack.enter_context(Process([*self.enter, *command], SUBNET_DISCOVERY))
        # On SIGTERM, launch would leave its nodes running.
        self._stack.callback(lambda: (process.send_signal(signal.SIGINT), process.wait(30)))
        return process

    def get_bytes_sent(self):
        lines = Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()
        return next(int(line.partition(":")[2].split()[8]) for line in lines if "wire:" in line)


@contextmanager
def create_network(tmp_path):
    """Yield the switch and three hosts, or skip the test."""
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("needs unshare, nsenter and ip")
    with ExitStack() as stack:
        switch = VirtualHost(stack, "unshare", "-r", "-n", "-m")
        switch.run_script("ip link add switch type bridge mcast_snooping 0; ip link set switch up")
        hosts = [VirtualHost(stack, *switch.enter, "unshare", "-n", "-m") for _ in range(3)]
        for index, host in enumerate(hosts):
            switch.run_script(
                f"ip link add port{index} type veth peer name wire netns {host.pid};"
                f"ip link set port{index} master switch up"
            )
            # With one machine id, Fast DDS would go through shared memory and not the network.
            machine_id = tmp_path / f"id{index}"
            machine_id.write_text(uuid.uuid4().hex + "\n")
            host.run_script(
                "mount -t tmpfs tmpfs /dev/shm;"
                f"[ ! -e /etc/machine-id ] || mount --bind '{machine_id}' /etc/machine-id;"
                f"ip address add 192.0.2.{index + 1}/24 dev wire;"
                "ip link set lo up; ip link set wire up; ip route add default dev wire"
            )
        yield switch, hosts
