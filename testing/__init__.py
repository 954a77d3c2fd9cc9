"""Real ROS 2 processes, a real RTSP server and generated footage, for benchmarks and tests."""
