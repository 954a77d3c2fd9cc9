"""Running one source through one detector, into its result files."""

import logging
import multiprocessing
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import cv2

from uav_detect.errors import UavDetectError
from uav_detect.geometry.camera_model import CameraModel
from uav_detect.imaging.stream_monitor import StreamState
from uav_detect.io.camera_calibration import read_calibration
from uav_detect.io.frame import Frame, Source
from uav_detect.io.messages.detection import build_header
from uav_detect.io.sources.factory import SourceSpec, open_source
from uav_detect.io.sources.live import LiveSource
from uav_detect.io.sources.parameters import CameraParameters
from uav_detect.io.text_files import refuse_overwriting
from uav_detect.io.writers.annotation import VideoWriter
from uav_detect.io.writers.detection_files import (
    DetectionWriter,
    get_result_paths,
    is_unedited_result,
    lock_results,
)
from uav_detect.parameters import Parameters
from uav_detect.pipelines.base import Pipeline

_READ_AHEAD_FRAME_COUNT = 3
_FIRST_FRAME_TIMEOUT_S = 20.0  # a camera that has never answered is most likely a typo
_SIGNAL_POLL_PERIOD_S = 0.1
_STATE_WARNINGS = {
    StreamState.FROZEN: "the image was frozen",
    StreamState.BLANK: "the image was blank (a covered, fogged or smeared lens, or darkness)",
    StreamState.OVERLOADED: "noise, rain, snow or a moving camera overloaded the detector",
}

_log = logging.getLogger(__name__)


class SharedProgress:
    """Frame counts and the stop signal, in memory that the command shares with its workers."""

    def __init__(self, job_count: int) -> None:
        self.frame_counts = multiprocessing.RawArray("q", job_count)
        self.expected_counts = multiprocessing.RawArray("q", job_count)
        self.signal_number = multiprocessing.RawValue("i", 0)

    def estimate_total(self) -> int | None:
        """Return the total frame count, assuming that unopened sources are of average length."""
        pairs = zip(self.expected_counts, self.frame_counts, strict=True)
        known = [max(expected, processed) for expected, processed in pairs if expected]
        return sum(known) * len(self.expected_counts) // len(known) if known else None


@dataclass(frozen=True)
class DetectionJob:
    pipeline_type: type[Pipeline]
    parameters: Parameters
    camera: CameraParameters
    source: str
    base_path: Path
    """The outputs' path without their suffixes."""
    input_paths: Sequence[Path]
    writes_video: bool
    writes_bag: bool

    def run_detection(self, progress: SharedProgress, index: int) -> str:
        """Return a summary line. Nothing is written for a source that gives no frame."""
        if progress.signal_number.value:
            return ""
        start_time = time.monotonic()
        source = open_source(self.source, self.camera)
        progress.expected_counts[index] = source.frame_count or 0
        self._refuse_overwriting_inputs()
        url = self.camera.camera_info_url
        camera_model = read_calibration(url, source.is_rectified)[0] if url else None
        with ExitStack() as stack:
            pipeline = self.pipeline_type(
                self.parameters, self.base_path.name, is_live=source.is_live
            )
            stack.callback(pipeline.close)
            frames = stack.enter_context(
                closing(_read_frames(source, progress, self._convert_frame))
            )
            if (first_frame := next(frames, None)) is None:
                return ""
            stack.enter_context(lock_results(self.base_path))
            if self.writes_bag:
                from uav_detect.io.writers.rosbag import ResultBag  # slow to import

                bag = stack.enter_context(closing(ResultBag(self._bag_path, pipeline.topic_types)))
            writer = DetectionWriter(self.base_path, pipeline.get_json_fields)
            stack.callback(writer.close)
            video = stack.enter_context(closing(VideoWriter(self._video_path, source.fps)))
            state_counts: Counter[StreamState] = Counter()
            track_ids: set[int] = set()
            for frame in chain([first_frame], frames):
                try:
                    detections = pipeline.process_frame(_attach_camera_model(frame, camera_model))
                except UavDetectError as error:
                    raise UavDetectError(f"{source.name}, frame {frame.number}: {error}") from None
                writer.write_frame(frame, detections)
                if self.writes_video:
                    video.write_frame(pipeline.annotate_frame(frame, detections))
                if self.writes_bag:
                    header = build_header(
                        bag.create_message, frame.nanoseconds, frame.frame_id or "camera"
                    )
                    messages = pipeline.build_messages(bag.create_message, header, detections)
                    bag.write_messages(frame.nanoseconds, messages)
                state_counts[pipeline.detector.state] += 1
                track_ids.update(detection.id for detection in detections)
                progress.frame_counts[index] += 1
                if progress.signal_number.value:
                    break
        frame_count = progress.frame_counts[index]
        for state in state_counts.keys() & _STATE_WARNINGS.keys():
            counts = f"{state_counts[state]} of {frame_count} frames"
            _log.warning("%s: %s in %s", source.name, _STATE_WARNINGS[state], counts)
        paths = [*get_result_paths(self.base_path), *self._optional_paths]
        return (
            f"{source.name}: {frame_count} frames in {time.monotonic() - start_time:.1f} s, "
            f"{writer.row_count} detection(s) with {len(track_ids)} id(s) "
            f"-> {', '.join(map(str, paths))}"
        )

    @property
    def _video_path(self) -> Path:
        return self.base_path.with_name(f"{self.base_path.name}_annotated.mp4")

    @property
    def _bag_path(self) -> Path:
        return self.base_path.with_name(f"{self.base_path.name}_results")

    @property
    def _optional_paths(self) -> list[Path]:
        return [self._video_path] * self.writes_video + [self._bag_path] * self.writes_bag

    def _convert_frame(self, frame: Frame) -> Frame:
        if self.camera.grey:
            return replace(frame, pixels=frame.convert_to_grey())
        self.pipeline_type.convert_pixels(frame)
        return frame

    def _refuse_overwriting_inputs(self) -> None:
        text_path, json_path = get_result_paths(self.base_path)
        for path in [text_path, json_path, *self._optional_paths]:
            refuse_overwriting(path, self.input_paths)
        # Labels are kept as <stem>.txt beside their clip.
        source_path = Path(SourceSpec.from_text(self.source).location).absolute()
        label_directories = source_path.parent.resolve(), source_path.resolve()
        may_be_labels = text_path.exists() and text_path.parent.resolve() in label_directories
        if may_be_labels and not is_unedited_result(self.base_path):
            raise UavDetectError(f"{text_path} is not ours to overwrite; choose another --output")


def _attach_camera_model(frame: Frame, camera_model: CameraModel | None) -> Frame:
    if camera_model is None:
        return frame
    camera_model.scale_to_size(*frame.size)  # checks the aspect ratio
    return replace(frame, camera_model=camera_model)


def _read_frames(
    source: Source, progress: SharedProgress, convert_frame: Callable[[Frame], Frame]
) -> Generator[Frame, None, None]:
    """Yield the source's frames, decoded on another thread if another core can run it."""
    if isinstance(source, LiveSource):
        source.first_frame_timeout_s = _FIRST_FRAME_TIMEOUT_S
        threading.Thread(target=_stop_on_signal, args=(source, progress), daemon=True).start()
    # On one core, reading ahead only evicts each frame from the CPU cache before its detection.
    if source.is_live or cv2.getNumberOfCPUs() == 1:
        with closing(source.read_frames()) as frames:
            yield from map(convert_frame, frames)
        return
    with closing(source.read_frames()) as frames, ThreadPoolExecutor(1) as decoder:
        read_frame = partial(next, map(convert_frame, frames), None)
        pending = deque(decoder.submit(read_frame) for _ in range(_READ_AHEAD_FRAME_COUNT))
        while frame := pending.popleft().result():
            pending.append(decoder.submit(read_frame))
            yield frame


def _stop_on_signal(source: Source, progress: SharedProgress) -> None:
    while not progress.signal_number.value:
        time.sleep(_SIGNAL_POLL_PERIOD_S)
    source.stop_reading()
