import numpy as np
import pytest

from testing.stills import FORMAT1_PATH, SMALL_SET, read_stills
from uav_detect import UavDetectError
from uav_detect.imaging.pyramid import ImagePyramid
from uav_detect.intruder.single_frame.crops import extract_network_inputs
from uav_detect.intruder.single_frame.detector import SingleFrameDetector
from uav_detect.intruder.single_frame.model import load_single_frame_model
from uav_detect.runtime.package_paths import MODEL_DIRECTORY

SHIPPED_PATH = MODEL_DIRECTORY / "intruder.npz"


def test_the_shipped_model_is_small():
    assert SHIPPED_PATH.stat().st_size < 5_000_000


def test_a_format1_model_gives_its_original_outputs_and_detects():
    model, still = load_single_frame_model(str(FORMAT1_PATH)), read_stills(SMALL_SET)[0]
    image, box = still.read_image(), np.array([(727.0, 226, 213, 84)])
    outputs = model.network.predict_crops(*extract_network_inputs(ImagePyramid(image), box))
    np.testing.assert_allclose(outputs, [[6.2405, -0.0313, -0.0089, 0.1343, 0.1525]], atol=0.05)
    detector = SingleFrameDetector(model=model)
    boxes = [box for box, _ in detector.detect_objects(image)]
    assert len(boxes) == len(still.intruders) == 5
    assert still.compute_best_ious(boxes).min() >= 0.5
    assert detector.detect_objects(np.zeros((64, 64), np.uint8)) == []


@pytest.mark.parametrize(
    ("path", "key", "corrupt"),
    [
        (SHIPPED_PATH, "probes", lambda array: array * 3),
        (SHIPPED_PATH, "gate_nodes", lambda array: array + 5000),
        (SHIPPED_PATH, "gate_votes", lambda array: array[:, :5]),
        (SHIPPED_PATH, "outline_patches", lambda array: array[1:]),
        (SHIPPED_PATH, "dictionary", lambda array: array[:, 1:]),
        (SHIPPED_PATH, "weights", lambda array: array[1:]),
        (SHIPPED_PATH, "network", lambda array: array[:-1000]),
        (SHIPPED_PATH, "calibration", lambda array: array[0]),
        (FORMAT1_PATH, "layer_2", lambda array: array.T),
    ],
)
def test_a_model_with_inconsistent_arrays_is_refused_by_name(tmp_path, path, key, corrupt):
    arrays = dict(np.load(path))
    np.savez(tmp_path / "corrupt.npz", **arrays | {key: corrupt(arrays[key])})
    with pytest.raises(UavDetectError, match=r"corrupt\.npz is damaged"):
        load_single_frame_model(str(tmp_path / "corrupt.npz"))
