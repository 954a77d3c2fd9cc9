import cv2
import numpy as np
import pytest

from uav_detect.errors import UavDetectError
from uav_detect.io.datasets.discovery import find_labelled_sources, split_by_view


def write_image(path, level=100):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.full((50, 100, 3), level, np.uint8))


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def read_labelled_frames(path, count=10):
    return [
        frame for source in find_labelled_sources(path) for frame in source.sample_frames(count)
    ]


def read_boxes(path):
    return [[label.box for label in frame.labels] for frame in read_labelled_frames(path)]


@pytest.mark.parametrize(("images", "rows"), [("run.1", "run.1.txt"), ("s/img1", "s/gt/gt.txt")])
def test_rows_count_images_in_natural_order(tmp_path, images, rows):
    for number in (1, 2, 10):
        write_image(tmp_path / images / f"{number}.png")
    write_file(tmp_path / rows, "3,1,5,6,20,10,1,airplane,1\n")
    assert read_boxes(tmp_path) == [[], [], [(5, 6, 20, 10)]]
    write_file(tmp_path / rows, "4,1,5,6,20,10,1,airplane,1\n")
    with pytest.raises(UavDetectError, match="frame 4 of 3"):
        find_labelled_sources(tmp_path)


def test_frames_are_spread_over_a_video_with_their_own_labels(tmp_path):
    fourcc = cv2.VideoWriter.fourcc(*"MJPG")
    video = cv2.VideoWriter(str(tmp_path / "clip.avi"), fourcc, 10, (64, 48))
    for number in range(1, 21):
        video.write(np.full((48, 64, 3), 10 * number, np.uint8))
    video.release()
    write_file(tmp_path / "clip.txt", "".join(f"{n},1,{n},0,9,9,1,drone,1\n" for n in range(1, 21)))
    frames = read_labelled_frames(tmp_path / "clip.avi", 4)
    assert [frame.labels[0].box.left for frame in frames] == [3, 8, 13, 18]
    assert [round(frame.image.mean() / 10) for frame in frames] == [3, 8, 13, 18]


@pytest.mark.parametrize(("images", "texts"), [("", ""), ("images/train", "labels/train")])
@pytest.mark.parametrize(
    "line",
    ["0 0.5 0.5 0.2 0.4", "0 .4 .5 .5 .3 .6 .5 .5 .7 .45 .6", "\ufeff0\t.5  .5 .2 .4 0.9 \r\n\r\n"],
)
def test_yolo_files(tmp_path, images, texts, line):
    write_image(tmp_path / images / "a.jpg")
    write_image(tmp_path / images / "b.jpg")
    write_file(tmp_path / texts / "a.txt", line)
    assert read_boxes(tmp_path) == [[pytest.approx((40, 15, 20, 20))], []]


@pytest.mark.parametrize("line", ["0 50 25 20 20", "0 0.5 0.5", "0 0,5 0,5 0,2 0,4", "0 nan 0 0 0"])
def test_a_bad_yolo_line_is_named(tmp_path, line):
    write_image(tmp_path / "a.jpg")
    write_file(tmp_path / "a.txt", f"0 0.5 0.5 0.2 0.4\n{line}")
    with pytest.raises(UavDetectError, match=r"a\.txt, line 2"):
        read_labelled_frames(tmp_path)


def test_crops_get_a_border(tmp_path):
    write_image(tmp_path / "positive" / "a.png")
    write_image(tmp_path / "Negative" / "b.png")
    assert sorted(read_boxes(tmp_path)) == [[], [(38, 38, 100, 50)]]


def test_masks_come_with_their_images(tmp_path):
    write_image(tmp_path / "images" / "a.jpg")
    write_image(tmp_path / "masks" / "a.png", 3)
    write_file(tmp_path / "images.txt", "1,1,5,6,20,10,1,airplane,1\n")
    (frame,) = read_labelled_frames(tmp_path)
    np.testing.assert_array_equal(frame.mask, np.full((50, 100), 3))


def test_a_view_stays_on_one_side_of_a_split(tmp_path):
    for number in range(12):
        write_image(tmp_path / "negative" / f"{number}.png")
    rows = "".join(f"negative/{number}.png,{number % 4}\n" for number in range(12))
    write_file(tmp_path / "index.csv", "path,view\n" + rows)
    learn, test = split_by_view(find_labelled_sources(tmp_path), 0.25, np.random.default_rng(0))
    assert (len(learn), len(test), len({source.view for source in test})) == (9, 3, 1)


def test_unlabelled_or_missing_data_is_refused(tmp_path):
    write_image(tmp_path / "a.png")
    with pytest.raises(UavDetectError, match="nothing labelled"):
        find_labelled_sources(tmp_path)
    with pytest.raises(UavDetectError, match="does not exist"):
        find_labelled_sources(tmp_path / "gone")
