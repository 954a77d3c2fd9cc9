from dataclasses import replace

import numpy as np
import pytest

from testing.avoidance.head_on_flight import render_head_on_frames
from uav_detect import IntruderParameters
from uav_detect.pipelines.intruder import IntruderPipeline


def run_pipeline(corrupt_sample):
    """Return the pipeline, and the escape direction of each frame."""
    pipeline, directions = IntruderPipeline(IntruderParameters()), []
    for frame in render_head_on_frames():
        samples = tuple(map(corrupt_sample, frame.imu_samples)) if corrupt_sample else ()
        pipeline.process_frame(replace(frame, imu_samples=samples))
        directions.append(pipeline.detector.escape_direction)
    return pipeline, np.array(directions)


@pytest.fixture(scope="module")
def directions_without_imu():
    return run_pipeline(None)[1]


@pytest.mark.parametrize(
    ("corrupt_sample", "expected_status"),
    [
        (lambda s: (s.stamp + 0.5, s[1] + (0, 0, 0.05), s[2]), "in use"),
        (lambda s: (s.stamp, s[1] * (1, -1, -1), (1, 0, 0, 0)), "set aside: it has NED axes"),
    ],
)
def test_wrong_imu_neither_delays_nor_changes_the_advice(
    directions_without_imu, corrupt_sample, expected_status
):
    pipeline, directions = run_pipeline(corrupt_sample)
    assert pipeline.imu.status.startswith(expected_status)
    assert ("NED" in pipeline.warning) == ("NED" in expected_status)
    is_advised = directions_without_imu.any(axis=1)
    is_advised[is_advised.argmax()] = False  # the onset may fall on either side of a frame
    assert is_advised[-1]
    assert directions[is_advised] == pytest.approx(directions_without_imu[is_advised], abs=0.1)
