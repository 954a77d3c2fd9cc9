"""The operator console: incidents, storage, notifications and the web page. It has no ROS."""
