"""Calibration files: ROS's YAML, OpenCV's YAML, JSON or XML, and Kalibr's camera chain."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from uav_detect.errors import UavDetectError, format_name_hint, prefix_errors
from uav_detect.geometry.camera_model import CameraModel, parse_finite_numbers
from uav_detect.io.text_files import MAX_YAML_BYTES, parse_yaml, read_text

# Each field's keys, the standard one first. Case and underscores are ignored.
_FIELD_KEYS = {
    "width": "image_width width",
    "height": "image_height height",
    "size": "image_size resolution camera_resolution",
    "k": "camera_matrix k mtx intrinsic_matrix",
    "d": "distortion_coefficients distortion_coeffs dist_coeffs dist_coeff distortion dist d",
    "r": "rectification_matrix r",
    "p": "projection_matrix p",
    "distortion_model": "distortion_model",
    "fisheye_model": "fisheye_model",
    "binning_x": "binning_x",
    "binning_y": "binning_y",
    "roi": "roi",
    "name": "camera_name",
}
_FIELD_BY_KEY = {
    key.replace("_", ""): field for field, keys in _FIELD_KEYS.items() for key in keys.split()
}
_STANDARD_KEYS = [keys.split()[0] for keys in _FIELD_KEYS.values()]
_MISSPELLING_SIMILARITY = 0.87
_ROI_KEYS = ("x_offset", "y_offset", "width", "height", "do_rectify")
_MODEL_ALIASES = {
    **dict.fromkeys(["", "none", "radtan"], "plumb_bob"),
    **dict.fromkeys(["equi", "fisheye"], "equidistant"),
}


def read_calibration(url: str | Path, is_rectified: bool = False) -> tuple[CameraModel, Any]:
    """Return the camera model in a file, and the file as the fields of a CameraInfo.

    `url` is a path, or a file:// or package:// URL. A suffix such as #cam1 selects one camera of
    a Kalibr chain. `is_rectified` is as in `CameraModel.from_camera_info`.
    """
    location, *camera_name = re.split(r"#(?=cam\d+$)", str(url))
    path = _resolve_url(location)
    values = _read_values(path)
    with prefix_errors(path):
        if any(re.fullmatch(r"cam\d+", str(key)) for key in values):
            values = _convert_kalibr_camera(values, "".join(camera_name))
        info = _build_camera_info(values)
        if camera_model := CameraModel.from_camera_info(info, is_rectified):
            return camera_model, info
        raise UavDetectError("'camera_matrix' is zero: the camera is not calibrated")


def _resolve_url(url: str) -> Path:
    if match := re.fullmatch(r"package://([^/]+)/(.+)", url):
        try:
            from ament_index_python.packages import get_package_share_directory

            return Path(get_package_share_directory(match[1]), match[2])
        except (ImportError, LookupError, OSError, ValueError):
            raise UavDetectError(f"cannot read {url}: no such package is sourced") from None
    return Path(unquote(url[7:]) if url.startswith("file://") else url).expanduser()


def _read_values(path: Path) -> dict[Any, Any]:
    text = read_text(path, MAX_YAML_BYTES)
    if not text.lstrip().startswith("<"):
        # OpenCV's directive and tags are not valid for a YAML parser.
        return parse_yaml(re.sub(r"^%YAML.*|!!opencv-matrix", "", text, flags=re.MULTILINE), path)
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise UavDetectError(f"{path} is not valid XML: {error}") from None
    words = {item.tag: (item.findtext("data") or item.text or "").split() for item in root}
    return {key: value[0] if len(value) == 1 else value for key, value in words.items()}


def _convert_kalibr_camera(cameras: Mapping[str, Any], name: str) -> dict[str, Any]:
    if name not in cameras and (name or len(cameras) > 1):
        choices = " or ".join(f"#{key}" for key in cameras)
        raise UavDetectError(f"select a camera of the Kalibr chain: end the path with {choices}")
    camera = cameras[name] if name else next(iter(cameras.values()))
    if not isinstance(camera, dict) or camera.get("camera_model") != "pinhole":
        raise UavDetectError("only Kalibr's 'camera_model: pinhole' is supported")
    camera = dict(camera)
    fx, fy, cx, cy = _parse_numbers("intrinsics", camera.pop("intrinsics", ()), 4)
    for key in ("camera_model", "rostopic", "cam_overlaps"):
        camera.pop(key, None)
    return camera | {"camera_matrix": [fx, 0, cx, 0, fy, cy, 0, 0, 1]}


def _build_camera_info(values: Mapping[Any, Any]) -> SimpleNamespace:
    fields = _map_keys_to_fields(values)
    if "size" in fields:
        fields["width"], fields["height"] = _parse_numbers("resolution", fields["size"], 2)
    for field in ("width", "height", "k"):
        if field not in fields:
            key = _FIELD_KEYS[field].split()[0]
            raise UavDetectError(f"not a camera calibration: it has no '{key}'")
    roi = fields.get("roi", {})
    if not isinstance(roi, dict) or roi.keys() - set(_ROI_KEYS):
        raise UavDetectError(f"'roi' takes the keys {', '.join(_ROI_KEYS)}")
    model = str(fields.get("distortion_model", ""))
    if _parse_integer("fisheye_model", fields.get("fisheye_model", 0)):
        model = "equidistant"
    k = _parse_numbers("camera_matrix", fields["k"], 9)
    default_p = (*k[:3], 0, *k[3:6], 0, *k[6:], 0)
    return SimpleNamespace(
        width=_parse_integer("image_width", fields["width"]),
        height=_parse_integer("image_height", fields["height"]),
        distortion_model=_MODEL_ALIASES.get(model, model),
        d=parse_finite_numbers("distortion_coefficients", fields.get("d", ())),
        k=k,
        r=_parse_numbers("rectification_matrix", fields.get("r", (1, 0, 0, 0, 1, 0, 0, 0, 1)), 9),
        p=_parse_numbers("projection_matrix", fields.get("p", default_p), 12),
        binning_x=_parse_integer("binning_x", fields.get("binning_x", 0)),
        binning_y=_parse_integer("binning_y", fields.get("binning_y", 0)),
        roi=SimpleNamespace(
            **{key: _parse_integer(key, roi.get(key, 0)) for key in _ROI_KEYS[:4]},
            do_rectify=bool(roi.get("do_rectify")),
        ),
    )


def _map_keys_to_fields(values: Mapping[Any, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    unknown_keys = []
    for key, value in values.items():
        field = _FIELD_BY_KEY.get(str(key).lower().replace("_", ""))
        if field is None:
            unknown_keys.append(str(key))
        elif field in fields:
            raise UavDetectError(f"'{key}' repeats an earlier key under another name")
        elif value is not None:
            fields[field] = value.get("data", value) if isinstance(value, dict) else value
    # Tools add reports of their own. A key is refused if it could hold a value that is missing.
    for key in unknown_keys:
        is_misspelt = get_close_matches(key, _STANDARD_KEYS, cutoff=_MISSPELLING_SIMILARITY)
        if "k" in fields and (is_misspelt or "d" not in fields):
            raise UavDetectError(f"unknown key '{key}'; {format_name_hint(key, _STANDARD_KEYS)}")
    return fields


def _parse_numbers(key: str, values: Any, count: int) -> tuple[float, ...]:
    if len(numbers := parse_finite_numbers(key, values)) != count:
        raise UavDetectError(f"'{key}' must hold {count} number(s), not {len(numbers)}")
    return numbers


def _parse_integer(key: str, value: Any) -> int:
    (number,) = _parse_numbers(key, value, 1)
    if not (0 <= number < 2**32 and number.is_integer()):
        raise UavDetectError(f"'{key}' must be a non-negative integer, not {value!r}")
    return int(number)
