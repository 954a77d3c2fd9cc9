"""sensor_msgs' Image and CompressedImage as arrays, from rclpy and from bags alike."""

import re
from typing import Any, NamedTuple

import cv2
import numpy as np

from uav_detect.errors import UavDetectError, format_name_hint
from uav_detect.imaging.validation import validate_size


class _Layout(NamedTuple):
    depth: str
    channels: int
    to_bgr: int | None = None


_CHANNEL_LAYOUTS = {
    "mono": (1, None),
    "bgr": (3, None),
    "bgra": (4, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    # OpenCV names a mosaic by its second row, and ROS by its first.
    "bayer_rggb": (1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2BGR),
}
_DEPTHS = {"8u": "u1", "8s": "i1", "16u": "u2", "16s": "i2", "32s": "i4", "32f": "f4", "64f": "f8"}
_PLANAR_LAYOUTS = {
    "nv12": _Layout("u1", 1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": _Layout("u1", 1, cv2.COLOR_YUV2BGR_NV21),
}
_LAYOUTS = {
    **{
        f"{name}{8 * n}": _Layout(f"u{n}", *rest)
        for name, rest in _CHANNEL_LAYOUTS.items()
        for n in (1, 2)
    },
    **{f"{name}c{n}": _Layout(depth, n) for name, depth in _DEPTHS.items() for n in (1, 3, 4)},
    **dict.fromkeys(["uyvy", "yuv422"], _Layout("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(["yuyv", "yuv422_yuy2"], _Layout("u1", 2, cv2.COLOR_YUV2BGR_YUY2)),
    **_PLANAR_LAYOUTS,
}
_DEPTH_HEADER_BYTES = 12  # written by compressed_depth_image_transport before its PNG


def convert_to_array(message: Any) -> np.ndarray:
    """Return the image as grey, BGR or BGRA at its own depth, as a view where possible."""
    data = np.frombuffer(message.data, np.uint8)
    if hasattr(message, "format"):
        return _decompress_image(data, message.format)
    encoding, width, height = message.encoding.lower(), message.width, message.height
    if encoding not in _LAYOUTS:
        hint = format_name_hint(encoding, _LAYOUTS)
        raise UavDetectError(f"unknown image encoding '{message.encoding}'; {hint}")
    validate_size(height, width)
    layout = _LAYOUTS[encoding]
    depth = np.dtype((">" if message.is_bigendian else "<") + layout.depth)
    row_count = height + (height + 1) // 2 if encoding in _PLANAR_LAYOUTS else height
    row_bytes = width * layout.channels * depth.itemsize
    # Data of exactly the image's size has no padding, whatever `step` says.
    is_step_unreliable = message.step < row_bytes or encoding in _PLANAR_LAYOUTS
    step = row_bytes if is_step_unreliable and data.size == row_count * row_bytes else message.step
    if step < row_bytes or data.size < (row_count - 1) * step + row_bytes:
        raise UavDetectError(
            f"the image's {data.size} bytes are too few for {width}x{height} {message.encoding} "
            f"with a step of {message.step}"
        )
    strides = step, layout.channels * depth.itemsize, depth.itemsize
    image = np.ndarray((row_count, width, layout.channels), depth, data, strides=strides)
    image = np.require(image, depth.newbyteorder("="), "A")
    if layout.to_bgr is None:
        return image[:, :, 0] if layout.channels == 1 else image
    if encoding in _PLANAR_LAYOUTS or layout.channels == 2:
        image = _pad_to_even_size(image, height)
    return cv2.cvtColor(image, layout.to_bgr)[:height, :width]


def is_rectified_topic(topic: str) -> bool:
    """Return whether a topic is named like image_proc's image_rect, or a stereo driver's rect/."""
    return bool(re.search(r"(^|[/_])rect(ified)?($|[/_])", topic))


def get_encoding(image: np.ndarray) -> str:
    """Return the Image encoding of a grey, BGR or BGRA array of uint8, uint16 or float32."""
    channels = image.shape[2] if image.ndim == 3 else 1
    if image.dtype == np.float32:
        return f"32FC{channels}"
    return {1: "mono", 3: "bgr", 4: "bgra"}[channels] + str(8 * image.itemsize)


def decode_image(data: np.ndarray) -> np.ndarray:
    """Decode a JPEG, PNG, TIFF or similar file, upright and at its own bit depth."""
    try:
        image = cv2.imdecode(data, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error:
        image = None
    if image is None:
        raise UavDetectError("it is not an image that OpenCV can decode")
    return image


def _pad_to_even_size(image: np.ndarray, height: int) -> np.ndarray:
    """OpenCV converts YUV at even sizes only. A missing half of a colour pair reads as grey."""
    if image.shape[1] % 2:
        image = np.pad(image, ((0, 0), (0, 1), (0, 0)), constant_values=128)
    if len(image) > height and height % 2:
        image = np.insert(image, height, 128, axis=0)
    return image


def _decompress_image(data: np.ndarray, format_name: str) -> np.ndarray:
    """`format_name` is 'jpeg', or as image_transport has it: 'rgb8; jpeg compressed bgr8'."""
    if format_name.startswith("16UC1; compressedDepth"):
        data = data[_DEPTH_HEADER_BYTES:]
    try:
        image = decode_image(data)
    except UavDetectError as error:
        raise UavDetectError(f"a compressed image in format '{format_name}': {error}") from None
    stored_encoding = re.search(
        r"^bayer_\w+" if image.ndim == 2 else r"(?<=compressed )rgb\d+", format_name
    )
    layout = _LAYOUTS.get(stored_encoding[0]) if stored_encoding else None
    return cv2.cvtColor(image, layout.to_bgr) if layout else image
