"""Real flights at a greater range. Without them, a small size alone would imply a bird."""

from dataclasses import replace

import cv2
import numpy as np

from uav_detect.detection import Box
from uav_detect.io.sources.video import VideoSource

SCALES = (0.3, 0.8)
_NOISE_STDS = (0.0, 1.2)  # grey levels; averaging has removed most of the sensor's
_JPEG_QUALITIES = (70, 100)


def read_grey_frames(clip):
    """Yield the (image, stamp, labels) of each frame."""
    labels = clip.read_labels()
    for frame in VideoSource(clip.path).read_frames():
        yield frame.convert_to_grey(), frame.stamp, labels.get(frame.number, [])


def reduce_frames(frames, scale, rng):
    """Yield each (image, stamp, labels) at `scale`, with new noise and compression."""
    noise_std, quality = rng.uniform(*_NOISE_STDS), int(rng.integers(*_JPEG_QUALITIES))
    for image, stamp, labels in frames:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        noise = noise_std * rng.standard_normal(image.shape[:2], np.float32)
        image = cv2.add(image, np.dstack([noise] * image[0, 0].size), dtype=cv2.CV_8U)
        _, data = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))
        labels = [replace(label, box=Box(*np.multiply(label.box, scale))) for label in labels]
        yield cv2.imdecode(data, cv2.IMREAD_UNCHANGED), stamp, labels
