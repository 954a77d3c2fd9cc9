import math

import numpy as np
import pytest

from uav_detect.geometry.camera_model import CameraModel
from uav_detect.intruder.avoidance.encounter_monitor import EncounterMonitor
from uav_detect.motion.ego_motion_estimator import EgoMotion
from uav_detect.tracking.measurement import get_boxes

CAMERA = CameraModel.from_field_of_view(1280, 720, math.radians(60))
TRACK_DTYPE = np.dtype(
    [(name, float) for name in ("left", "top", "width", "height", "uid", "id", "miss_count")]
)


@pytest.mark.parametrize(("initial_width", "is_threat"), [(3.0, False), (20.0, True)])
def test_growth_of_a_box_is_expansion_only_above_a_few_pixels(initial_width, is_threat):
    monitor, motion = EncounterMonitor(), EgoMotion(np.eye(3), None, None, np.eye(3), True)
    for stamp in np.arange(40) / 10:
        width = initial_width / (1 - stamp / 10)
        tracks = np.array(
            [(640 - width / 2, 360 - width / 4, width, width / 2, 1, 1, 0)], TRACK_DTYPE
        )
        monitor.update_encounters(tracks, {}, CAMERA, motion, stamp, 12.0)
    boxes = get_boxes(tracks)
    assessment = monitor.assess_tracks(tracks, boxes, np.ones(1), CAMERA, stamp, None, CAMERA.width)
    assert bool(assessment.threats) == is_threat
