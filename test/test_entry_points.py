import subprocess
import sys


def test_a_node_without_ros_says_what_is_missing():
    script = (
        "import sys; sys.modules['rclpy'] = None; sys.argv[0] = 'camera_node'\n"
        "from uav_detect.nodes.entry_point import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("error: the nodes need ROS 2")


def test_imports_change_no_environment_variable_or_signal_handler():
    script = """
import gc, importlib.util, os, signal, sys
import cv2, numba, threadpoolctl  # OpenCV's own loader changes LD_LIBRARY_PATH
def get_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), handlers, gc.get_threshold()
os.environ.pop("OMP_NUM_THREADS", None)
sys.argv[0], initial_state = "-m", get_state()
import uav_detect.cli.commands.ground, uav_detect.nodes.entry_point
if importlib.util.find_spec("rclpy"):
    import uav_detect.nodes.camera_node, uav_detect.nodes.ground_detector_node
assert get_state() == initial_state
"""
    subprocess.run([sys.executable, "-c", script], check=True)
