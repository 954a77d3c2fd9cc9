import cv2
import numpy as np

from testing.cross_images import create_cross_frame
from uav_detect.training.intruder.annotated_images import EncodedImage, annotate_frame
from uav_detect.training.intruder.augmentation import Augmenter


def create_images(count):
    rng = np.random.default_rng(2)
    originals = [EncodedImage(annotate_frame(create_cross_frame(rng))) for _ in range(6)]
    return list(Augmenter([originals], rng).map_images(lambda image, _: image, count, "test"))


def test_labels_follow_their_aircraft_through_augmentation():
    correlations = {False: [], True: []}
    for annotated in create_images(60):
        grey = np.atleast_3d(annotated.image).mean(axis=2)
        for box, silhouette, _, is_pasted in annotated.aircraft:
            left, top, width, height = np.round(box).astype(int)
            patch = grey[top : top + height, left : left + width]
            expected = cv2.resize(silhouette, patch.shape[::-1])
            correlations[is_pasted].append(abs(np.corrcoef(patch.ravel(), expected.ravel())[0, 1]))
    assert min(correlations[False]) > 0.5
    assert np.median(correlations[True]) > 0.8


def test_the_images_depend_on_the_seed_alone(monkeypatch):
    expected = create_images(8)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(3))
    for first, second in zip(expected, create_images(8), strict=True):
        np.testing.assert_array_equal(first.image, second.image)
