import av
import numpy as np
import pytest

from testing.footage import read_frames
from uav_detect import UavDetectError
from uav_detect.io.writers.annotation import VideoWriter

ORANGE = (30, 120, 220)


def test_the_video_is_browser_playable_h264_with_true_colours_and_stamps(tmp_path):
    writer = VideoWriter(path := tmp_path / "a.mp4", 12.5)
    for shape in [(721, 1281, 3), (721, 1281, 3), (90, 160, 3)]:
        writer.write_frame(np.full(shape, ORANGE, np.uint8))
    writer.close()
    with av.open(str(path)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.profile, codec.pix_fmt) == ("h264", "Main", "yuv420p")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    frames = read_frames(path)
    assert [frame.stamp for frame in frames] == [0, 0.08, 0.16]
    assert frames[2].image.shape == (722, 1282, 3)
    assert frames[2].image[9, 9].tolist() == pytest.approx(ORANGE, abs=4)


def test_an_unwritable_path_is_an_error(tmp_path):
    writer = VideoWriter(tmp_path / "missing" / "a.mp4", 10)
    with pytest.raises(UavDetectError, match="cannot write the video"):
        writer.write_frame(np.zeros((32, 32, 3), np.uint8))
        writer.close()
