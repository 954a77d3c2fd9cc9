import numpy as np
import pytest

from uav_detect.sim.compositing.background import Background
from uav_detect.sim.compositing.camera_motion import sample_camera_motion
from uav_detect.sim.compositing.deformation import deform_background
from uav_detect.sim.compositing.population import follow_targets
from uav_detect.sim.compositing.scene import SceneObject
from uav_detect.sim.compositing.trajectories import Trajectory

SIZE, STAMPS = (640, 480), np.arange(30) / 10


@pytest.mark.parametrize("is_onboard", [False, True])
def test_the_view_is_even_and_its_centre_stays_in_the_image(is_onboard):
    rng = np.random.default_rng(0)
    for _ in range(50):
        motion = sample_camera_motion(SIZE, STAMPS, is_onboard, rng)
        assert all(side % 2 == 0 for side in motion.size)
        centres = motion.transforms @ (SIZE[0] / 2, SIZE[1] / 2, 1)
        assert ((centres > 0) & (centres < motion.size)).all()
        assert motion.pan is None or not is_onboard


def test_some_targets_and_no_distractors_follow_the_pan():
    pan, ones = np.outer(STAMPS, (400, 0)), np.ones(len(STAMPS))
    path = Trajectory(np.outer(ones, (100, 100)), ones, np.outer(ones, (0, 0, 0)), ones)
    objects = [SceneObject(None, path, is_flying) for is_flying in [True] * 20 + [False] * 20]
    result = follow_targets(objects, pan, STAMPS, np.random.default_rng(0))
    travels = np.array([np.ptp(item.trajectory.positions[:, 0]) for item in result])
    assert 0 < np.count_nonzero(travels[:20]) < 20 and not travels[20:].any()
    assert travels[travels > 0] == pytest.approx(np.ptp(pan[:, 0]), rel=0.25)


@pytest.mark.parametrize("seed", range(4))
def test_deformation_moves_a_photograph_by_a_small_fraction_of_its_width(seed):
    ramp = np.broadcast_to(np.arange(250, dtype=np.uint8)[:, None], (100, 250, 3)).copy()
    background = Background([ramp] * len(STAMPS), STAMPS, [[]] * len(STAMPS))
    images = np.array(deform_background(background, np.random.default_rng(seed)).images, int)
    assert 0 < abs(images - ramp).mean() < 10
