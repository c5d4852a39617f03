import csv
import gzip
import json
import signal
import subprocess
import sys

import numpy as np
import pytest

from gazecast.core.errors import GazecastError
from gazecast.core.sections import DataSettings
from gazecast.core.storage import Folder
from gazecast.data import shard as shard_module
from gazecast.data.prepare import open_store, prepare
from gazecast.data.video.reader import decode
from gazecast.report.inspection import inspect_store
from tests.data.generated import grey_frames, index_of, prepared, write, write_images, write_plain, write_video


@pytest.fixture
def decoded(monkeypatch):
    """The names of the videos that get decoded."""
    names = []
    monkeypatch.setattr(shard_module, "decode", lambda path, *rest: names.append(path.name) or decode(path, *rest))
    return names


def test_a_store_holds_each_steps_frame_and_gaze(tmp_path):
    write_plain(tmp_path)
    store, steps = prepared(tmp_path, fps=5), np.arange(5)
    assert [index_of(frame) for frame in store.frames().take(steps)] == [0, 2, 4, 6, 8]
    np.testing.assert_allclose(store.gaze_at(steps, 0 * steps) * (64, 48), [[2 + 2 * step, 24] for step in steps])


def test_a_folder_of_frames_takes_its_rate_from_the_sheet(tmp_path):
    write_images(tmp_path / "a", grey_frames(5))
    write(tmp_path / "a.gaze.csv", "time_s,x,y", "0.1,32,24")
    assert "30 fps" in prepared(tmp_path).notes[0]
    write(tmp_path / "recordings.csv", "name,fps", "a,5")
    store = prepared(tmp_path)
    assert [index_of(frame) for frame in store.frames().take(np.arange(10))] == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert not store.notes


def test_preparing_again_redoes_only_what_changed(tmp_path, decoded):
    write_plain(tmp_path, "a", 10)
    write_plain(tmp_path, "b", 12)
    first = prepared(tmp_path)
    assert sorted(decoded) == ["a.mp4", "b.mp4"]
    write(tmp_path / "a.labels.csv", "start_s,end_s,label", "0,1,pour")
    second = prepared(tmp_path)
    assert second.shards[0].segments and second.shards[1] == first.shards[1]
    write_video(tmp_path / "b.mp4", 14)
    assert prepared(tmp_path).shards[1].steps == 14
    assert decoded[2:] == ["b.mp4"]
    assert len(list(tmp_path.glob("store/frames/*-64.arrow"))) == 2


def test_a_bad_recording_fails_the_command_and_the_others_stay_prepared(tmp_path, decoded):
    write_plain(tmp_path, "good")
    write_plain(tmp_path, "bad")
    (tmp_path / "bad.mp4").write_bytes(b"")
    with pytest.raises(GazecastError, match=r"(?s)bad\.mp4: the file is empty.*--skip-bad"):
        prepared(tmp_path)
    assert [shard.name for shard in prepared(tmp_path, skip_bad=True).shards] == ["good"]
    assert decoded == ["good.mp4"]


KILLED_WHILE_WRITING = """
import os, signal, sys
from gazecast.cli import main
from gazecast.data import shard

def write_track(path, rows, *rest):
    next(rows)
    path.write_bytes(b"half")
    os.kill(os.getpid(), signal.SIGKILL)

shard.write_track = write_track
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGKILL")
def test_a_killed_prepare_leaves_the_store_as_it_was(tmp_path):
    write_plain(tmp_path)
    before = prepared(tmp_path)
    write_plain(tmp_path, frames=14)
    line = [sys.executable, "-c", KILLED_WHILE_WRITING, "prepare", tmp_path, "--out", tmp_path / "store", "--fps", "10"]
    assert subprocess.run(line, capture_output=True).returncode == -signal.SIGKILL
    after = open_store(DataSettings(path=str(tmp_path / "store")))
    assert after.shards == before.shards and index_of(after.frames().take(np.array([9]))) == 9
    assert index_of(prepared(tmp_path).frames().take(np.array([13]))) == 13
    assert not list((tmp_path / "store").rglob(".partial*"))


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["time_s,x,y", "1700000000,9,9"], "misses the recording"),
        (["frame,x,y", "500,9,9"], "miss the video"),
        (["time_s,x,y", "0,9,9", "0.1,900,700", "0.2,900,700"], "most gaze points are off the frame"),
    ],
)
def test_gaze_that_cannot_belong_to_the_video_is_refused(tmp_path, lines, cause):
    write_video(tmp_path / "a.mp4")
    write(tmp_path / "a.gaze.csv", *lines)
    with pytest.raises(GazecastError, match=rf"a\.gaze\.csv: .*{cause}"):
        prepared(tmp_path)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["1700000000,0.5,0.5,a,0"], "past the limit of 48"),
        ([f"{80 * index},0.5,0.5,{index},0" for index in range(2000)], "check the observer column"),
        ([f"{index},0.5,0.5,a,1e8" for index in range(300)], "unit of their durations"),
        ([], "neither a video nor any valid gaze"),
    ],
)
def test_gaze_alone_has_limits(tmp_path, rows, cause):
    write(tmp_path / "a.gaze.csv", "time_s,x_norm,y_norm,observer,duration_ms", *rows)
    with pytest.raises(GazecastError, match=cause):
        prepared(tmp_path)


def test_times_in_the_wrong_unit_are_warned_of(tmp_path, caplog):
    write_video(tmp_path / "a.mp4")
    write(tmp_path / "a.gaze.csv", "time_s,x,y", "0,9,9", "100,9,9", "200,9,9")
    prepared(tmp_path)
    assert "a: most gaze lies outside the video" in caplog.text


def test_a_folder_with_other_files_is_not_made_a_store(tmp_path):
    write_plain(tmp_path)
    with pytest.raises(GazecastError, match="holds other files"):
        prepare(tmp_path, Folder(tmp_path), DataSettings())


def test_preparing_imports_nothing_heavy(tmp_path):
    write_plain(tmp_path)
    program = (
        "import sys; from gazecast.core.sections import DataSettings; from gazecast.data.prepare import open_store;"
        "open_store(DataSettings(path=sys.argv[1])); print({'torch', 'ray', 'av', 'decord'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).strip() == "set()"


def test_inspection_counts_what_was_dropped_and_what_does_not_fit(tmp_path):
    write_video(tmp_path / "a.mp4", 20)
    rows = ["0,9,9,1", "0.1,9,9,1", "0.2,,,1", "0.3,99,9,1", "0.4,9,9,0.1", "5,9,9,1"]
    write(tmp_path / "a.gaze.csv", "time_s,x,y,confidence", *rows)
    result = inspect_store(prepared(tmp_path))
    row = result.row("a")
    assert row["dropped"] == {"low confidence": 1, "lost": 1, "off the frame": 1, "outside the video": 1}
    assert (row["duration_s"], row["video_fps"], row["valid_share"], row["step_share"]) == (2, 10, 2 / 6, 0.1)
    assert result.notes == ["a: gaze ends 3.0 s after the video does"]


def test_inspect_exports_and_draws_the_gaze(tmp_path, command):
    write_plain(tmp_path / "data", "bad").write_text("nothing")
    write_video(tmp_path / "data" / "=Café 1.MP4")
    write(tmp_path / "data" / "=Café 1.gaze.csv", "frame,x,y", "3,48,36")
    flags = ["--fps", 10, "--export", "gaze.csv", "--overlay", "seen", "--json", "rows.json"]
    assert "bad.gaze.csv" in command("gazecast", "inspect", "data", *flags, fails=True)
    command("gazecast", "inspect", "data", "--skip-bad", *flags)

    assert json.loads((tmp_path / "rows.json").read_bytes())["rows"][0]["name"] == "=Café 1"
    assert list(csv.reader((tmp_path / "gaze.csv").read_text("utf-8").splitlines())) == [
        ["recording", "step", "time_s", "observer", "x_norm", "y_norm"],
        ["'=Café 1", "3", "0.3", "", "0.75", "0.75"],
    ]
    frames = np.array(list(decode(tmp_path / "seen" / "=Café 1.overlay.mp4", np.arange(10))), int)
    ring = np.argwhere(frames[..., 1] - frames[..., 0] > 100)
    np.testing.assert_allclose(ring.mean(axis=0), [3, 270, 360], atol=2)
    assert set(ring[:, 0]) == {3}


@pytest.mark.parametrize(
    ("column", "unit", "has_video", "advice"),
    [
        ("time_ms", 1, True, "name the column time_s"),
        ("time_ms", 1, False, "name the column time_s"),
        ("time_s", 1e3, True, "milliseconds"),
        ("time_s", 1e3, False, "milliseconds"),
        ("time_s", 1e6, True, "microseconds"),
        ("time_s", 10, True, "frame numbers"),
    ],
)
def test_gaze_in_another_unit_of_time_is_refused_with_the_likely_one(tmp_path, column, unit, has_video, advice):
    if has_video:
        write_video(tmp_path / "a.mp4", 100)
    write(tmp_path / "a.gaze.csv", f"{column},x_norm,y_norm", *(f"{unit * i / 10:g},0.5,0.5" for i in range(100)))
    with pytest.raises(GazecastError, match=rf"a\.gaze\.csv: .*{advice}"):
        prepared(tmp_path)


def test_minus_one_is_lost_gaze(tmp_path):
    write_video(tmp_path / "a.mp4")
    write(tmp_path / "a.gaze.csv", "frame,x,y", "0,9,9", "1,-1,-1", "2,-1,-1")
    assert prepared(tmp_path).shards[0].facts["dropped"] == {"lost": 2}


def test_a_video_without_gaze_is_a_recording(tmp_path):
    write_plain(tmp_path)
    write_video(tmp_path / "b.mp4", 12)
    write(tmp_path / "b.labels.csv", "start_s,end_s,label", "0,1,pour")
    shards = prepared(tmp_path).shards
    assert [(shard.name, shard.has_gaze, shard.has_labels) for shard in shards] == [
        ("a", True, False),
        ("b", False, True),
    ]


def test_unknown_columns_of_the_sheet_are_named(tmp_path):
    write_plain(tmp_path)
    write(tmp_path / "recordings.csv", "name,participant,set", "a,ann,test")
    assert "participant, set are not used" in inspect_store(prepared(tmp_path)).notes[0]


def test_raw_gaze_is_kept_on_its_own_clock(tmp_path):
    times = np.arange(500) / 500
    write_video(tmp_path / "a.mp4")
    write(tmp_path / "a.gaze.csv", "time_s,x_norm,y_norm", *(f"{time},{time},0.5" for time in times))
    store = prepared(tmp_path)
    samples = store.shards[0].read_samples(store.folder, store.fps)
    np.testing.assert_allclose([samples.time_s, samples.xy[:, 0]], [times, times], atol=1e-6)


def test_kept_frames_have_the_videos_aspect_and_stand_in_for_it(tmp_path):
    write_video(tmp_path / "data/a.mp4", grey_frames(10, (320, 160)))
    store = prepare(tmp_path / "data", Folder(tmp_path / "store"), DataSettings(fps=10), size=128)
    (tmp_path / "data/a.mp4").unlink()
    assert store.shards[0].kept_size == (256, 128)
    frames = store.frames((192, 96)).take(np.arange(10))
    assert frames.shape == (10, 96, 192, 3) and list(map(index_of, frames)) == list(range(10))


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path):
    (tmp_path / "gazedata.gz").write_bytes(gzip.compress(b" " * 10**7) * 101)
    with pytest.raises(GazecastError, match="limit of 1 GB"):
        prepared(tmp_path)
