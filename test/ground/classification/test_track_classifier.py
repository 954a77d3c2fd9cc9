import numpy as np
import pytest

from testing.footage import create_four_class_scene
from uav_detect import Box, GroundDetector, GroundParameters, UavDetectError
from uav_detect.ground.classification.class_estimate import ClassEstimate
from uav_detect.ground.classification.format1_features import TrackFeatureHistory
from uav_detect.imaging.validation import convert_to_grey
from uav_detect.tracking.verification.model import CLASSES


def run_scene(**parameters):
    """Return the last frame's detections from top to bottom, and each alert with its stamp."""
    detector, alerts = GroundDetector(GroundParameters(**parameters)), []
    for image, stamp, _ in create_four_class_scene().render_frames(140):
        detections = detector.detect(image, stamp)
        alerts += [(alert, stamp) for alert in detector.alerts]
    return sorted(detections, key=lambda detection: detection.box.top), alerts


@pytest.mark.parametrize("is_format1", [False, True])
def test_tracks_are_labelled_and_a_drone_alerts_once(is_format1, format1_directory):
    detections, alerts = run_scene(model=str(format1_directory / "ground.npz") * is_format1)
    assert [detection.label for detection in detections] == list(CLASSES)
    assert [(alert.id, alert.label) for alert, _ in alerts] == [(detections[0].id, "drone")]
    for detection in detections:
        assert detection.class_scores[0][0] == detection.label
        assert sum(score for _, score in detection.class_scores) == pytest.approx(1)


def test_the_alert_follows_its_parameters():
    ((_, default_time),) = run_scene()[1]
    ((_, delayed_time),) = run_scene(alert_hold_time=3.0)[1]
    assert delayed_time - default_time == pytest.approx(2.0, abs=0.4)
    assert run_scene(alert_probability=1.0)[1] == []


def test_format_1_features_ignore_polarity_and_depth():
    histories = TrackFeatureHistory(), TrackFeatureHistory()
    for image, stamp, labels in create_four_class_scene().render_frames(30):
        box, variants = (
            Box(*map(float, labels[1].box)),
            (image, (~image).astype(np.uint16) * 7 + 9000),
        )
        for history, variant in zip(histories, variants, strict=True):
            history.add_frame(convert_to_grey(variant), box, stamp, (0.0, 0.0))
    first, second = (history.compute_motion_features() for history in histories)
    assert np.allclose(first, second, atol=0.01)
    assert np.allclose(histories[0].crop, histories[1].crop, atol=0.001)


def test_a_brief_resemblance_raises_no_alert():
    drone, bird, estimate = np.array([5.0, 0, 0, 0]), np.array([0, 5.0, 0, 0]), ClassEstimate()
    for index in range(30):
        estimate.add_logits(drone if index < 3 else bird, index * 0.2, 0.7)
        assert not estimate.pop_alert(1.0)
    assert estimate.label == "bird"


def test_a_damaged_model_is_refused_by_name(tmp_path):
    (tmp_path / "mine.npz").write_bytes(b"PK not a model")
    with pytest.raises(UavDetectError, match=r"mine\.npz is damaged"):
        GroundDetector(GroundParameters(model=str(tmp_path / "mine.npz")))
