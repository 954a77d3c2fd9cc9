import pytest

from uav_detect import Box, UavDetectError
from uav_detect.detection import Label
from uav_detect.io.datasets.annotation_formats import read_labels

CLEAN = "1,7,10.5,20,30,40,1,drone,1\n3,8,1,2,3,4,1,bird,1\n"


def read_text_labels(tmp_path, text, name="clip.txt"):
    (tmp_path / name).write_bytes(text.encode())
    return read_labels(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n,,,,\r\n",
        CLEAN.replace(",", ", ").replace("drone", '"Drone"'),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        "# a remark\nframe,id,left,top,width,height\n" + CLEAN.strip(),
    ],
)
def test_rows_as_people_save_them(tmp_path, text):
    assert read_text_labels(tmp_path, text) == {
        1: [Label(7, Box(10.5, 20, 30, 40), "drone")],
        3: [Label(8, Box(1, 2, 3, 4), "bird")],
    }


def test_vot_rectangles_and_corners(tmp_path):
    expected = {1: [Label(1, Box(1, 2, 4, 6))], 3: [Label(1, Box(1, 2, 4, 6))]}
    assert read_text_labels(tmp_path, "1,2,4,6\nnan,nan,nan,nan\n1,2,4,6\n") == expected
    assert (
        read_text_labels(tmp_path, "1,2,5,2,5,8,1,8\n0\n3,2,5,5,3,8,1,5\n", "groundtruth.txt")
        == expected
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0,1,1,1,1,1", "from 1"),
        ("2,1,1,1,-1,1", "negative"),
        ("2,1,x,1,1,1", "'x' is not a number"),
        ("2,1,nan,1,1,1", "finite"),
        ("2,1,1,1,1", "only 5"),
    ],
)
def test_a_bad_row_is_named(tmp_path, line, message):
    with pytest.raises(UavDetectError, match=f"line 3: .*{message}"):
        read_text_labels(tmp_path, CLEAN + line)


def test_cvat_classes_are_named_by_labels_txt(tmp_path):
    (tmp_path / "labels.txt").write_text("Drone\nbird\n")
    labels = read_text_labels(tmp_path, "1,1,1,1,5,5,1,1,1.0\n1,2,1,1,5,5,0,2,1.0\n")
    assert [(label.label, label.score) for label in labels[1]] == [("drone", 1), ("bird", 0)]
    with pytest.raises(UavDetectError, match="class 3 is not from 1 to 2"):
        read_text_labels(tmp_path, "1,1,1,1,5,5,1,3,1.0")


def test_thousands_separators_are_read_or_refused(tmp_path):
    assert read_text_labels(tmp_path, '1,1,"1,002",2.5,3,4')[1][0].box.left == 1002
    with pytest.raises(UavDetectError, match="ambiguous"):
        read_text_labels(tmp_path, '1,1,"1,002",2,3,4')


def test_a_header_with_other_columns_is_refused(tmp_path):
    assert read_text_labels(tmp_path, "frame,id,x,y,bb_w,H\n1,1,1,1,5,5")
    with pytest.raises(UavDetectError, match="the columns must be"):
        read_text_labels(tmp_path, "frame,id,xmin,ymin,xmax,ymax\n1,1,1,1,5,5")
