"""Conversion of ROS messages, without ROS."""
