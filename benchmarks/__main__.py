"""Runs every benchmark, or those named, one after another: `make benchmark`."""

import os
import platform
import subprocess
import sys
import time
from pathlib import Path

from uav_detect.errors import format_name_hint

DIRECTORY = Path(__file__).parent


def main(requested_names):
    scripts = (path for path in DIRECTORY.glob("[!_]*.py") if '== "__main__"' in path.read_text())
    known_names = sorted(path.stem for path in scripts)
    for name in set(requested_names) - set(known_names):
        sys.exit(f"no benchmark '{name}'; {format_name_hint(name, known_names)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    failed_names = []
    for name in requested_names or known_names:
        print(f"\n== python -m benchmarks.{name}", flush=True)
        start_time = time.monotonic()
        command = [sys.executable, "-m", f"benchmarks.{name}"]
        if subprocess.run(command, cwd=DIRECTORY.parent, check=False).returncode:
            failed_names.append(name)
        print(f"({time.monotonic() - start_time:.0f} s)")
    if failed_names:
        sys.exit(f"failed: {', '.join(failed_names)}")


if __name__ == "__main__":
    main(sys.argv[1:])
