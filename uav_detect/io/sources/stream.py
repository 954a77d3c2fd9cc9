"""Network streams, read with PyAV."""

import math
import time
from contextlib import suppress

import av

from uav_detect.errors import UavDetectError
from uav_detect.io.frame import MAX_FPS
from uav_detect.io.sources.credentials import escape_password
from uav_detect.io.sources.live import Connection
from uav_detect.io.video_decoding import open_container

_SOCKET_TIMEOUT_US = 2_500_000
_KEY_FRAME_TIMEOUT_S = 15.0
_DECODER_THREAD_COUNT = 2  # each further thread adds a frame of latency


def read_stream(url: str) -> Connection:
    """Connect to `url`, and yield its frames until it ends or times out."""
    scheme = url.partition(":")[0].lower()
    options = {"fpsprobesize": "0", "rw_timeout": str(_SOCKET_TIMEOUT_US)}
    if scheme.startswith("rtsp"):
        # TCP, because lost packets smear the image into false targets.
        options |= {"rtsp_transport": "tcp", "timeout": str(_SOCKET_TIMEOUT_US)}
    try:
        container = open_container(escape_password(url), options, _KEY_FRAME_TIMEOUT_S)
    except av.FFmpegError as error:  # unlike str(error), strerror does not hold the URL
        raise UavDetectError(
            f"cannot connect ({error.strerror}); check the address, path, user and password"
        ) from None
    with container, suppress(av.FFmpegError):
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise UavDetectError("it has no video in a supported codec")
        if scheme.startswith("http") and (stream.frames > 1 or (container.duration or 0) > 0):
            # Read as a stream, it would lose most of its frames and then start again.
            raise UavDetectError("it is a recording, not a stream; download it first")
        decoder = stream.codec_context
        decoder.thread_type, decoder.thread_count = "AUTO", _DECODER_THREAD_COUNT
        fps = float(stream.average_rate or stream.guessed_rate or 0)
        deadline = math.inf
        for packet in container.demux(stream):
            if time.monotonic() > deadline:
                return  # after a socket timeout, FFmpeg's parser gives up its last, stale packet
            deadline = time.monotonic() + _SOCKET_TIMEOUT_US / 1e6
            if packet.size:  # an empty one would flush stale frames out of the decoder
                with suppress(av.InvalidDataError):
                    for frame in decoder.decode(packet):
                        yield frame, fps if fps <= MAX_FPS else 0.0
