"""Writing annotated images as H.264 video that browsers play."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from uav_detect.errors import UavDetectError

# Half the processor time of the next preset. CABAC and deblocking win back most of the size.
_ENCODER_OPTIONS = {"preset": "ultrafast", "x264-params": "cabac=1:deblock=1"}
_KEY_FRAME_INTERVAL_S = 2
_MAX_RATE_DENOMINATOR = 1001
_STAMP_TIME_BASE = Fraction(1, 1000)
_BT601_COLORSPACE, _LIMITED_RANGE = 6, 1  # AVCOL_SPC_SMPTE170M and AVCOL_RANGE_MPEG


class VideoWriter:
    """An MP4 at the size of its first image, padded to even sides. It is created on first use.

    A lower `crf` gives a higher quality. A `thread_count` of 0 suits the machine.
    """

    def __init__(self, path: Path, fps: float, *, crf: int = 23, thread_count: int = 0) -> None:
        self._options = _ENCODER_OPTIONS | {"crf": str(crf)}
        self._thread_count = thread_count
        self.path, self._rate = path, Fraction(fps).limit_denominator(_MAX_RATE_DENOMINATOR)
        self._container: Any = None
        self._reformatter = VideoReformatter()
        self._size, self._frame_count = (0, 0), 0

    def write_frame(self, image: np.ndarray, stamp: float | None = None) -> None:
        """Append an 8-bit BGR image. For a variable rate, give every image its stamp in seconds."""
        height, width = image.shape[:2]
        try:
            if self._container is None:
                self._open_container(width, height)
                if stamp is not None:
                    self._stream.codec_context.time_base = _STAMP_TIME_BASE
            if (width, height) != self._size:
                image = cv2.resize(image, self._size, interpolation=cv2.INTER_AREA)
            if (padding := (self._size[1] % 2, self._size[0] % 2)) != (0, 0):
                image = np.pad(image, ((0, padding[0]), (0, padding[1]), (0, 0)), mode="edge")
            frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            frame = self._reformatter.reformat(
                frame, format="yuv420p", dst_colorspace="ITU601", dst_color_range="MPEG", threads=1
            )
            frame.pts = self._frame_count if stamp is None else round(stamp / _STAMP_TIME_BASE)
            self._frame_count += 1
            self._container.mux(self._stream.encode(frame))
        except av.FFmpegError as error:
            raise self._build_error(error) from None

    def close(self) -> None:
        container, self._container = self._container, None
        if container is not None:
            try:
                with container:
                    container.mux(self._stream.encode(None))
            except av.FFmpegError as error:
                raise self._build_error(error) from None

    def _open_container(self, width: int, height: int) -> None:
        # faststart puts the index first, so that a browser plays before the download ends.
        container = av.open(str(self.path.absolute()), "w", "mp4", {"movflags": "+faststart"})
        self._stream: Any = container.add_stream("libx264", self._rate, dict(self._options))
        encoder = self._stream.codec_context
        encoder.width, encoder.height = width + width % 2, height + height % 2
        encoder.pix_fmt, encoder.thread_type = "yuv420p", "FRAME"
        encoder.thread_count = self._thread_count
        encoder.colorspace, encoder.color_range = _BT601_COLORSPACE, _LIMITED_RANGE
        encoder.gop_size = max(round(_KEY_FRAME_INTERVAL_S * self._rate), 1)
        self._container, self._size = container, (width, height)

    def _build_error(self, error: av.FFmpegError) -> UavDetectError:
        return UavDetectError(
            f"cannot write the video {self.path}: {error.strerror}; is the disk full or read-only?"
        )
