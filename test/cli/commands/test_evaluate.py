import subprocess
import sys

import cv2


def run_evaluate(*arguments):
    command = [sys.executable, "-m", "uav_detect.cli.main", "evaluate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_directories_are_scored_and_plotted(tmp_path):
    rows, labels = tmp_path / "rows", tmp_path / "labels"
    (labels / "b").mkdir(parents=True)
    rows.mkdir()
    (rows / "a.txt").write_text("1,1,4,4,2,2,0.9,-1,-1,-1\n2,1,40,4,2,2,0.9,-1,-1,-1\n")
    (rows / "b.txt").write_text("")
    (labels / "a.txt").write_text("1,1,0,0,10,10,1,drone,1\n")
    (labels / "b" / "groundtruth.txt").write_text("0,0,5,5\n1,1,5,5\n")
    result = run_evaluate(rows, labels, "--plot", tmp_path / "curves.png")
    assert result.stdout.splitlines()[-1].split() == [
        "all",
        "1",
        "1",
        "2",
        "0.500",
        "0.333",
        "0.400",
    ]
    assert cv2.imread(str(tmp_path / "curves.png")).std() > 10
    assert run_evaluate(rows, labels, "--iou", 0.5).stdout.splitlines()[-1].split()[1] == "0"

    (labels / "a.txt").unlink()
    result = run_evaluate(rows, labels)
    assert result.returncode and "no labels for a.txt" in result.stderr
    assert "Traceback" not in result.stderr
