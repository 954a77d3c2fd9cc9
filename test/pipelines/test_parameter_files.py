import numpy as np
import pytest

from uav_detect import UavDetectError
from uav_detect.pipelines.parameter_files import (
    CONFIG_DIRECTORY,
    NODES,
    apply_values,
    get_parameter_type,
    read_parameters,
    validate_section_addresses,
)

NODE = "ground_detector_node"
CLEAN = "/**/ground_detector_node:\n  ros__parameters:\n    threshold: 7.0\n    tolerance: 0.001\n"


@pytest.fixture
def read_values(tmp_path):
    def read_values(text, node=NODE, *address, **options):
        (tmp_path / "site.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_parameters(tmp_path / "site.yaml", node, *address, **options)

    return read_values


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(" ", "\xa0"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# été\n---\n" + CLEAN + "---\n",
        CLEAN.replace("7.0", "7").replace("0.001", "1e-3"),
        CLEAN.replace("/**/ground_detector_node", "ground_detector_node"),
        CLEAN.replace("/**/ground_detector_node", "/**"),
        CLEAN + "usb_cam:\n  ros__parameters:\n    brightness: 3\n",
        CLEAN + "/**:\n  ros__parameters:\n    source: clip.mp4\n",
        "threshold: 7\ntolerance: .001",
    ],
)
def test_equivalent_spellings(read_values, text):
    values = read_values(text)
    assert values == {"threshold": 7.0, "tolerance": 0.001}
    assert isinstance(values["threshold"], float)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("threshold", "treshold", "did you mean 'threshold'"),
        ("ground_detector_node", "ground_detector", r"did you mean '/\*\*/ground_detector_node'"),
        ("ground_detector_node", "watchman", r"did you mean '/\*\*/ground_detector_node'"),
        ("ground_detector_node", "camera_node", "does not match /ground_detector_node"),
        ("ros__parameters", "ros_parameters", "expected 'ros__parameters:'"),
        ("  ros__parameters:\n", "", "must stand under .*ros__parameters"),
        ("7.0", "700", "'threshold' must be from"),
        ("7.0", "7,5", "'threshold' must be a number"),
        ("tolerance: 0.001", "threshold: 8", "line 4: 'threshold' is given twice"),
        ("    thr", "\tthr", "line 3: indent with spaces"),
    ],
)
def test_a_mistake_is_named(read_values, old, new, message):
    with pytest.raises(UavDetectError, match=f"site.yaml.*{message}"):
        read_values(CLEAN.replace(old, new))


def test_namespaces_match_as_in_ros(read_values):
    north = "north:\n  ground_detector_node:\n    ros__parameters:\n      threshold: 9\n"
    assert read_values(CLEAN + north, NODE, f"/north/{NODE}")["threshold"] == 9
    assert read_values(CLEAN + north, NODE, f"/south/{NODE}")["threshold"] == 7
    assert read_values(CLEAN, "camera_node", required=False) == {}
    with pytest.raises(UavDetectError, match="does not match /north/"):
        read_values(CLEAN.replace("/**/", ""), NODE, f"/north/{NODE}", required=False)


@pytest.mark.parametrize(
    "preset", sorted(path.stem for path in CONFIG_DIRECTORY.glob("paper_*.yaml"))
)
def test_presets_load_by_name(preset):
    node = next(name for name in NODES if name in (CONFIG_DIRECTORY / f"{preset}.yaml").read_text())
    defaults = get_parameter_type(node)()
    assert apply_values(defaults, read_parameters(preset, node)) != defaults


def test_a_missing_empty_or_huge_file(read_values):
    with pytest.raises(UavDetectError, match="did you mean 'paper_sunny'"):
        read_parameters("paper_suny", NODE)
    with pytest.raises(UavDetectError, match="is empty"):
        read_values("")
    with pytest.raises(UavDetectError, match="limit of 1 MB"):
        read_values("#" * 1_000_001)


def test_any_edit_gives_values_or_our_error(read_values):
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(400):
        text = bytearray(CLEAN.encode())
        for at in random.integers(len(text), size=random.integers(1, 3)):
            text[at] = random.choice(list(b" \n\t:-[]{}&*!|>'\"%@#,?019e\xff\0"))
        try:
            assert set(read_values(bytes(text))) <= {"threshold", "tolerance"}
            outcomes.add("values")
        except UavDetectError:
            outcomes.add("error")
    assert outcomes == {"values", "error"}


def test_leading_zeros_are_decimal_or_text(read_values):
    text = "/**:\n  ros__parameters: {camera_yaw: 045, frame_id: 007}"
    assert read_values(text, "intruder_detector_node") == {"camera_yaw": 45}
    assert read_values(text, "camera_node") == {"frame_id": "007"}


@pytest.mark.parametrize("section", ["/**/intruder: {hfvo: 60}", "/**/nose: {hfov: 60}"])
def test_a_misnamed_section_beside_a_wildcard_is_an_error(read_values, section):
    text = "/**: {ros__parameters: {fps: 10}}\n" + section.replace("{", "{ros__parameters: {") + "}"
    with pytest.raises(UavDetectError, match=r"did you mean '/\*\*/intruder_detector_node'"):
        read_values(text, "intruder_detector_node")


def test_renamed_nodes_and_other_packages_share_a_file(read_values):
    sections = {"left": "{hfov: 50}", "right": "{hfov: 60}", "camera": "{fps: 9}"}
    text = "".join(f"{name}: {{ros__parameters: {v}}}\n" for name, v in sections.items())
    assert read_values(text, "intruder_detector_node", "/left") == {"hfov": 50}
    text += "camera_node: {ros__parameters: {fps: 5}}"
    assert read_values(text, "camera_node") == {"fps": 5}


def test_a_section_for_a_namespace_that_does_not_exist_is_reported(read_values, tmp_path, caplog):
    text = f"/**: {{ros__parameters: {{rank: 2}}}}\n/nort/{NODE}: {{ros__parameters: {{rank: 1}}}}"
    assert read_values(text, NODE, f"/north/{NODE}") == {"rank": 2}
    assert f"/nort/{NODE} is not for /north/{NODE}" in caplog.text
    with pytest.raises(UavDetectError, match=f"did you mean '/north/{NODE}'"):
        validate_section_addresses(tmp_path / "site.yaml", [f"/north/{NODE}", f"/east/{NODE}"])
