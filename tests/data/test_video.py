import os
import sys
import wave
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from gazecast.core.errors import GazecastError
from gazecast.data.video import decoder
from gazecast.data.video.reader import decode, probe
from tests.data.generated import grey_frames, index_of, noise_frames, prepared, write, write_images, write_video


@pytest.fixture(autouse=True, params=["1", "4"])
def threads(request, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", request.param)


def shown(path, indices=None):
    indices = np.arange(len(probe(path).frame_times_s)) if indices is None else np.array(indices)
    return [index_of(frame) for frame in decode(path, indices)]


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.webm", "libvpx"),
        ("a.mpg", "mpeg2video"),
        ("a.MTS", "libx264"),
        ("a.wmv", "wmv2"),
        ("a.flv", "libx264"),
        ("a.mp4", "libsvtav1"),
    ],
)
def test_every_frame_comes_once_at_its_time(tmp_path, name, codec):
    video = write_video(tmp_path / name, 20, 25, codec=codec)
    np.testing.assert_allclose(probe(video).frame_times_s, np.arange(20) / 25, atol=1e-3)
    assert shown(video) == list(range(20))
    assert shown(video, [2, 2, 7]) == [2, 2, 7]


def test_a_video_trimmed_without_reencoding_starts_at_its_first_shown_frame(tmp_path):
    def trim(packets):
        for packet in packets:
            packet.pts, packet.dts = packet.pts - 5, packet.dts - 5
        return packets

    assert shown(write_video(tmp_path / "a.mp4", 20, edit=trim)) == list(range(5, 20))


def test_gaze_lands_on_its_frame_at_a_variable_rate(tmp_path):
    times_ms = [0, 50, 100, 400, 420, 440, 900, 1000, 1100, 1500]
    write_video(tmp_path / "a.mp4", 10, times_ms=times_ms)
    write(tmp_path / "a.gaze.csv", "frame,x_norm,y_norm", *(f"{frame},{frame / 10},0.5" for frame in range(10)))
    store, steps = prepared(tmp_path), np.arange(16)
    expected = [0, 2, 2, 2, 3, 5, 5, 5, 5, 6, 7, 8, 8, 8, 8, 9]
    assert [index_of(frame) for frame in store.frames().take(steps)] == expected
    assert (store.gaze_at(steps, 0 * steps)[:, 0] * 10).round().tolist() == expected


def test_a_webm_without_an_index_is_read(tmp_path):
    video = write_video(tmp_path / "a.webm", 20, 25, codec="libvpx", live="1")
    assert probe(video).duration_s == pytest.approx(0.8) and shown(video) == list(range(20))


@pytest.mark.parametrize("name", ["a.mp4", "a.MTS"])
def test_pixels_are_those_of_the_picture_as_it_is_shown(tmp_path, name):
    video = write_video(tmp_path / name, pixel_aspect=Fraction(3, 2))
    write(tmp_path / "a.gaze.csv", "time_s,x,y", "0,48,24")
    store, first = prepared(tmp_path), np.array([0])
    assert store.gaze_at(first, first).tolist() == [[0.5, 0.5]] and store.shards[0].aspect == 2
    assert next(decode(video, first)).shape == (48, 96, 3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_gaze_lands_on_the_upright_frame_of_a_rotated_video(tmp_path, degrees, name):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[4:12, 8:16] = 255
    upright = np.rot90(stored, degrees // 90)
    y, x = np.argwhere(upright[..., 0]).mean(axis=0)
    video = write_video(tmp_path / name, [stored] * 3, rotation=degrees)
    write(tmp_path / "a.gaze.csv", "frame,x,y", f"0,{x},{y}")
    assert abs(next(decode(video, np.array([0]))).astype(int) - upright).mean() < 2
    store, first = prepared(tmp_path), np.array([0])
    column, row = (store.gaze_at(first, first)[0] * 64).astype(int)
    assert store.frames().take(first)[0, row, column].min() > 200


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {}),
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mp4", {"movflags": "frag_every_frame+empty_moov"}),
        ("a.mkv", {}),
        ("a.mkv", {"live": "1"}),
        ("a.avi", {"codec": "mpeg4"}),
    ],
)
def test_a_truncated_video_is_named_without_noise(tmp_path, capfd, name, settings):
    cut_short(write_video(tmp_path / name, noise_frames(30), **settings))
    with pytest.raises(GazecastError, match=f"{name}: .*cut short"):
        shown(tmp_path / name)
    assert capfd.readouterr() == ("", "")


def test_an_empty_file_and_one_with_only_sound_are_told_apart(tmp_path):
    (tmp_path / "empty.mp4").touch()
    with wave.open(str(tmp_path / "sound.mp4"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    with pytest.raises(GazecastError, match="the file is empty"):
        probe(tmp_path / "empty.mp4")
    with pytest.raises(GazecastError, match="no video stream"):
        probe(tmp_path / "sound.mp4")


def test_a_codec_that_ffmpeg_lacks_is_named(tmp_path):
    video = write_video(tmp_path / "a.avi", codec="mpeg4")
    video.write_bytes(video.read_bytes().replace(b"FMP4", b"QQQQ"))
    with pytest.raises(GazecastError, match="codec that FFmpeg lacks"):
        probe(video)


@pytest.mark.parametrize("indices", [range(30), [0, 10]])
def test_frames_that_cannot_be_decoded_are_not_made_up(tmp_path, indices):
    def undecodable_tail(packets):
        for packet in packets[20:]:
            packet.update(bytes(packet.size))
        return packets

    with pytest.raises(GazecastError, match="damaged"):
        shown(write_video(tmp_path / "b.mp4", 30, edit=undecodable_tail), indices)


def test_a_video_that_yields_fewer_frames_than_it_lists_does_not_repeat_its_last(tmp_path):
    video = write_video(tmp_path / "a.mkv", noise_frames(270), edit=lambda packets: packets[1:])
    with pytest.raises(GazecastError, match="damaged"):
        shown(video)


@pytest.mark.parametrize("fault", ["while True: pass", "os.abort()"])
def test_a_decoder_that_hangs_or_crashes_is_an_error(tmp_path, monkeypatch, fault):
    video = write_video(tmp_path / "a.mp4")
    write(
        tmp_path / "decord.py",
        "import os",
        "DECORDError = OSError",
        "def VideoReader(*arguments, **settings):",
        f"    {fault}",
    )
    decoder.end_idle_decoders()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(GazecastError, match=r"a\.mp4: the video is damaged, and the decoder hung or crashed"):
        probe(video)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_idle_decoder_is_paused_and_an_abandoned_one_ends(tmp_path):
    def decoders():
        children = [
            child for task in Path("/proc/self/task").iterdir() for child in (task / "children").read_text().split()
        ]
        return {child for child in children if b"decoder_process" in Path(f"/proc/{child}/cmdline").read_bytes()}

    decoder.end_idle_decoders()
    frames = decode(write_video(tmp_path / "a.mp4"), np.arange(10))
    next(frames)
    (child,) = decoders()
    assert os.WIFSTOPPED(os.waitpid(int(child), os.WUNTRACED)[1])
    frames.close()
    assert not decoders()


def test_a_folder_of_frames_is_read_in_the_order_of_its_numbers(tmp_path):
    for number, file in enumerate(sorted(write_images(tmp_path, grey_frames(12)).iterdir()), 1):
        file.rename(tmp_path / f"frame_{number}.png")
    assert shown(tmp_path) == list(range(12))
    assert next(decode(tmp_path, np.array([3]), (16, 8))).shape == (8, 16, 3)
    (tmp_path / "frame_2.png").write_bytes(b"")
    with pytest.raises(GazecastError, match=r"frame_2\.png: not an image"):
        shown(tmp_path)
    (tmp_path / "frame_2.png").unlink()
    with pytest.raises(GazecastError, match="frame 2 is missing"):
        probe(tmp_path)
