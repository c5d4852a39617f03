"""No command replaces or deletes what is not its own."""

import shutil

import pytest

import gazecast
from gazecast import GazecastError
from gazecast.core.outputs import Outputs
from gazecast.data.store import Store
from tests import tiny
from tests.data.generated import write, write_plain


def test_a_command_replaces_and_deletes_its_own_files(tmp_path):
    outputs = Outputs(tmp_path, "predict")
    outputs.write("a.csv", "first")
    outputs.write("a.csv", "second")
    assert (tmp_path / "a.csv").read_text() == "second"
    outputs.delete("a.csv")
    assert not (tmp_path / "a.csv").exists() and not outputs.signed()


@pytest.mark.parametrize("cause", ["did not write it", "has been edited", "is an input"])
@pytest.mark.parametrize(
    "act", [lambda outputs: outputs.write("a.csv", "new"), lambda outputs: outputs.delete("a.csv")]
)
def test_any_other_file_is_refused(cause, act, tmp_path):
    path = tmp_path / "a.csv"
    Outputs(tmp_path, "inspect" if cause == "did not write it" else "predict").write(path.name, "kept")
    if cause == "has been edited":
        path.write_text("KEPT")
    (tmp_path / "link").symlink_to(path)
    with pytest.raises(GazecastError, match=cause):
        act(Outputs(tmp_path, "predict", [tmp_path / "link"] if cause == "is an input" else []))
    assert path.read_text().lower() == "kept"


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(GazecastError, match="did not write it"), Outputs(tmp_path, "predict").writing("a.csv") as path:
        path.write_text("ours")
        (tmp_path / "a.csv").write_text("theirs")
    assert (tmp_path / "a.csv").read_text() == "theirs"


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("inspect DATA --export mine.csv", "mine.csv"),
        ("inspect DATA --json mine.json", "mine.json"),
        ("inspect DATA --overlay .", "sim01-dim.overlay.mp4"),
        ("export RUN --out mine.onnx", "mine.onnx"),
        ("evaluate RUN --out .", "evaluation.tex"),
        ("predict RUN VIDEO --out .", "gaze.csv"),
        ("predict RUN VIDEO --out .", "overlay.mp4"),
        ("train --data DATA --json mine.json", "mine.json"),
        ("train --data DATA --out .", "notes.txt"),
        ("cues --data DATA --out .", "cues.html"),
    ],
)
def test_every_command_refuses_before_it_writes_anything(line, name, command, trained, scene, tmp_path):
    (tmp_path / name).write_text("mine")
    words = {"DATA": scene, "RUN": trained, "VIDEO": scene / "sim01-dim.mp4"}
    output = command("gazecast", *(words.get(word, word) for word in line.split()), fails=True)
    assert "would be overwritten" in output or "already exists" in output
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_a_folder_never_mixes_the_predictions_for_two_videos(trained, scene, tmp_path):
    gazecast.predict(trained, scene / "sim01-dim.mp4", tmp_path, maps=True)
    (tmp_path / "notes.txt").touch()
    gazecast.predict(trained, scene / "sim02-dim.mp4", tmp_path, overlay=False)
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"gaze.csv", "notes.txt"}


def test_label_keeps_what_predict_wrote(trained, scene, tmp_path):
    classifier, video = tiny.train_activity(scene, tmp_path / "run"), scene / "sim01-dim.mp4"
    written = [path for run in (trained, classifier) for path in gazecast.predict(run, video, tmp_path, overlay=False)]
    assert [path.name for path in written if path.exists()] == ["gaze.csv", "timeline.csv"]


@pytest.mark.parametrize("name", ["a", "b"], ids=["the same name", "another name"])
def test_another_data_sets_store_is_kept(name, tmp_path):
    write_plain(tmp_path / "first")
    write_plain(tmp_path / "second", name, frames=14)
    before = gazecast.prepare(tmp_path / "first", tmp_path / "store")
    files = sorted(tmp_path.glob("store/*/*"))
    with pytest.raises(GazecastError, match=r"is the store of .*first"):
        gazecast.prepare(tmp_path / "second", tmp_path / "store")
    assert Store.open(tmp_path / "store").shards == before.shards and sorted(tmp_path.glob("store/*/*")) == files


def test_moved_data_may_update_its_store_and_a_users_file_in_it_stays(tmp_path):
    write_plain(tmp_path / "first")
    gazecast.prepare(tmp_path / "first", tmp_path / "store")
    notes = write(tmp_path / "store/gaze/notes.json", "mine")
    write_plain(shutil.move(tmp_path / "first", tmp_path / "moved"), "b", frames=14)
    assert len(gazecast.prepare(tmp_path / "moved", tmp_path / "store").shards) == 2 and notes.exists()
