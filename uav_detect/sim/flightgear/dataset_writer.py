"""Writing rendered stills and flights to disk."""

import json
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from uav_detect.detection import Label
from uav_detect.sim.flightgear.encounter_renderer import Flight
from uav_detect.sim.flightgear.still_renderer import Still

_JPEG_QUALITY = 90
_H264_OPTIONS = {"preset": "veryfast", "crf": "20"}


def write_stills(stills: Iterable[Still], directory: Path) -> None:
    """Write images/N.jpg and masks/N.png, stills.jsonl and images.txt."""
    for name in ("images", "masks"):
        (directory / name).mkdir(parents=True, exist_ok=True)
    for frame_number, still in enumerate(stills, 1):
        image, mask = f"images/{frame_number:06}.jpg", f"masks/{frame_number:06}.png"
        cv2.imwrite(str(directory / image), still.image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
        cv2.imwrite(str(directory / mask), still.mask)
        with (directory / "images.txt").open("a") as rows:
            for index, intruder in enumerate(still.metadata["intruders"], 1):
                rows.write(_format_mot_row(frame_number, index, intruder))
        with (directory / "stills.jsonl").open("a") as lines:
            lines.write(json.dumps({"image": image, "mask": mask, **still.metadata}) + "\n")


def write_video(images: Iterable[np.ndarray], path: Path, fps: float) -> None:
    """Write (height, width, 3) BGR images as H.264."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path.absolute()), "w") as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(), _H264_OPTIONS)
        for image in images:
            if not stream.codec_context.is_open:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())


def write_flight(flight: Flight, video: Path, fps: float) -> None:
    """Write a video, with MOTChallenge rows (.txt) and the geometry (.json) beside it."""
    frames, rows = [], []

    def record_frames() -> Iterator[np.ndarray]:
        for frame_number, (image, metadata) in enumerate(flight.frames, 1):
            frames.append({"frame": frame_number, **metadata})
            for description, annotation in zip(
                flight.metadata["intruders"], metadata["intruders"], strict=True
            ):
                if annotation["box"]:
                    intruder = description | annotation
                    rows.append(_format_mot_row(frame_number, annotation["id"], intruder))
            yield image

    write_video(record_frames(), video, fps)
    video.with_suffix(".txt").write_text("".join(rows))
    video.with_suffix(".json").write_text(json.dumps({**flight.metadata, "frames": frames}) + "\n")


def write_labelled_video(
    frames: Sequence[tuple[np.ndarray, float, Sequence[Label]]], video: Path
) -> None:
    """Write evenly timed (image, stamp, labels) frames, with MOTChallenge rows beside them."""
    write_video((image for image, _, _ in frames), video, 1 / (frames[1][1] - frames[0][1]))
    rows = (
        f"{number},{label.id},{','.join(f'{value:.2f}' for value in label.box)},"
        f"{label.score:g},{label.label},1\n"
        for number, (_, _, labels) in enumerate(frames, 1)
        for label in labels
    )
    video.with_suffix(".txt").write_text("".join(rows))


def _format_mot_row(frame: int, index: int, intruder: dict) -> str:
    label = "helicopter" if intruder["kind"] == "helicopter" else "airplane"
    return f"{frame},{index},{','.join(map(str, intruder['box']))},1,{label},1\n"
