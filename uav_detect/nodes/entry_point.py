"""The console script of every node. It runs before the node's imports, which take a second."""

import gc
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

from uav_detect.nodes import EXIT_BAD_INPUT
from uav_detect.runtime.allocator import IMPORT_GC_THRESHOLD
from uav_detect.runtime.ros_environment import has_ros


def main() -> None:
    """Run the node that the script is named after."""
    # A node that is stopped during its imports has nothing to close and no error to report.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: os._exit(0))
    if not has_ros():
        print("error: the nodes need ROS 2 with vision_msgs: source yours", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)
    gc.set_threshold(IMPORT_GC_THRESHOLD)
    import_module(f"uav_detect.nodes.{Path(sys.argv[0]).name}").main()
