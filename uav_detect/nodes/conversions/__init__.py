"""Conversion between ROS messages and result types."""
