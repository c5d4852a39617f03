"""The loop of a lab: train on a few coded recordings, label the rest, correct, and train on."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch

import gazecast
from gazecast import GazecastError
from gazecast.data.formats.plain import read_labels
from gazecast.data.video.writer import video_writer
from tasks.activity import labelling
from tasks.activity.lessons import Lessons
from tests import tiny
from tests.data.generated import write
from tests.tasks.browser import chromium
from tests.tasks.pretrained import train
from tests.tasks.squares import labels_by_step

MARKUP = "=</script><img src=x onerror=alert(1)>"  # stands for the class `down`
STRANGE = "other #1 & co"


@pytest.fixture(scope="module")
def study(squares, tmp_path_factory):
    """`a` is for training, `d` for validation and `e` for test. `b` is not coded, and another is of red noise."""
    study = shutil.copytree(squares, tmp_path_factory.mktemp("lab") / "study", ignore=shutil.ignore_patterns("c.*"))
    (study / "b.labels.csv").unlink()
    for path in study.glob("*.labels.csv"):
        path.write_text(path.read_text().replace("down", MARKUP))
    with (study / "d.labels.csv").open("a") as labels:
        labels.write("4.5,5.5,wait\n")
    with video_writer(study / f"{STRANGE}.mp4", 12) as add:
        for frame in np.random.default_rng(0).integers((150, 0, 0), (256, 40, 40), (36, 64, 64, 3), np.uint8):
            add(frame)
    write(study / "b.gaze.csv", "time_s,x,y", *(f"{step / 12},{16 + step % 2},48" for step in range(216)))
    return study


@pytest.fixture(scope="module")
def first(study, backbone):
    return train(study, study.parent / "first", backbone, 60, {"activity.gaze": "none", "train.batch_size": 8})


@pytest.fixture(scope="module")
def coded(first, study):
    return study.parent / "coded", gazecast.label(first, study, study.parent / "coded", format="eaf", overlay=False)


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def table_of(result, title):
    return {row["name"]: row for table in result.more_tables if table.title.startswith(title) for row in table.rows}


def test_each_recording_gets_its_files_and_a_time_budget(coded, first, study):
    folder, result = coded
    assert result.row("e")["agreement"] == pytest.approx(first.result.row("none")["timeline_accuracy"])
    assert {row["name"] for row in result.rows if row["status"] == "trained on"} == {"a", "d"}
    assert all((folder / f"{name}.eaf").exists() for name in ("a", "b", "d", "e", STRANGE))
    lengths_s = [span.end_s - span.start_s for span in read_labels(folder / "b.timeline.csv") if span.label == MARKUP]
    budget = {(row["recording"], row["label"]): row for row in rows_of(folder / "time-budget.csv")}
    found = [float(budget["b", f"'{MARKUP}"][key]) for key in ("bouts", "total_s", "mean_s")]
    assert len(budget) == 5 * 3 and found == pytest.approx(
        [len(lengths_s), sum(lengths_s), np.mean(lengths_s)], abs=1e-3
    )


def test_unfamiliar_footage_is_flagged_and_is_the_first_to_code(coded):
    _, result = coded
    assert {row["name"]: row["unfamiliar_share"] for row in result.rows} == dict.fromkeys("abde", 0) | {STRANGE: 1}
    assert result.facts["code_next"] == [STRANGE, "b"] and result.row(STRANGE)["confidence"] == 0


def test_the_report_is_of_the_bouts_that_label_writes(first, coded, study):
    true, predicted = (labels_by_step(path, 216) for path in (study / "e.labels.csv", coded[0] / "e.timeline.csv"))
    classes, hits = table_of(first.result, "Precision"), ((true == predicted) & (true == "across")).sum()
    assert classes["across"]["precision"] == pytest.approx(hits / (predicted == "across").sum())
    assert classes["across"]["recall"] == pytest.approx(hits / (true == "across").sum())
    assert (classes["wait"]["learnt_segments"], classes["wait"]["advice"]) == (1, "too few examples")

    bouts = rows_of(coded[0] / "e.timeline.csv")
    steps = [slice(*(round(12 * float(bout[key])) for key in ("start_s", "end_s"))) for bout in bouts]
    levels = [row for name, row in table_of(first.result, "How often").items() if name != "background"]
    assert sum(row["bouts"] * row["right"] for row in levels) == pytest.approx(
        sum((true == predicted)[own].mean() > 0.5 for own in steps)
    )
    assert sum(row["bouts"] * row["confidence"] for row in levels) == pytest.approx(
        sum(float(bout["confidence"]) for bout in bouts), abs=0.01
    )


def test_label_goes_on_after_an_interruption_and_keeps_what_was_edited(first, study, tmp_path, monkeypatch):
    drafted, draft_of = [], labelling.draft_of

    def stopping_once(run, store, recording, device):
        drafted.append(store.shards[recording].name)
        if len(drafted) == 3:
            raise KeyboardInterrupt
        return draft_of(run, store, recording, device)

    monkeypatch.setattr(labelling, "draft_of", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        gazecast.label(first, study, tmp_path, overlay=False)
    write(tmp_path / "a.timeline.csv", "mine")
    write(tmp_path / "e.boris", "mine")
    result = gazecast.label(first, study, tmp_path, format="boris", overlay=False)
    assert drafted == ["a", "b", "d", "d", "e", STRANGE] and len(result.rows) == 5
    assert {(tmp_path / name).read_text().strip() for name in ("a.timeline.csv", "e.boris")} == {"mine"}
    assert json.loads((tmp_path / "a.boris").read_text())["observations"]["a"]["events"]
    assert any(note.startswith("e.boris was left as it is") for note in result.notes)


def test_bad_recordings_are_named_and_the_rest_are_finished(first, study, tmp_path):
    write(tmp_path / "data/cut.mp4", "no video")
    shutil.copy(study / "b.gaze.csv", tmp_path / "data/blind.gaze.csv")
    write(tmp_path / "data/recordings.csv", "name,width_px,height_px", "blind,64,64")
    (tmp_path / "data/deep").mkdir()
    shutil.copy(study / f"{STRANGE}.mp4", tmp_path / "data/deep/good.mp4")
    result = gazecast.label(first, tmp_path / "data", tmp_path / "out")
    assert result.facts["failed"].keys() == {"cut.mp4", "blind"} and [row["name"] for row in result.rows] == [
        "deep/good"
    ]
    assert (tmp_path / "out/deep/good.overlay.mp4").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "xml"}, "choose from csv"),
        ({"gaze": __file__}, "for one video"),
        ({"settings": {"data.fps": 5}}, "no effect"),
    ],
)
def test_options_that_would_be_ignored_are_refused(options, message, first, study, tmp_path):
    with pytest.raises(GazecastError, match=message):
        gazecast.label(first, study, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_next_run_learns_corrections_and_nothing_else_on_the_same_features(first, coded, study, tmp_path):
    store = gazecast.prepare(study)
    caches = {path: path.stat().st_mtime_ns for path in store.folder.local("caches").glob("*.arrow")}
    drafts = [shutil.copy(path, study) for path in coded[0].glob("*.eaf")]
    try:
        text = (study / "b.eaf").read_text()
        (study / "b.eaf").write_text(text.replace(">across<", ">about<", 1))
        second = gazecast.train(study, init=first, out=tmp_path / "second", settings={"train.steps": 1})
        assert tiny.names_in(tiny.job_of(second).split.only(lambda shard: shard.has_labels, ""), "train") == {"a", "b"}
    finally:
        for path in drafts:
            (study / path).unlink()
    assert caches and caches == {path: path.stat().st_mtime_ns for path in store.folder.local("caches").glob("*.arrow")}
    arm, earlier = second.child("none"), first.child("none")
    assert arm.description["classes"][""] == [MARKUP, "about", "across", "wait", "background"]

    # It calibrates with weights that have not learnt the validation split, and ends with all that was learnt.
    assert Lessons.of_run(arm).is_refit_set_aside and arm.description["calibrations"]
    for file, other in (("before-refit", "weights"), ("weights", "before-refit")):
        own = arm.load_tensors(f"{file}.safetensors")["head.weight"][[0, 2, 3, 4]]
        same, different = (earlier.load_tensors(f"{each}.safetensors")["head.weight"] for each in (file, other))
        assert torch.dist(own, same) < 0.2 * torch.dist(own, different)
    curve = table_of(second.result, "Accuracy against minutes")
    assert curve["first"]["timeline_accuracy"] == first.result.row("none")["timeline_accuracy"]
    assert [row["minutes"] for row in curve.values()] == pytest.approx([0, 0.3, 0.6, 0.6, 0.9])


def test_a_validation_split_that_was_learnt_calibrates_nothing(first, study, tmp_path):
    data = shutil.copytree(study, tmp_path / "data", ignore=shutil.ignore_patterns("b.*", "other*"))
    write(data / "recordings.csv", "name,split", "a,val", "e,test")
    result = gazecast.train(data, init=first, out=tmp_path / "run", settings={"train.steps": 1}).result
    assert any("is not calibrated" in note for note in result.notes)


def test_the_page_seeks_lists_the_least_certain_first_and_keeps_labels_as_text(coded, tmp_path):
    folder, _ = coded
    with chromium(tmp_path) as page:
        page.open(folder / "review.html")
        page.wait_until("video.readyState >= 2")
        assert page.texts("#name") == [STRANGE] and page.texts("#recordings .tag")[:2] == [
            "code next",
            "100% unfamiliar",
        ]
        confidences = [int(text[:-1]) for text in page.texts("#bouts b")]
        assert confidences == sorted(confidences) and confidences[0] == 0 < confidences[-1]

        page.click("#recordings button:nth-child(2)")
        page.wait_until("video.readyState >= 2")
        page.click(".lane.model", across=0.5)
        page.wait_until("!video.seeking")
        assert page.value("video.currentTime") == pytest.approx(9, abs=0.1)
        assert page.value("document.querySelector('#rings div').style.top") == "75%"

        page.click("#recordings button:last-child")
        for lane in ("coded", "model"):
            assert {"across", MARKUP} <= set(page.texts(f".lane.{lane} div"))
        page.click("#bouts button")
        page.wait_until("video.currentTime > 0")
        assert page.texts("#name") == [STRANGE] and page.value("document.images.length") == 0
        addresses = {event["request"]["url"].partition(":")[0] for event in page.seen("Network.requestWillBeSent")}
        assert addresses <= {"file", "data"} and not page.seen("Runtime.exceptionThrown")
