import shutil
import sqlite3

import cv2
import pytest
import yaml
from mcap.writer import CompressionType, IndexType, Writer

from testing import footage
from testing.footage import read_frames, read_frames_until_error
from uav_detect import UavDetectError
from uav_detect.geometry.camera_model import CameraModel
from uav_detect.io.messages.image_decoder import COMPRESSED_IMAGE, VIDEO_TYPES
from uav_detect.io.sources.factory import open_source
from uav_detect.io.sources.rosbag_storage import read_records

IMAGES = footage.render_sky_images()[:6]
RAW = [footage.encode_image(image, "mono8") for image in IMAGES]
STAMPS = [5_000_000_000 + index * 40_000_000 for index in range(6)]
CAMERA_MODEL = CameraModel.from_field_of_view(240, 180, 1.0)


def assert_all_frames(path):
    frames = read_frames(path)
    assert [frame.nanoseconds for frame in frames] == STAMPS
    assert all((frame.image == image).all() for frame, image in zip(frames, IMAGES, strict=True))
    return frames


def get_storage_path(bag):
    return next(path for path in bag.iterdir() if path.name != "metadata.yaml")


@pytest.mark.parametrize(
    ("mcap", "compression"),
    [(mcap, mode) for mcap in (False, True) for mode in (None, "FILE", "MESSAGE")]
    + [(True, "STORAGE")],
)
def test_every_storage_with_and_without_its_metadata(tmp_path, mcap, compression):
    topics = {"/cam/image_raw": RAW}
    bag = footage.write_bag(
        tmp_path / "b", topics, STAMPS, CAMERA_MODEL, mcap=mcap, compression=compression
    )
    assert {(frame.camera_model, frame.frame_id) for frame in assert_all_frames(bag)} == {
        (CAMERA_MODEL, "eye")
    }
    assert_all_frames(bag / "metadata.yaml")
    (bag / "metadata.yaml").unlink()
    assert_all_frames(bag)
    assert_all_frames(get_storage_path(bag))


def test_ros_1_with_compressed_images(tmp_path):
    topics = {"/cam/image_raw/compressed": [footage.compress_image(image) for image in IMAGES]}
    bag = footage.write_bag(tmp_path / "old.bag", topics, STAMPS, CAMERA_MODEL)
    assert assert_all_frames(bag)[0].camera_model == CAMERA_MODEL


def test_no_type_definitions(tmp_path):
    bag = footage.write_bag(tmp_path / "b", {"/image": RAW}, STAMPS)
    with sqlite3.connect(get_storage_path(bag)) as database:  # as Humble writes it
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version=3")
    assert_all_frames(bag)
    assert_all_frames(get_storage_path(bag))


def write_split_bag(directory, **options):
    directory.mkdir()
    for part, name in enumerate(["run_2", "run_10"]):
        half = slice(3 * part, 3 * part + 3)
        bag = footage.write_bag(
            directory.parent / name, {"/image": RAW[half]}, STAMPS[half], **options
        )
        shutil.move(get_storage_path(bag), directory)
    return yaml.safe_load((bag / "metadata.yaml").read_text())


def test_a_split_bag(tmp_path):
    metadata = write_split_bag(tmp_path / "run")
    assert_all_frames(tmp_path / "run")
    metadata["rosbag2_bagfile_information"]["relative_file_paths"] = ["run_2.db3", "run_10.db3"]
    (tmp_path / "run" / "metadata.yaml").write_text(yaml.dump(metadata))
    assert_all_frames(tmp_path / "run")


def test_a_truncated_last_file_leaves_the_others_readable(tmp_path):
    write_split_bag(tmp_path / "run", mcap=True)
    last = tmp_path / "run" / "run_10.mcap"
    last.write_bytes(last.read_bytes()[:50_000])
    frames = []
    with pytest.raises(UavDetectError, match="cut short"):
        frames.extend(open_source(str(tmp_path / "run")).read_frames())
    assert len(frames) == 3


def test_zero_stamps_are_replaced_by_the_log_times(tmp_path):
    frames = read_frames(footage.write_bag(tmp_path / "b", {"/image": RAW}, [0] * 6))
    assert [f.nanoseconds for f in frames] == [footage.START + n * footage.PERIOD for n in range(6)]


def test_simulated_time_may_start_at_zero(tmp_path):
    stamps = [n * footage.PERIOD for n in range(6)]
    frames = read_frames(footage.write_bag(tmp_path / "b", {"/image": RAW}, stamps))
    assert [f.nanoseconds for f in frames] == stamps


def test_stalled_stamps_are_replaced_by_the_log_times(tmp_path):
    frames = read_frames(footage.write_bag(tmp_path / "b", {"/image": RAW}, [7] * 6))
    assert frames[-1].nanoseconds == footage.START + 5 * footage.PERIOD


def test_several_image_topics_are_listed(tmp_path):
    bag = footage.write_bag(tmp_path / "b", {"/left/image": RAW, "/right/image": RAW[:2]})
    for topic in ("", "/middle"):
        with pytest.raises(UavDetectError, match=r"/left/image, /right/image.*--topic"):
            read_frames(bag, topic=topic)
    assert len(read_frames(bag, topic="right/image")) == 2


def test_a_short_message_is_skipped_and_reported(tmp_path):
    short = footage.encode_image(IMAGES[0], "mono8")
    short.data = short.data[:100]
    bag, frames = footage.write_bag(tmp_path / "b", {"/image": [RAW[0], short, RAW[2]]}), []
    with pytest.raises(UavDetectError, match="1 frame"):
        frames.extend(open_source(str(bag)).read_frames())
    assert [frame.number for frame in frames] == [1, 3]


def test_a_rectified_topic_uses_the_projection_matrix(tmp_path):
    for topic, scale in [("image_raw", 1), ("image_rect_color", 0.5), ("direction", 1)]:
        bag = footage.write_bag(tmp_path / topic, {f"/cam/{topic}": RAW}, STAMPS, CAMERA_MODEL)
        focal_length = read_frames(bag)[0].camera_model.focal_length
        assert focal_length == pytest.approx(scale * CAMERA_MODEL.focal_length)


@pytest.mark.parametrize("type_name", [COMPRESSED_IMAGE, *VIDEO_TYPES])
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.parametrize("options", [{}, {"bf": "2"}])
def test_video_topics_start_at_a_key_frame_and_keep_their_stamps(
    tmp_path, type_name, codec, options
):
    images = [image // 2 + 4 * n for n, image in enumerate(footage.render_sky_images()[:25])]
    messages = footage.encode_video_messages(images, type_name, codec, **options)
    for skipped_count, first_index in [(0, 0), (3, 10)]:
        bag = footage.write_bag(tmp_path / str(first_index), {"/video": messages[skipped_count:]})
        frames = read_frames(bag)
        indices = [(frame.nanoseconds - footage.START) // footage.PERIOD for frame in frames]
        assert indices == list(range(first_index, 25))
        assert frames[-1].number == 25 - skipped_count
        for index, frame in zip(indices, frames, strict=True):
            assert cv2.absdiff(frame.image[:, :, 1], images[index]).mean() < 2.5


def test_a_video_topic_without_a_key_frame_is_an_error(tmp_path):
    messages = footage.encode_video_messages(IMAGES, COMPRESSED_IMAGE)
    read_frames_until_error("no key frame", footage.write_bag(tmp_path / "b", {"/v": messages[1:]}))


def write_mcap(tmp_path, **options):
    """Write with the reference library, two images to a chunk."""
    storage_path = get_storage_path(footage.write_bag(tmp_path / "b", {"/image": RAW}, STAMPS))
    with (path := tmp_path / "a.mcap").open("wb") as file:
        writer = Writer(file, chunk_size=50_000, **options)
        writer.start("ros2")
        schema_id = writer.register_schema("sensor_msgs/msg/Image", "ros2msg", b"")
        channel_id = writer.register_channel("/image", "cdr", schema_id)
        for record in read_records(storage_path, ["/image"]):
            writer.add_message(channel_id, record.log_time_ns, record.data, record.log_time_ns)
        writer.finish()
    return path


@pytest.mark.parametrize(
    "options",
    [
        {"index_types": IndexType.CHUNK},
        {"index_types": IndexType.NONE, "use_statistics": False},
        {"repeat_channels": False, "repeat_schemas": False},
        {"use_chunking": False},
        {"compression": CompressionType.LZ4},
    ],
)
def test_an_mcap_needs_no_index(tmp_path, options):
    assert_all_frames(path := write_mcap(tmp_path, **options))
    path.write_bytes(path.read_bytes()[:-60])
    assert_all_frames(path)


def test_a_truncated_mcap_yields_its_complete_chunks(tmp_path):
    path = write_mcap(tmp_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 5 // 6])
    assert len(read_frames_until_error("cut short", path)) == 4


@pytest.mark.parametrize("name", ["b", "b.bag"])
def test_a_truncated_sqlite_or_ros1_bag_yields_its_first_frames(tmp_path, name):
    bag = footage.write_bag(tmp_path / name, {"/image": RAW * 10})
    path = get_storage_path(bag) if bag.is_dir() else bag
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert 20 <= len(read_frames_until_error("cut short", bag)) < 46


def test_messages_in_a_write_ahead_log_are_read(tmp_path):
    path = get_storage_path(footage.write_bag(tmp_path / "b", {"/image": RAW}, STAMPS))
    database = sqlite3.connect(path, isolation_level=None)
    last_row = database.execute("SELECT * FROM messages WHERE id = 6").fetchone()
    database.executescript("DELETE FROM messages WHERE id = 6; PRAGMA journal_mode = WAL")
    database.execute("INSERT INTO messages VALUES (?, ?, ?, ?)", last_row)
    shutil.copytree(tmp_path / "b", tmp_path / "power_loss")
    database.close()
    assert_all_frames(tmp_path / "power_loss")


def test_wrong_metadata_is_ignored_but_a_missing_file_is_reported(tmp_path):
    bag = footage.write_bag(tmp_path / "b", {"/image": RAW}, STAMPS)
    text = (path := bag / "metadata.yaml").read_text()
    for wrong_text in (
        "",
        text[:99],
        text.replace("count: 6", "count: 0").replace("b.db3", "c.db3"),
    ):
        path.write_text(wrong_text)
        assert_all_frames(bag)
    path.write_text(text.replace("  - b.db3", "  - b.db3\n  - b_1.db3"))
    assert len(read_frames_until_error("lacks 1 file", bag)) == 6
