"""A run keeps its split, is never tested on what it has seen, and notices when its inputs change."""

import shutil

import numpy as np
import pytest
import timm
import torch
from timm.models import save_for_hf

import gazecast
from gazecast import GazecastError
from gazecast.core.runs import ENCODER
from gazecast.data.fingerprints import Fingerprints, find_copies
from gazecast.data.ranges import Ranges
from gazecast.data.video.reader import decode, probe
from tests import tiny
from tests.data.generated import grey_frames, wander, write, write_video

TRAINERS = {"gaze": tiny.train_gaze, "activity": tiny.train_activity}


@pytest.fixture(scope="module", params=TRAINERS)
def task(request):
    return request.param


@pytest.fixture(scope="module")
def run(task, scene, tmp_path_factory):
    return TRAINERS[task](scene, tmp_path_factory.mktemp(task) / "run")


def name_in(run, role):
    return min(tiny.names_in(tiny.job_of(run).split, role))


def add_reencoded(source, folder, name):
    """Its pictures in another codec and container, with its labels and other gaze."""
    video = source.with_suffix(".mp4")
    frames = np.stack(list(decode(video, np.arange(len(probe(video).frame_times_s)))))
    write_video(folder / f"{name}.avi", frames, 15, codec="mpeg4")
    rows = (f"{step / 12},{x},{y}" for step, (x, y) in enumerate(wander(120, 99)))
    write(folder / f"{name}.gaze.csv", "time_s,x_norm,y_norm", *rows)
    shutil.copy(source.with_suffix(".labels.csv"), folder / f"{name}.labels.csv")


def test_training_pictures_in_another_encoding_are_refused_as_a_test_split(run, scene, tmp_path):
    for role in ("train", "test"):
        add_reencoded(scene / name_in(run, role), tmp_path / role, "other")
        write(tmp_path / role / "recordings.csv", "name,split", "other,test")
    with pytest.raises(GazecastError, match=r"trained or validated on \d+ s .* in other"):
        gazecast.evaluate(run, tmp_path / "train")
    assert gazecast.evaluate(run, tmp_path / "test").rows


def test_fine_tuning_at_another_rate_is_refused_a_test_split_that_was_seen(task, run, scene, tmp_path):
    settings = {"data.fps": 20, "data.test_subject": name_in(run, "train")[:5]}
    with pytest.raises(GazecastError, match="trained or validated on"):
        TRAINERS[task](scene, tmp_path / "run", settings, init=run)
    assert not (tmp_path / "run").exists()


def test_a_gaze_run_that_saw_the_test_frames_gives_no_maps(trained, scene, tmp_path):
    settings = {"activity.gaze": "anticipated", "activity.gaze_run": trained}
    with pytest.raises(GazecastError, match="trained or validated on"):
        tiny.train_activity(scene, tmp_path / "run", settings | {"data.test_subject": name_in(trained, "val")[:5]})


def whole(store):
    return Ranges.covering([0], [store.steps])


def test_a_large_store_keeps_a_share_of_its_marks_and_still_knows_a_copy(gaze_only, monkeypatch):
    monkeypatch.setattr("gazecast.data.fingerprints._STEPS_AT_ONCE", 500)
    places = wander(3000)
    original = gazecast.prepare(gaze_only({"a": places}))
    fingerprints = Fingerprints.from_arrays(Fingerprints.of(original, whole(original)).to_arrays(), 12)
    assert 200 < len(fingerprints.step_marks[12]) < 600
    other = gazecast.prepare(gaze_only({"a": places, "cut": places[700:1000], "new": wander(300, 5)}, folder="other"))
    found = other.count_in_each(fingerprints.find_in(other, whole(other)))
    assert found[1] > 120 and found[2] == 0
    ((cut, source),) = find_copies(other)
    assert (cut, source) == (slice(3000, 3300), slice(700, 1000))


@pytest.mark.parametrize("fps", [12, 20])
def test_cut_and_renamed_gaze_is_recognised_at_any_rate(fps, gaze_only):
    places = wander(240)
    original = gazecast.prepare(gaze_only({"a": places}))
    other = gazecast.prepare(gaze_only({"cut": places[100:160], "new": wander(60, 5)}, folder="other"), fps=fps)
    found = Fingerprints.of(original, whole(original)).find_in(other, whole(other))
    assert found[other.positions_of(0)].sum() > 48 and not found[other.positions_of(1)].any()


def test_models_with_and_without_video_get_one_split(own_scene, gaze_only, tmp_path):
    gaze_only({f"extra{number}": wander(300, number) for number in range(6)}, folder=own_scene)
    runs = [tiny.train_gaze(own_scene, tmp_path / kind, {"model.inputs": kind}) for kind in ("gaze", "video")]
    assert runs[0].folder.read("split.json") == runs[1].folder.read("split.json")


def test_the_split_survives_moved_data_and_added_recordings(task, own_scene, tmp_path):
    late = tmp_path / "late"
    late.mkdir()
    for path in own_scene.glob("sim04*"):
        path.rename(late / path.name)
    sheet = (own_scene / "recordings.csv").read_text()
    write(own_scene / "recordings.csv", *sheet.splitlines()[:-2])
    run = TRAINERS[task](own_scene, tmp_path / "run", {"data.test_subject": "sim02"})
    before, split = gazecast.evaluate(run), run.folder.read("split.json")

    moved = own_scene.rename(tmp_path / "moved")
    shutil.copytree(late, moved, dirs_exist_ok=True)
    (moved / "recordings.csv").write_text(sheet)
    after = gazecast.evaluate(run, moved)
    assert after.rows == before.rows and any("2 recordings added" in note for note in after.notes)
    with pytest.raises(GazecastError, match="say where with --data"):
        tiny.resume(run, {"train.steps": 8})
    assert tiny.resume(run, {"train.steps": 8}, data=moved).folder.read("split.json") == split

    tuned = TRAINERS[task](moved, tmp_path / "tuned", init=run)
    roles = {role: tiny.subjects_in(tiny.job_of(tuned).split, role) for role in ("train", "test")}
    assert roles["test"] == {"sim02"} and "sim04" in roles["train"]


def swap_labels(folder, name):
    path = folder / f"{name}.labels.csv"
    path.write_text(path.read_text().replace("move", "other"))


def swap_video(folder, name):
    write_video(folder / f"{name}.mp4", grey_frames(150, (160, 120)), 15)


def rename_subjects(folder, name):
    (folder / "recordings.csv").write_text((folder / "recordings.csv").read_text().replace(",sim0", ",P"))


def swap_split(folder, name):
    write(folder / "recordings.csv", "name,split", f"{name},train")


@pytest.mark.parametrize(("change", "what"), [(swap_labels, "labels"), (swap_video, "video"), (swap_split, "split")])
def test_changed_data_is_noticed_on_resume(change, what, own_scene, tmp_path):
    run = tiny.train_activity(own_scene, tmp_path / "run")
    change(own_scene, name_in(run, "test"))
    with pytest.raises(GazecastError, match=f"the data has changed .*{what}"):
        tiny.resume(run)


@pytest.mark.parametrize(
    ("change", "note"),
    [(swap_video, "the video of"), (rename_subjects, "the subject or split of"), (swap_split, "not the run's own")],
)
def test_a_moved_and_changed_copy_keeps_the_saved_split_unless_it_lists_another(change, note, run, own_scene):
    before, name = gazecast.evaluate(run), name_in(run, "test")
    change(own_scene, name)
    if change is swap_split:
        write(own_scene / "recordings.csv", "name,split", f"{name},test")
    notes = gazecast.evaluate(run, own_scene).notes
    (split,) = (each for each in before.notes if each.startswith("Split"))
    assert any(note in each for each in notes) and (split in notes) == (change is not swap_split)


def test_a_test_subject_with_a_training_subjects_name_is_pointed_out(run, scene, tmp_path):
    subject = name_in(run, "train")[:5]
    add_reencoded(scene / name_in(run, "test"), tmp_path, "other")
    write(tmp_path / "recordings.csv", "name,subject,split", f"other,{subject},test")
    assert any(f"also had a subject named {subject}" in note for note in gazecast.evaluate(run, tmp_path).notes)


def test_changed_test_labels_get_new_scores(own_scene, tmp_path):
    run = tiny.train_activity(own_scene, tmp_path / "run")
    for name in tiny.names_in(tiny.job_of(run).split, "test"):
        write(own_scene / f"{name}.labels.csv", "start_s,end_s,label", "0,9,never seen")
    report = gazecast.evaluate(run)
    assert report.row("none")["top1"] == 0 and any("the labels of" in note for note in report.notes)


def test_larger_frames_never_come_from_a_replaced_video(own_scene, tmp_path):
    store = gazecast.prepare(own_scene, tmp_path / "store")
    swap_video(own_scene, store.shards[0].name)
    with pytest.raises(GazecastError, match="has changed since"):
        store.frames((128, 96)).take(np.array([0]))


def save_encoder(folder, seed):
    torch.manual_seed(seed)
    save_for_hf(timm.create_model("test_convnext"), folder, safe_serialization=True)
    return folder


def test_a_run_uses_the_encoder_that_it_names(scene, tmp_path):
    store = gazecast.prepare(scene / "sim01-dim.mp4", tmp_path / "store")
    first, second = save_encoder(tmp_path / "first", 1), save_encoder(tmp_path / "second", 2)
    run = tiny.train_gaze(store, tmp_path / "run", {"model.encoder": first})
    assert tiny.train_gaze(store, tmp_path / "same", init=run).folder.read(ENCODER) == run.folder.read(ENCODER)
    with pytest.raises(GazecastError, match="another encoder"):
        tiny.train_gaze(store, tmp_path / "other", {"model.encoder": second}, init=run)

    save_encoder(first, 3)
    with pytest.raises(GazecastError, match="another encoder"):
        tiny.train_gaze(store, tmp_path / "changed", init=run)
    tiny.train_gaze(store, tmp_path / "anew", {"model.encoder": first})
    assert sum("features" in name for name in store.folder.names("caches")) == 2


def test_an_encoder_can_be_added_in_fine_tuning(scene, tmp_path):
    data = scene / "sim01-dim.mp4"
    run = tiny.train_gaze(data, tmp_path / "run")
    tuned = tiny.train_gaze(
        data, tmp_path / "tuned", {"model.encoder": save_encoder(tmp_path / "encoder", 1)}, init=run
    )
    assert tuned.folder.exists(ENCODER)
