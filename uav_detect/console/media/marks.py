"""The training directory: a video and MOTChallenge labels for each clip of a marked incident."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

from uav_detect.console.records import MARK_CLASSES, Incident
from uav_detect.runtime.atomic_write import open_atomic


def update_training_clips(
    directory: Path, media_directory: Path, marked: Sequence[Incident], names: Collection[str]
) -> None:
    """Add, rewrite or remove the clips `names` to match the `marked` incidents.

    Only an incident's first clip of each camera is used: the later ones start during its track.
    """
    classes: dict[str, dict[str, str]] = {}  # by clip name and track id
    for incident in marked:
        first_clips = {clip["camera"]: clip["name"] for clip in reversed(incident.clips)}
        for camera, name in first_clips.items():
            for track_id in incident.track_ids.get(camera, []):
                classes.setdefault(name, {})[track_id] = MARK_CLASSES[incident.mark]
    for name in names:
        source_path, video_path = media_directory / f"{name}.mp4", directory / f"{name}.mp4"
        if not source_path.exists():
            continue
        rows = _format_rows(source_path.with_suffix(".json"), classes.get(name, {}))
        if not rows:
            video_path.unlink(missing_ok=True)
            video_path.with_suffix(".txt").unlink(missing_ok=True)
            continue
        with open_atomic(video_path.with_suffix(".txt")) as file:
            file.write(rows.encode())
        if not video_path.exists():
            video_path.hardlink_to(source_path)


def _format_rows(index_path: Path, classes: dict[str, str]) -> str:
    numbers = {track_id: number for number, track_id in enumerate(sorted(classes), 1)}
    frames = json.loads(index_path.read_bytes())["frames"]
    return "".join(
        f"{frame_number},{numbers[track_id]},{','.join(map(str, box))},1,{classes[track_id]},1\n"
        for frame_number, (_, detections) in enumerate(frames, 1)
        for track_id, _, _, *box in detections
        if track_id in classes
    )
