"""A video file."""

import logging
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import av

from uav_detect.errors import UavDetectError
from uav_detect.imaging.validation import MAX_PIXELS
from uav_detect.io.frame import DEFAULT_FPS, MAX_FPS, NANOSECONDS_PER_S, Frame, Source
from uav_detect.io.video_decoding import open_container

_MAX_STAMP_NS = 10**18
_TRANSPORT_PACKET_SIZES = (188, 192, 204)
_DURATION_TOLERANCE = 2.5  # frame intervals by which the packets may end before the duration

_log = logging.getLogger(__name__)


class VideoSource(Source):
    """`fps` applies to a bare stream, such as a .h264 file, which has no timestamps."""

    def __init__(self, path: Path, fps: float = 0.0) -> None:
        self.path, self.name = path, str(path)
        with self._open_container() as container:
            stream = container.streams.best("video")
            self._is_bare = bool(container.format.flags & av.format.Flags.no_timestamps.value)
            rate = (fps or stream.codec_context.framerate) if self._is_bare else stream.average_rate
            self.fps = float(rate) if rate and 0 < rate <= MAX_FPS else DEFAULT_FPS
            if self._is_bare and not fps:
                _log.warning(
                    "%s has no timestamps: using %g frames/s unless --fps or 'fps' gives the rate",
                    self.name,
                    self.fps,
                )
            duration_s = (container.duration or 0) / av.time_base
            self.frame_count = stream.frames or max(round(duration_s * self.fps), 0) or None

    def read_frames(self) -> Generator[Frame, None, None]:
        number, period_ns = 0, NANOSECONDS_PER_S / self.fps
        stamp_ns, decoded_count, concealed_count = -period_ns, 0, 0
        with self._open_container() as container:
            stream = container.streams.best("video")
            for video_frame in self._decode_stream(container, stream):
                number += 1
                if video_frame is None:
                    self._skip_frame(f"frame {number}", "it does not decode")
                    continue
                # The rate may vary, so the file's timestamps count. Some frames have none.
                file_stamp_ns = 0
                if video_frame.pts is not None and not self._is_bare:
                    offset_s = (video_frame.pts - (stream.start_time or 0)) * stream.time_base
                    file_stamp_ns = round(offset_s * 1_000_000) * 1000
                is_valid = max(stamp_ns, 0) < file_stamp_ns < _MAX_STAMP_NS
                stamp_ns = file_stamp_ns if is_valid else stamp_ns + period_ns
                decoded_count += 1
                concealed_count += video_frame.is_corrupt
                yield Frame(video_frame, round(stamp_ns), number)
        if self._is_truncated:
            raise UavDetectError(f"{self.name} is cut short (truncated) after {number} frames")
        if not decoded_count:
            raise UavDetectError(f"cannot decode any frame of {self.name}")
        if concealed_count:
            _log.warning(
                "%s: the decoder concealed damage in %d frame(s)", self.name, concealed_count
            )
        self._raise_if_skipped()

    def _open_container(self) -> Any:
        try:
            # An absolute path, or FFmpeg takes the start of '12:30.mp4' for a protocol.
            container = open_container(str(self.path.absolute()), {})
        except (av.FFmpegError, UnicodeEncodeError) as error:
            reason = "it is not a video, or is cut short (truncated) before its index"
            if isinstance(error, PermissionError | FileNotFoundError):
                reason = str(error.strerror)
            raise UavDetectError(f"cannot decode {self.name}: {reason}") from None
        stream = container.streams.best("video")
        codec = stream.codec_context if stream else None
        # FFmpeg would render a text file as a video of its characters.
        if codec is None or codec.name == "ansi":
            reason = "it is not a video, or its codec is not supported"
        elif codec.width * codec.height > MAX_PIXELS:
            reason = f"{codec.width}x{codec.height} is over {MAX_PIXELS // 1_000_000} megapixels"
        else:
            codec.thread_type = "AUTO"
            return container
        container.close()
        raise UavDetectError(f"cannot decode {self.name}: {reason}")

    def _decode_stream(self, container: Any, stream: Any) -> Iterator[av.VideoFrame | None]:
        """Yield each frame, or None for an undecodable packet, and set `_is_truncated`."""
        end_s, interval_s, previous_dts = 0.0, 1 / self.fps, None
        try:
            # Every stream, because the container's duration is that of the longest.
            for packet in container.demux():
                if packet.pts is not None or packet.dts is not None:
                    end = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
                    end_s = max(end_s, end * float(packet.time_base))
                if packet.stream is not stream or not packet.size:
                    continue
                if None not in (previous_dts, packet.dts):
                    interval_s = max(interval_s, (packet.dts - previous_dts) * stream.time_base)
                previous_dts = packet.dts
                yield from _decode_packet(stream, packet)
            self._is_truncated = _is_truncated(container, stream, end_s, interval_s)
        except av.FFmpegError:
            self._is_truncated = True
        yield from _decode_packet(stream, None)


def _decode_packet(stream: Any, packet: av.Packet | None) -> list[av.VideoFrame | None]:
    try:
        return stream.codec_context.decode(packet)
    except av.FFmpegError:
        return [None]


def _is_truncated(container: Any, stream: Any, end_s: float, frame_interval_s: float) -> bool:
    """Return whether the file ends before its header or index says that it does.

    A frame count cannot tell: it is wrong for trimmed clips and variable rates.
    """
    format_name = container.format.name
    if format_name == "mpegts":
        return all(container.size % size for size in _TRANSPORT_PACKET_SIZES)
    if format_name == "avi":
        duration_s = stream.frames * stream.time_base
    elif format_name.startswith(("matroska", "flv")):
        duration_s = (container.duration or 0) / av.time_base
    else:
        return any(entry.pos + entry.size > container.size for entry in stream.index_entries)
    return duration_s - end_s > _DURATION_TOLERANCE * frame_interval_s
