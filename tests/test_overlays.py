import av
import numpy as np
import pytest

import gazecast
from gazecast.data.video.reader import decode
from gazecast.data.video.sound import RATE_HZ, has_sound
from gazecast.data.video.writer import video_writer
from gazecast.report.captions import draw_caption
from gazecast.report.inspection import write_gaze_overlay
from gazecast.report.overlay import Annotation, write_overlay
from tests.data.generated import write


@pytest.fixture
def beeping(tmp_path):
    """Three dark seconds at 10 fps, with a tone from 2 s on."""
    times_s = np.arange(3 * RATE_HZ) / RATE_HZ
    tone = np.tile(0.5 * np.sin(2000 * times_s) * (times_s >= 2), (2, 1)).astype(np.float32)
    with video_writer(tmp_path / "a.mp4", 10, sound=iter(np.split(tone, 30, 1))) as add:
        for _ in range(30):
            add(np.zeros((48, 64, 3), np.uint8))
    return tmp_path / "a.mp4"


@pytest.mark.parametrize(
    ("frames", "fps", "onset_s"),
    [(np.arange(0, 30, 2), 5, 2), (np.r_[0:10, [9] * 10, 10:30], 10, 3), (np.r_[0:5, 15:30], 10, 1)],
    ids=["at another rate", "after a pause", "after a cut"],
)
def test_an_overlay_keeps_the_sound_in_time_with_its_frames(frames, fps, onset_s, beeping, tmp_path):
    write_overlay(beeping, frames, fps, [Annotation(np.empty((0, 2)), "")] * len(frames), tmp_path / "out.mp4")
    with av.open(tmp_path / "out.mp4") as container:
        loud_s = [block.time for block in container.decode(audio=0) if abs(block.to_ndarray()).max() > 0.2]
    assert (loud_s[0], loud_s[-1]) == pytest.approx((onset_s, onset_s + 1), abs=0.12)


def test_the_heat_map_shows_where_gaze_has_lately_been(beeping, tmp_path):
    write(tmp_path / "a.gaze.csv", "time_s,x,y", "0,16,24", "0.5,48,36")
    write_gaze_overlay(gazecast.prepare(tmp_path, fps=4), 0, tmp_path / "a.overlay.mp4", heat=True)
    frames = np.stack(list(decode(tmp_path / "a.overlay.mp4", np.array([1, 4, 11]))))
    is_warm = frames[:, [180, 270], [120, 360], 0] > 100
    assert is_warm.tolist() == [[True, False], [True, True], [False, False]] and has_sound(tmp_path / "a.overlay.mp4")


def test_captions_tell_letters_beyond_ascii_apart_and_wrap():
    frames = np.zeros((3, 360, 480, 3), np.uint8)
    for frame, text in zip(frames, ("резать", "мешать", "a long label " * 30), strict=True):
        draw_caption(frame, "0.00 s", text)
    assert (frames[0] != frames[1]).any()
    one_line, wrapped = (np.flatnonzero(frame.any((1, 2)))[-1] for frame in frames[1:])
    assert 2 * one_line < wrapped < 4 * one_line
