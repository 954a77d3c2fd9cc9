import csv
import resource
import signal

import cv2
import numpy as np
import pytest

from uav_detect import Box, Detection, UavDetectError
from uav_detect.io.frame import Frame
from uav_detect.io.sources.factory import open_source
from uav_detect.io.writers.event_recorder import EventRecorder
from uav_detect.io.writers.overlay import create_canvas

START = 1_700_000_000
TEXTURE = np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)


def create_recorder(directory, quota_bytes):
    return EventRecorder(
        directory, quota_bytes, lambda frame, _: create_canvas(frame.image), is_blocking=True
    )


def record_events(recorder, seconds, events, label="drone"):
    """Ten frames a second, whose top rows encode the time. `events` are tenths of a second."""
    for tick in range(10 * seconds):
        image = TEXTURE.copy()
        image[:16] = tick % 250
        detections = [Detection(tick, Box(40, 40, 4, 4), 0.9, label)] if tick in events else []
        recorder.add_frame(Frame(image, START * 10**9 + tick * 10**8 + 10**6), [], detections)
    recorder.close()
    return recorder


def read_log_rows(directory):
    with (directory / "events.csv").open() as log:
        return list(csv.DictReader(log))


def test_a_clip_from_before_to_after_with_a_snapshot_and_a_row(tmp_path):
    record_events(create_recorder(tmp_path, 1e8), 20, {80, 100}, label="=drone")
    first, second = read_log_rows(tmp_path)
    assert (first["time"], first["id"]) == ("2023-11-14T22:13:28.001+00:00", "80")
    assert first["label"] == "_drone"
    assert first["clip"] == second["clip"]
    assert cv2.imread(str(tmp_path / second["snapshot"]))[4, 4, 0] == pytest.approx(100, abs=2)
    ticks = [f.image[4, 4, 1] for f in open_source(str(tmp_path / first["clip"])).read_frames()]
    assert len(ticks) == pytest.approx(121, abs=1)
    assert (ticks[0], ticks[-1]) == pytest.approx((30, 150), abs=5)
    assert len(list(tmp_path.iterdir())) == 4


def test_the_quota_holds_over_restarts_and_spares_other_files(tmp_path):
    foreign_paths = [tmp_path / "holiday.mp4", tmp_path / "20231114T221320Z_track5.jpg"]
    for path in foreign_paths:
        path.write_bytes(b"x" * 500_000)
    for _ in range(3):
        assert not record_events(create_recorder(tmp_path, 2e5), 48, range(5, 480, 120)).error
        assert sum(p.stat().st_size for p in tmp_path.iterdir() if p not in foreign_paths) <= 2e5
    assert all(path.read_bytes() == b"x" * 500_000 for path in foreign_paths)
    assert len(read_log_rows(tmp_path)) == 12
    assert (tmp_path / read_log_rows(tmp_path)[-1]["clip"]).exists()
    assert len(list(tmp_path.glob("*track*.mp4"))) < 12


def test_the_log_is_bounded_too(tmp_path):
    record_events(create_recorder(tmp_path, 1e5), 30, range(300))
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 1e5
    assert read_log_rows(tmp_path)[-1]["id"] == "299"


def test_a_power_cut_costs_only_the_clip_in_progress(tmp_path):
    record_events(create_recorder(tmp_path, 1e8), 20, {10, 150})
    kept, lost = (tmp_path / row["clip"] for row in read_log_rows(tmp_path))
    partial = lost.rename(tmp_path / f".{lost.name}.123")
    with (tmp_path / "events.csv").open("a") as log:
        log.write("2023-11-14T22:1")
    record_events(create_recorder(tmp_path, 1e8), 3, {20})
    assert [row["id"] for row in read_log_rows(tmp_path)] == ["10", "150", "20"]
    assert kept.exists()
    assert not partial.exists()


def test_a_full_disk_is_reported_and_leaves_no_broken_file(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]))
    try:
        recorder = record_events(create_recorder(tmp_path, 1e8), 10, {50})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "is the disk full" in recorder.error
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".csv", ".jpg"]


def test_a_foreign_log_is_refused(tmp_path):
    (tmp_path / "events.csv").write_text("date,party\n")
    with pytest.raises(UavDetectError, match="not an event log"):
        create_recorder(tmp_path, 1e8)


@pytest.mark.parametrize(
    ("delimiter", "encoding", "quoting"),
    [(";", "utf-8-sig", csv.QUOTE_MINIMAL), (",", "cp1252", csv.QUOTE_ALL), ("\t", "utf-8", 0)],
)
def test_a_log_saved_by_a_spreadsheet_is_continued_in_its_format(
    tmp_path, delimiter, encoding, quoting
):
    record_events(create_recorder(tmp_path, 1e8), 1, {5})
    (row,) = read_log_rows(tmp_path)
    row = {"note": "vérifié", **dict(reversed(row.items()))}
    if delimiter == ";":
        row |= {
            key: row[key].replace(".", ",") for key in ("score", "left", "top", "width", "height")
        }
    with (path := tmp_path / "events.csv").open("w", encoding=encoding, newline="") as log:
        csv.writer(log, delimiter=delimiter, quoting=quoting).writerows([row, row.values()])
    path.write_bytes(path.read_bytes().rstrip())
    assert not record_events(create_recorder(tmp_path, 1e8), 1, {7}).error
    with path.open(encoding=encoding) as log:
        first, second = csv.DictReader(log, delimiter=delimiter)
    assert (first, second["id"], second["note"]) == (row, "7", "")
    assert second["score"] == row["score"] and (tmp_path / second["clip"]).exists()


def test_a_utf16_log_is_a_warning(tmp_path):
    record_events(create_recorder(tmp_path, 1e8), 1, {5})
    (path := tmp_path / "events.csv").write_text(path.read_text(), encoding="utf-16")
    assert "save it as UTF-8" in record_events(create_recorder(tmp_path, 1e8), 1, {7}).error


def test_a_second_writer_is_refused(tmp_path):
    first = create_recorder(tmp_path, 1e8)
    first.store.append_event(START, Detection(1, Box(0, 0, 1, 1), 0.9), None)
    assert "another process" in record_events(create_recorder(tmp_path, 1e8), 1, {5}).error
    first.close()
    assert [row["id"] for row in read_log_rows(tmp_path)] == ["1"]


def test_a_log_of_version_0_1_is_continued(tmp_path):
    stem = "20231114T221320Z_track3"
    (tmp_path / "events.csv").write_text(
        "time,id,label,score,left,top,width,height,snapshot,clip\n"
        f"2023-11-14T22:13:20.500+00:00,3,drone,0.90,40.00,40.00,4.00,4.00,{stem}.jpg,{stem}.mp4\n"
    )
    (clip := tmp_path / f"{stem}.mp4").write_bytes(bytes(179_000))
    (partial := tmp_path / f".partial_{stem}.jpg").touch()
    record_events(create_recorder(tmp_path, 2e5), 1, {5})
    assert [row["id"] for row in read_log_rows(tmp_path)] == ["3", "5"]
    assert not clip.exists() and not partial.exists()  # the clip counted towards the quota
