import numpy as np
import pytest

from uav_detect.sim.synthetic.traffic import create_random_flyer


@pytest.mark.parametrize("kind", ["drone", "bird", "airplane", "helicopter", "insect"])
def test_flyer_moves_toward_the_image_centre(kind):
    rng = np.random.default_rng(0)
    for _ in range(50):
        flyer = create_random_flyer(kind, 480, 384, 0, rng)
        assert (240 - flyer.start[0]) * flyer.velocity[0] > 0
