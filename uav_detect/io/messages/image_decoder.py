"""Decoding the serialised messages of an image or video topic, live or from a bag."""

import re
from typing import Any

import av
from rosbags.serde import SerdeError

from uav_detect.errors import UavDetectError
from uav_detect.io.frame import NANOSECONDS_PER_S, Frame
from uav_detect.io.messages.typestore import load_typestore

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
VIDEO_TYPES = ("ffmpeg_image_transport_msgs/msg/FFMPEGPacket", "foxglove_msgs/msg/CompressedVideo")
IMAGE_TYPES = (IMAGE, COMPRESSED_IMAGE, *VIDEO_TYPES)

# A format names a codec or an encoder: 'h264', 'H.265', 'libx264', 'hevc_nvenc;nv12;bgr8;bgr8'.
_CODEC_PATTERNS = {"h264": "264|avc", "hevc": "265|hevc", "vp9": "vp9", "libdav1d": "av1"}
_MAX_PENDING_PACKET_COUNT = 64  # above any codec's reordering depth


def deserialize_message(serialized: bytes, type_name: str, is_ros1: bool = False) -> Any:
    """Return a rosbags message whose arrays are views of `serialized`."""
    store = load_typestore(is_ros1)
    deserialize = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
    try:
        return deserialize(memoryview(serialized), type_name)
    except (SerdeError, ValueError, AssertionError):
        raise UavDetectError(f"the message is not a valid {type_name}") from None


class ImageDecoder:
    """Turns one topic's messages into frames that carry the messages' stamps and frame ids.

    It must get every video packet, in order. Still images are converted only by `Frame.image`.
    """

    def __init__(self, is_ros1: bool = False) -> None:
        self.needs_key_frame = False
        """Whether video packets arrive that cannot be decoded before the next key frame."""
        self._is_ros1, self._message_count, self._has_lost_packets = is_ros1, 0, False
        self._codec: Any = None
        self._pending_headers: dict[int, tuple[int, str]] = {}

    def decode_message(self, serialized: bytes, type_name: str) -> list[Frame]:
        """Return the frames that this message completes. Their numbers count messages, from 1."""
        self._message_count += 1
        message = deserialize_message(serialized, type_name, self._is_ros1)
        header = getattr(message, "header", message)  # CompressedVideo has none
        stamp = message.timestamp if header is message else header.stamp
        stamp_ns = int(stamp.sec) * NANOSECONDS_PER_S + int(stamp.nanosec)
        codec_name = _find_codec(message, type_name)
        if not codec_name:
            return [Frame(message, stamp_ns, self._message_count, frame_id=header.frame_id)]
        if self._codec is None or self._codec.name != codec_name:
            self._codec, self.needs_key_frame = av.CodecContext.create(codec_name, "r"), True
        if self._has_lost_packets:
            self._codec.flush_buffers()
            self._has_lost_packets, self.needs_key_frame = False, True
        if not len(message.data):  # an empty packet would end the stream
            return []
        packet = av.Packet(message.data.tobytes())
        packet.pts = self._message_count
        self._pending_headers[packet.pts] = stamp_ns, header.frame_id
        if len(self._pending_headers) > _MAX_PENDING_PACKET_COUNT:
            del self._pending_headers[next(iter(self._pending_headers))]
        return self._decode_packet(packet)

    def flush_frames(self) -> list[Frame]:
        """Return the frames that the video decoder still holds at the end of the topic."""
        return self._decode_packet(None) if self._codec else []

    def report_loss(self) -> None:
        """Skip to the next key frame, as the frames before it would be smeared. Thread-safe."""
        self._has_lost_packets = True

    def _decode_packet(self, packet: av.Packet | None) -> list[Frame]:
        try:
            video_frames = self._codec.decode(packet)
        except av.FFmpegError as error:
            if self.needs_key_frame:
                return []
            raise UavDetectError(f"{self._codec.name} does not decode: {error.strerror}") from None
        frames = []
        for video_frame in video_frames:
            # An H.265 decoder starts at once, from grey reference frames.
            self.needs_key_frame &= self._codec.name == "hevc" and not video_frame.key_frame
            if not self.needs_key_frame and video_frame.pts in self._pending_headers:
                stamp_ns, frame_id = self._pending_headers.pop(video_frame.pts)
                frames.append(Frame(video_frame, stamp_ns, video_frame.pts, frame_id=frame_id))
        return frames


def _find_codec(message: Any, type_name: str) -> str:
    """Return the name of the FFmpeg decoder for a video packet, or "" for a still image."""
    if type_name == IMAGE:
        return ""
    format_name = message.format if hasattr(message, "format") else message.encoding
    for codec_name, pattern in _CODEC_PATTERNS.items():
        if re.search(pattern, format_name, re.IGNORECASE):
            return codec_name
    if type_name in VIDEO_TYPES:
        raise UavDetectError(f"unsupported video codec '{format_name}'; use H.264 or H.265")
    return ""
