"""The media and training directories, written by two worker threads."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2

from uav_detect.console.inputs import CameraDetection, JpegImage
from uav_detect.console.media.cpu_budget import CpuBudget
from uav_detect.console.media.files import append_to_spool, encode_clip, enforce_quota, write_stills
from uav_detect.console.media.marks import update_training_clips
from uav_detect.console.records import Json
from uav_detect.console.store import Store
from uav_detect.errors import UavDetectError

_MAX_QUEUED_IMAGE_COUNT = 200
# With the burst, the process stays under half a core in every minute.
_PROCESS_CORE_FRACTION, _MIN_ENCODER_CORE_FRACTION, _BURST_S = 0.4, 0.1, 4.0


class MediaLibrary:
    def __init__(self, data_directory: Path, quota_bytes: float, store: Store) -> None:
        self.directory, self.training_directory = data_directory / "media", data_directory / "marks"
        self.error = ""
        """Why the last write failed, until a clip is complete."""
        self.unfinished_clips: set[str] = set()
        self._quota_bytes, self._store = quota_bytes, store
        self._writer, self._encoder = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._image_slots = threading.Semaphore(_MAX_QUEUED_IMAGE_COUNT)
        self._budget = CpuBudget(_PROCESS_CORE_FRACTION, _MIN_ENCODER_CORE_FRACTION, _BURST_S)
        self.directory.mkdir(exist_ok=True)
        for path in self.directory.glob(".[0-9]*"):  # temporary files that a crash has left
            path.unlink()
        for path in sorted(self.directory.glob("*.spool")):
            self.finish_clip(path.stem)
        self._submit_task(self._encoder, self._enforce_quota)
        self._submit_task(self._writer, self._update_all_marks)

    def close(self) -> None:
        """Write the queued images. The next start encodes the clips that are left."""
        self._budget.stop_event.set()
        self._writer.shutdown()
        self._encoder.shutdown(cancel_futures=True)

    def append_image(self, clip_name: str, image: JpegImage) -> None:
        self.unfinished_clips.add(clip_name)
        if not self._image_slots.acquire(blocking=False):
            self.error = "images are being dropped: the disk is too slow"
            return
        path = self.directory / f"{clip_name}.spool"
        future = self._submit_task(self._writer, append_to_spool, path, image)
        future.add_done_callback(lambda _: self._image_slots.release())

    def finish_clip(self, clip_name: str) -> None:
        self.unfinished_clips.add(clip_name)
        # Through the writer's queue, so that the spool is complete.
        self._writer.submit(self._submit_task, self._encoder, self._encode_clip, clip_name)

    def discard_clip(self, clip_name: str) -> None:
        self.unfinished_clips.discard(clip_name)
        path = self.directory / f"{clip_name}.spool"
        self._submit_task(self._writer, lambda: path.unlink(missing_ok=True))

    def save_stills(
        self, incident_id: str, camera: str, image: JpegImage, detection: CameraDetection
    ) -> Future:
        """The future's result is the snapshot's JPEG, or None after an error."""
        stem = self.directory / incident_id
        return self._submit_task(self._writer, write_stills, stem, camera, image, detection)

    def update_marks(self, clip_names: Collection[str]) -> Future:
        """Make the training directory match the committed marks, for these clips."""
        return self._submit_task(self._writer, self._update_marks, clip_names)

    def describe_clip(self, clip: Json) -> Json:
        """Return `clip` with its `state` (recording, ready or deleted) and `is_for_training`."""
        file_name = f"{clip['name']}.mp4"
        state = "recording" if clip["name"] in self.unfinished_clips else "deleted"
        return clip | {
            "state": "ready" if (self.directory / file_name).exists() else state,
            "is_for_training": (self.training_directory / file_name).exists(),
        }

    def _submit_task(self, executor: ThreadPoolExecutor, task: Callable, *arguments: Any) -> Future:
        def run_task() -> Any:
            try:
                return task(*arguments)
            except (OSError, ValueError, OverflowError, UavDetectError, cv2.error) as error:
                self.error = f"images and clips are not being saved: {error}"
                return None

        return executor.submit(run_task)

    def _encode_clip(self, name: str) -> None:
        try:
            encode_clip(self.directory / f"{name}.spool", self._budget)
        finally:
            self.unfinished_clips.discard(name)
            self._enforce_quota()
        if (self.directory / f"{name}.mp4").exists():
            self.error = ""
            self.update_marks([name])

    def _enforce_quota(self) -> None:
        marked = self._store.read_marked_incidents()
        stems = {item.id for item in marked} | {c["name"] for item in marked for c in item.clips}
        enforce_quota(self.directory, self._quota_bytes, stems)

    def _update_marks(self, clip_names: Collection[str]) -> None:
        marked = self._store.read_marked_incidents()
        update_training_clips(self.training_directory, self.directory, marked, clip_names)

    def _update_all_marks(self) -> None:
        """Complete an update that a crash has interrupted."""
        names = {c["name"] for item in self._store.read_marked_incidents() for c in item.clips}
        self._update_marks(names | {path.stem for path in self.training_directory.glob("*.txt")})
