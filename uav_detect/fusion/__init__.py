"""Fusion of several stations' detections into 3D tracks, and station calibration.

Unless stated otherwise, positions are east-north-up (ENU) in metres and rays are ENU unit vectors.
"""
