import numpy as np
import pytest

from uav_detect.sim.synthetic.site_visit import StationCamera, compute_drone_pose, create_stations


@pytest.mark.parametrize("station", create_stations(), ids=lambda station: station.name)
def test_each_camera_shows_the_drone_at_its_projected_position(station):
    camera = StationCamera(station, seed=0)
    sky = camera.render_image(-1).astype(int)
    for time in (8, 16, 28):
        rows, columns = np.nonzero(abs(camera.render_image(time) - sky).max(axis=2) > 30)
        expected = station.project_points(compute_drone_pose(time)[0])[0]
        assert (columns.mean(), rows.mean()) == pytest.approx(expected, abs=3)
