import cv2
import pytest

from testing import footage
from testing.footage import create_flat_images, read_frames, read_frames_until_error


@pytest.mark.parametrize("name", ["{}.PNG", "frame {}.png", "cam2_{}.Tiff"])
def test_a_directory_is_read_in_natural_order(tmp_path, name):
    directory = footage.write_image_directory(
        tmp_path / "été à l'est", create_flat_images(12), name
    )
    for stray in ("Thumbs.db", "notes.txt", "._1.png"):
        (directory / stray).write_text("stray")
    (directory / "old.png").mkdir()
    frames = read_frames(directory, fps=10)
    assert [frame.image[0, 0] for frame in frames] == list(range(12))
    assert [(frame.number, frame.stamp) for frame in frames[:2]] == [(1, 0), (2, 0.1)]


def test_names_that_are_times_sort_as_numbers(tmp_path):
    for name, image in zip(["17.25", "17.3", "101.0"], create_flat_images(3), strict=True):
        cv2.imwrite(str(tmp_path / f"{name}.png"), image)
    assert [frame.image[0, 0] for frame in read_frames(tmp_path)] == [0, 1, 2]


def test_a_broken_image_keeps_its_number_and_is_reported(tmp_path):
    footage.write_image_directory(tmp_path, create_flat_images(4))
    (tmp_path / "2.png").write_bytes(b"")
    assert [frame.number for frame in read_frames_until_error("1 frame", tmp_path)] == [1, 3, 4]


@pytest.mark.parametrize(
    "name", ["1700000000.{}.png", "1700000000{}00.png", "1700000000{}00000000.png"]
)
def test_names_that_are_unix_times_give_the_stamps(tmp_path, name):
    footage.write_image_directory(tmp_path, create_flat_images(3), name)
    expected = [footage.START + number * 10**8 for number in (1, 2, 3)]
    assert [frame.nanoseconds for frame in read_frames(tmp_path)] == expected
    assert read_frames(tmp_path, fps=2)[-1].stamp == 1
