"""Child processes with captured output, which end with their context."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path


def wait_until(condition, timeout=30.0, description="the condition"):
    """Return the condition's value once it is true."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {description}")
        time.sleep(0.01)
    return value


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Process(subprocess.Popen):
    def __init__(self, arguments, environment=None, **options):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        super().__init__(
            [str(argument) for argument in arguments],
            env={**os.environ, **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            **options,
        )

    @property
    def output(self):
        return Path(self._log.name).read_text(errors="replace")

    def read_status_field(self, name):
        """Return a number from /proc/<pid>/status, such as Threads, or VmRSS in kB."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))

    @property
    def cpu_seconds(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def terminate_and_wait(self):
        self.send_signal(signal.SIGCONT)
        self.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.wait(5)
        self.kill()
        self.wait()

    def __exit__(self, *_):
        self.terminate_and_wait()
