import numpy as np
import pytest

from uav_detect.errors import UavDetectError
from uav_detect.ml.model_archive import load_model, save_model

WEIGHTS = np.linspace(0, 1, 50)


def load_weights(path):
    builders = {1: lambda arrays: arrays["old"], 2: lambda arrays: arrays["weights"]}
    return load_model(path, "toy", builders)


@pytest.mark.parametrize(
    ("kind", "version", "arrays", "message"),
    [
        ("toy", 3, {"weights": WEIGHTS}, "format 3.*upgrade"),
        ("other", 2, {"weights": WEIGHTS}, "kind 'other'"),
        ("toy", 2, {}, "damaged"),
        ("toy", 2, {"weights": WEIGHTS * np.nan}, "damaged"),
        ("toy", 2, {"weights": np.array([{}])}, "damaged"),
    ],
)
def test_a_wrong_model_is_refused_by_name(tmp_path, kind, version, arrays, message):
    save_model(tmp_path / "mine.npz", kind, version, arrays)
    with pytest.raises(UavDetectError, match=rf"mine\.npz.*{message}"):
        load_weights(tmp_path / "mine.npz")


def test_no_damage_gives_wrong_arrays(tmp_path):
    path = tmp_path / "mine.npz"
    save_model(path, "toy", 2, {"weights": WEIGHTS})
    content = path.read_bytes()
    np.testing.assert_array_equal(load_weights(path), WEIGHTS)
    for index in range(0, len(content), 3):
        flipped = content[:index] + bytes([content[index] ^ 0xFF]) + content[index + 1 :]
        for damaged in (content[:index], flipped):
            path.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(load_weights(path), WEIGHTS)
            except UavDetectError as error:
                assert "mine.npz" in str(error)


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(UavDetectError, match=r"gone\.npz: No such file"):
        load_weights(tmp_path / "gone.npz")


def test_an_older_format_uses_its_own_builder(tmp_path):
    save_model(tmp_path / "mine.npz", "toy", 1, {"old": WEIGHTS})
    np.testing.assert_array_equal(load_weights(tmp_path / "mine.npz"), WEIGHTS)
