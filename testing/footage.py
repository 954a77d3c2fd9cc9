"""One scene in every form that a camera, a file or a bag can give it."""

import re
import subprocess
from fractions import Fraction
from functools import cache
from types import SimpleNamespace

import av
import cv2
import numpy as np
from rosbags import rosbag1, rosbag2

from uav_detect.errors import UavDetectError
from uav_detect.io.messages.detection import build_header
from uav_detect.io.messages.image_decoder import COMPRESSED_IMAGE, IMAGE
from uav_detect.io.messages.typestore import load_typestore
from uav_detect.io.sources.factory import open_source
from uav_detect.io.sources.parameters import CameraParameters
from uav_detect.sim.synthetic.sky_scene import Flyer, SkyScene

_MOSAICS = ("rggb", "bggr", "gbrg", "grbg")
ENCODINGS = (
    *("mono8", "8UC1", "rgb8", "bgr8", "rgba8", "bgra8", "8UC3", "rgb16", "bgr16"),
    *(f"bayer_{mosaic}{bits}" for mosaic in _MOSAICS for bits in (8, 16)),
    *("yuv422", "uyvy", "yuv422_yuy2", "yuyv", "nv21", "nv12", "mono16", "16UC1", "32FC1"),
)
START = 1_700_000_000 * 10**9
PERIOD = 33_333_333


def create_drone(width):
    return Flyer("drone", (0.25 * width, 0.2 * width), (width / 8, 4.0), length=16)


@cache
def render_sky_images(count=45, width=240, height=180):
    """Return grey frames at 30 Hz in which `create_drone(width)` flies."""
    sky = SkyScene(width, height, seed=3, flyers=[create_drone(width)])
    return [image for image, _, _ in sky.render_frames(count)]


def convert_to_bgr(image):
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image


def encode_image(image, encoding, padding=0, big_endian=False):
    """Return the fields of an Image message of a grey or BGR image."""
    pixels = _convert_pixels(convert_to_bgr(image), encoding)
    pixels = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"))
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    return SimpleNamespace(
        height=image.shape[0],
        width=image.shape[1],
        encoding=encoding,
        is_bigendian=int(big_endian),
        step=rows.shape[1],
        data=rows.ravel(),
    )


def compress_image(image, format_="png"):
    return SimpleNamespace(format=format_, data=cv2.imencode(f".{format_}", image)[1].ravel())


def _convert_pixels(bgr, encoding):
    if "yu" in encoding or encoding[:2] in ("uy", "nv"):
        return _convert_to_yuv(bgr, encoding)
    if encoding.startswith("bayer"):
        pixels = np.empty(bgr.shape[:2], np.uint8)
        for index, colour in enumerate(encoding[6:10]):
            site = np.s_[index // 2 :: 2, index % 2 :: 2]
            pixels[site] = bgr[:, :, "bgr".index(colour)][site]
    elif encoding.startswith("mono") or encoding.endswith("C1"):
        pixels = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    else:
        pixels = bgr[:, :, ::-1] if encoding.startswith("rgb") else bgr
        if encoding.endswith("a8"):
            pixels = np.pad(pixels, ((0, 0), (0, 0), (0, 1)), constant_values=255)
    if "32F" in encoding:
        return pixels / np.float32(255)
    return pixels * np.uint16(257) if "16" in encoding else pixels


def _convert_to_yuv(bgr, encoding):
    height, width = bgr.shape[:2]
    even = np.pad(bgr, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
    planes = cv2.cvtColor(even, cv2.COLOR_BGR2YUV_I420)
    luma = planes[:height]
    u, v = planes[len(even) :].reshape(2, len(even) // 2, -1)
    chroma = np.dstack([v, u] if encoding == "nv21" else [u, v]).reshape(len(u), -1)
    if encoding.startswith("nv"):
        return np.vstack([luma, chroma])
    chroma = chroma.repeat(2, axis=0)[:height]
    return np.dstack([luma, chroma] if "yuy" in encoding else [chroma, luma])


def write_image_directory(directory, images, name="{}.png"):
    directory.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images, 1):
        path = directory / name.format(number)
        path.write_bytes(cv2.imencode(path.suffix.lower(), image)[1].tobytes())
    return directory


def write_h264(path, images, *options, fps=30):
    """With a key frame each second, as IP cameras send. Later `options` win. Needs ffmpeg."""
    height, width = images[0].shape[:2]
    pixels = "bgr24" if images[0].ndim == 3 else {1: "gray", 2: "gray16le"}[images[0].itemsize]
    command = f"ffmpeg -v error -y -f rawvideo -pix_fmt {pixels} -s {width}x{height} -r {fps} -i -"
    command += f" -c:v libx264 -preset veryfast -pix_fmt yuv420p -bf 0 -g {fps}"
    data = b"".join(image.tobytes() for image in images)
    subprocess.run([*command.split(), *options, f"file:{path}"], input=data, check=True)
    return path


def encode_video_messages(images, type_name, codec="libx264", **options):
    """Return the fields of one H.264 or H.265 message for each image, in decoding order.

    Each has the extra field `index`, that of its image. Every tenth image is a key frame.
    """
    encoder = av.CodecContext.create(codec, "w")
    encoder.height, encoder.width = images[0].shape[:2]
    encoder.pix_fmt, encoder.time_base, encoder.gop_size = "yuv420p", Fraction(1, 30), 10
    encoder.options = {"preset": "veryfast"} | (options or {"tune": "zerolatency"})
    if codec == "libx265":
        encoder.options |= {"x265-params": "log-level=0:open-gop=0"}
    packets = []
    for index, image in enumerate(images):
        frame = av.VideoFrame.from_ndarray(convert_to_bgr(image), format="bgr24")
        frame.pts = index
        packets += encoder.encode(frame)
    fields = {"format": "h264" if "264" in codec else "h265"}
    if type_name.endswith("FFMPEGPacket"):
        fields = {"width": encoder.width, "height": encoder.height, "encoding": f"{codec};yuv420p"}
        fields |= {"pts": 0, "flags": 0, "is_bigendian": False}
    return [
        SimpleNamespace(
            **fields, data=np.frombuffer(bytes(item), np.uint8), type_name=type_name, index=item.pts
        )
        for item in packets + encoder.encode(None)
    ]


def write_bag(path, topics, stamps=None, camera_model=None, *, mcap=False, compression=None):
    """Write `topics`, which maps names to lists of message fields. A .bag path is for ROS 1."""
    is_ros1 = path.suffix == ".bag"
    store = load_typestore(is_ros1)
    if is_ros1:
        writer = rosbag1.Writer(path)
    else:
        plugin = rosbag2.StoragePlugin["MCAP" if mcap else "SQLITE3"]
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if compression:
            writer.set_compression(
                rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD
            )

    def create_message(type_name, **fields):
        sequence = {"seq": 0} if is_ros1 and "Header" in type_name else {}
        return store.types[type_name](**fields, **sequence)

    def write_topic(topic, type_name, messages):
        connection = writer.add_connection(topic, type_name, typestore=store)
        serialize = store.serialize_ros1 if is_ros1 else store.serialize_cdr
        for position, fields in enumerate(messages):
            fields.pop("type_name", None)
            index = fields.pop("index", position)
            stamp_ns = START + index * PERIOD if stamps is None else stamps[index]
            header = build_header(create_message, stamp_ns, "eye")
            if type_name.endswith("CompressedVideo"):
                fields |= {"timestamp": header.stamp, "frame_id": header.frame_id}
            else:
                fields["header"] = header
            message = serialize(create_message(type_name, **fields), type_name)
            writer.write(connection, START + position * PERIOD, message)

    with writer:
        for topic, messages in topics.items():
            default_type = COMPRESSED_IMAGE if hasattr(messages[0], "format") else IMAGE
            type_name = getattr(messages[0], "type_name", default_type)
            write_topic(topic, type_name, [dict(vars(message)) for message in messages])
        if camera_model:
            fields = _build_camera_info_fields(create_message, camera_model, is_ros1)
            write_topic("/cam/camera_info", "sensor_msgs/msg/CameraInfo", [fields])
    return path


def _build_camera_info_fields(create_message, camera_model, is_ros1):
    """The rectified image has half the focal length."""
    projection = camera_model.matrix @ np.diag([0.5, 0.5, 1]) @ np.eye(3, 4)
    arrays = {"d": camera_model.distortion, "k": camera_model.camera_matrix}
    arrays |= {"r": np.eye(3).ravel(), "p": projection.ravel()}
    roi = dict.fromkeys(["x_offset", "y_offset", "height", "width", "do_rectify"], 0)
    return {
        **{name.upper() if is_ros1 else name: np.array(v, float) for name, v in arrays.items()},
        "height": camera_model.height,
        "width": camera_model.width,
        "distortion_model": camera_model.model,
        "binning_x": 0,
        "binning_y": 0,
        "roi": create_message("sensor_msgs/msg/RegionOfInterest", **roi),
    }


def render_colour_images(count, width, height, seed=11):
    """Return BGR frames of a blue sky in which a drone and a bird fly."""
    tint = np.array([[1.15], [1.0], [0.85]])
    frames = SkyScene(width, height, seed=seed).render_frames(count)
    return [cv2.transform(image[:, :, None], tint) for image, _, _ in frames]


def create_flat_images(count):
    """Return small grey images whose level is their index."""
    return [np.full((32, 48), level, np.uint8) for level in range(count)]


def read_frames(path, **camera_parameters):
    return list(open_source(str(path), CameraParameters(**camera_parameters)).read_frames())


def read_frames_until_error(expected_text, path):
    """Return the frames that a source yields before it raises an error with `expected_text`."""
    frames = []
    try:
        frames.extend(open_source(str(path)).read_frames())
    except UavDetectError as error:
        assert re.search(expected_text, str(error)), error
        return frames
    raise AssertionError(f"{path} gave {len(frames)} frames and no error")


def create_four_class_scene(seed=0):
    """Return a sky with a drone, a bird, an airplane and a helicopter, from top to bottom."""
    flyers = [
        Flyer("drone", (80, 40), velocity=(10, 0), length=20, sway=10),
        Flyer("bird", (20, 80), velocity=(60, 0), length=14, sway=4),
        Flyer("airplane", (280, 120), velocity=(-30, 1), length=30),
        Flyer("helicopter", (60, 160), velocity=(25, 0), length=26),
    ]
    return SkyScene(320, 256, seed=seed, flyers=flyers, land=0.1, cloud=8)
