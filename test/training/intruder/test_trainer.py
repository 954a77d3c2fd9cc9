import re

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from testing.cross_images import HEIGHT, WIDTH, create_cross_frame
from uav_detect.cli.main import main

pytest.importorskip("torch")


@pytest.fixture(scope="module")
def yolo_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("yolo"), np.random.default_rng(0)
    for number in range(40):
        image, (label,), _ = create_cross_frame(rng)
        cv2.imwrite(str(directory / f"{number}.png"), image)
        fractions = np.divide((*label.box.centre, *label.box[2:]), (WIDTH, HEIGHT) * 2)
        (directory / f"{number}.txt").write_text("0 " + " ".join(map(str, fractions)))
    return directory


def run_training(*arguments):
    return CliRunner().invoke(main, ["train", "intruder", *map(str, arguments)])


def assert_target_is_learnt(result):
    assert result.exit_code == 0, result.output
    recall, false_positives = re.search(
        r"recall (\S+) of 10 .* (\S+) false", result.output
    ).groups()
    assert float(recall) >= 0.9
    assert float(false_positives) <= 0.1


def test_training_learns_a_new_target(yolo_directory, tmp_path):
    options = "--output", tmp_path / "model.npz", "--effort", 0.008, "--hold-out", 0.25
    assert_target_is_learnt(run_training(yolo_directory, *options))


def test_adapting_learns_a_new_target_and_is_repeatable(yolo_directory, tmp_path):
    for name in ("first.npz", "second.npz"):
        options = "--output", tmp_path / name, "--effort", 0.002, "--hold-out", 0.25, "--adapt"
        assert_target_is_learnt(run_training(yolo_directory, *options))
    assert (tmp_path / "first.npz").read_bytes() == (tmp_path / "second.npz").read_bytes()


def test_data_without_aircraft_is_refused(tmp_path):
    (tmp_path / "negative").mkdir()
    cv2.imwrite(str(tmp_path / "negative" / "1.png"), np.zeros((40, 40), np.uint8))
    result = run_training(tmp_path, "--output", tmp_path / "model.npz")
    assert result.exit_code == 1
    assert "no aircraft" in result.output
    assert not (tmp_path / "model.npz").exists()


def test_an_initial_weight_needs_an_initial_model(tmp_path):
    result = run_training(tmp_path, "--output", tmp_path / "model.npz", "--initial-weight", 0.5)
    assert result.exit_code == 2
    assert "needs --adapt or --initial-model" in result.output


def test_the_output_cannot_replace_a_label_file(yolo_directory):
    result = run_training(yolo_directory, "--output", yolo_directory / "0.txt")
    assert result.exit_code == 1
    assert "ends in .npz" in result.output
