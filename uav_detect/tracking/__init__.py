"""Measurement and tracking of targets in the image, shared by both detectors."""
