"""The ROS 2 nodes. Nothing outside this package imports rclpy."""

EXIT_BAD_INPUT = 2
"""The exit status of a node that would fail in the same way if it were restarted."""
