import json

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from testing.encounter_scene import render_frames
from testing.encounter_scoring import score_flight
from uav_detect.cli.main import main
from uav_detect.io.datasets.annotation_formats import read_labels
from uav_detect.sim.compositing.sprites import MeshAppearance, blend_layer, render_layer
from uav_detect.sim.flightgear.dataset_writer import write_video
from uav_detect.tracking.verification.model import CLASSES


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("seed", range(3))
def test_the_box_is_where_the_image_changed(kind, seed):
    rng, image = np.random.default_rng(seed), np.zeros((160, 160, 3), np.uint8)
    appearance = MeshAppearance.create_random(kind, True, rng)
    appearance.colours[:, 3] = 1
    layer, corner, box = render_layer(
        appearance,
        rng.uniform(60, 100, 2),
        70,
        rng.normal(0, 1, 3),
        0.0,
        blur_std=0.1,
        smear=np.zeros(2),
    )
    blend_layer(image, layer, corner)
    assert cv2.boundingRect(np.uint8(image[..., 0] > 20)) == pytest.approx(box, abs=1.5)


def test_a_composited_collision_has_exact_geometry_and_is_a_threat(tmp_path):
    write_video(
        (image for image, _, _ in render_frames([], np.arange(70) / 10)), tmp_path / "sky.mp4", 10
    )
    arguments = ["render", "composites", tmp_path / "sky.mp4", "-o", tmp_path / "out", "--count", 1]
    assert CliRunner().invoke(main, [*map(str, arguments), "--kind", "overtaking"]).exit_code == 0
    flight = json.loads((tmp_path / "out/flight-000.json").read_text())
    first, last = (flight["frames"][index]["intruders"][0] for index in (0, 50))
    assert last["box"][2] / first["box"][2] == pytest.approx(
        first["range"] / last["range"], rel=0.2
    )
    (result,), _, _ = score_flight(tmp_path / "out/flight-000.mp4")
    assert np.mean(result.is_flagged) > 0.9


def test_flybys_are_labelled_videos(tmp_path):
    (tmp_path / "stills").mkdir()
    cv2.imwrite(str(tmp_path / "stills/a.png"), next(render_frames([], [0.0]))[0])
    (tmp_path / "stills/a.txt").touch()
    arguments = ["render", "flybys", tmp_path / "stills", "-o", tmp_path / "out", "--count", 1]
    assert CliRunner().invoke(main, list(map(str, arguments))).exit_code == 0
    labels = read_labels(tmp_path / "out/flyby-000.txt")
    assert max(labels) == 30 and len(labels[15]) >= 3
