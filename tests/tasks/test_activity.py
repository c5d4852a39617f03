import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import gazecast
from gazecast import GazecastError
from gazecast.data.formats.plain import read_labels
from gazecast.models.activity.classifier import build_classifier
from gazecast.models.activity.interface import Clips
from gazecast.models.activity.settings import ClassifierSettings
from tasks.activity.anticipated import CrossFitted, half_runs
from tests import tiny
from tests.data.generated import wander, write
from tests.tasks.squares import labels_by_step

ARMS = ["none", "center", "fixed", "anticipated", "true"]
LEARNING = {"activity.width": 8, "activity.clip_frames": 4, "train.steps": 120, "train.batch_size": 16}
LEARNING |= {"train.validation_windows": 128, "train.validate_every": 60}


@pytest.fixture(scope="module")
def learnt(squares, tmp_path_factory):
    return tiny.train_activity(squares, tmp_path_factory.mktemp("learnt") / "run", LEARNING | {"activity.gaze": None})


@pytest.fixture(scope="module")
def compared(trained, brief_scene, tmp_path_factory):
    settings = {"activity.gaze": "all", "activity.gaze_run": trained, "train.steps": 10**6}
    return tiny.train_activity(brief_scene, tmp_path_factory.mktemp("compared") / "run", settings, minutes=0.01)


def test_the_classifier_learns_motion_from_videos_without_gaze(learnt):
    majority, model = learnt.result.rows
    assert (model["name"], model["top1"], majority["top1"]) == ("none", 1, 0.5)
    assert model["timeline_accuracy"] > 0.85 > 0.4 > majority["timeline_accuracy"]
    assert model["f1_50"] > 0.8 and "gaze" not in learnt.result.notes[0]


def test_a_timeline_leaves_the_background_out_and_is_the_one_that_the_table_scored(learnt, squares, tmp_path):
    gazecast.predict(learnt, squares / "e.mp4", tmp_path, overlay=False)
    predicted, true = (labels_by_step(path, 18 * 12) for path in (tmp_path / "timeline.csv", squares / "e.labels.csv"))
    assert {span.label for span in read_labels(tmp_path / "timeline.csv")} == {"across", "down"}
    assert (predicted == true).mean() == pytest.approx(learnt.result.row("none")["timeline_accuracy"])


def test_fine_tuning_keeps_each_class_under_its_name_when_one_is_added(learnt, squares, tmp_path):
    data = shutil.copytree(squares, tmp_path / "data")
    with (data / "a.labels.csv").open("a") as labels:
        labels.write("4,5,a pause\n")
    settings = {"train.steps": 1, "train.validation_windows": 64}
    run = gazecast.train(data, init=learnt, out=tmp_path / "run", settings=settings)
    assert run.child("none").description["classes"] == {"": ["a pause", "across", "down", "background"]}
    assert run.result.row("none")["top1"] == 1


def test_each_tier_gets_a_head_a_row_and_a_timeline(squares, tmp_path):
    data = shutil.copytree(squares, tmp_path / "data")
    for path in data.glob("*.labels.csv"):
        moves = [f"{line},move" for line in path.read_text().splitlines()[1:]]
        write(path, "start_s,end_s,label,tier", *moves, "0,9,early,time", "9,18,late,time")
    run = tiny.train_activity(data, tmp_path / "run")
    assert [row["name"] for row in run.result.rows] == ["majority/move", "none/move", "majority/time", "none/time"]
    assert set(tiny.history(run.child("none"))[0]["loss"]) == {"move", "time"}
    gazecast.predict(run, data / "e.mp4", tmp_path / "out", overlay=False)
    spans = read_labels(tmp_path / "out/timeline.csv")
    assert {span.label for span in spans if span.tier == "time"} & {"early", "late"}
    assert {span.label for span in spans if span.tier == "move"} <= {"across", "down"}


def test_folds_test_on_every_recording_once(squares, tmp_path):
    run = tiny.train_activity(squares, tmp_path / "run", {"data.folds": 2})
    first, second = (tiny.names_in(tiny.job_of(run.child(f"fold-{number}")).split, "test") for number in (1, 2))
    assert sorted([*first, *second]) == list("abcde") and "30 segments" in run.result.table.title


def test_all_arms_train_equally_long_and_stand_beside_the_majority(compared):
    assert [row["name"] for row in compared.result.rows] == ["majority", *ARMS]
    assert len({len(tiny.history(compared.child(arm))) for arm in ARMS}) == 1
    assert gazecast.evaluate(compared).rows == compared.result.rows


def test_the_arm_fixed_looks_where_training_gaze_mostly_was(compared):
    split = tiny.job_of(compared).split
    gaze = split.store.crowd_at(np.flatnonzero(split.mask("train")))[:, 0]
    x, y = compared.child("fixed").description["fixed_gaze"]
    assert (gaze < (x, y)).sum(0) == pytest.approx((gaze > (x, y)).sum(0), abs=20)
    assert tiny.history(compared.child("fixed"))[0]["loss"] != tiny.history(compared.child("center"))[0]["loss"]


def test_each_arm_states_its_compute_and_its_difference_from_the_controls(compared):
    rows = {row["name"]: row for row in compared.result.rows}
    assert rows["anticipated"]["gflop_per_s"] > rows["true"]["gflop_per_s"] > rows["none"]["gflop_per_s"] > 0
    differences = {row["name"]: row for row in compared.result.more_tables[-1].rows}
    assert differences["true - fixed"]["kappa"] == pytest.approx(rows["true"]["kappa"] - rows["fixed"]["kappa"])
    assert any(picture.title.startswith("Timelines") for picture in compared.result.pictures)


def test_the_command_trains_its_own_gaze_model_and_then_labels_a_video(command, brief_scene, tmp_path):
    flags = tiny.flags(tiny.ACTIVITY | {"activity.gaze": "anticipated", "evaluation.calibration_windows": 8})
    command("tasks.activity", "--data", brief_scene, "--out", "run", "--json", "a.json", *flags)
    assert [row["name"] for row in json.loads((tmp_path / "a.json").read_text())["rows"]] == ["majority", "anticipated"]
    shutil.rmtree(tmp_path / "run/gaze-run")
    command("gazecast", "label", "run", brief_scene / "sim01-dim.mp4", "--out", "out")
    assert read_labels(tmp_path / "out/timeline.csv") and (tmp_path / "out/overlay.mp4").exists()


@pytest.mark.parametrize("arm", ["anticipated", "true"])
def test_labelling_a_video_gives_the_timeline_of_evaluation(arm, compared, brief_scene, tmp_path):
    run, split = compared.child(arm), tiny.job_of(compared).split
    saved, shard = run.load_tensors("probabilities.safetensors"), split.shards_in("test")[0]
    gaze = brief_scene / f"{shard.name}.gaze.csv" if arm == "true" else None
    gazecast.predict(run, brief_scene / f"{shard.name}.mp4", tmp_path, gaze=gaze, overlay=False)
    expected = np.array(run.description["classes"][""])[saved["timeline/0"][: shard.steps]]
    assert labels_by_step(tmp_path / "timeline.csv", shard.steps).tolist() == expected.tolist()
    first = (tmp_path / "timeline.csv").read_text().splitlines()[1].split(",")
    steps = slice(round(12 * float(first[0])), round(12 * float(first[1])))
    chosen = saved["steps/0"][steps, saved["timeline/0"][steps.start]]
    evidence = torch.tensor([chosen.mean().logit(0.01), np.log(len(chosen) / 12), 1])
    confidence = (evidence.float() @ torch.tensor(run.description["calibrations"][0])).sigmoid().clamp(0.01, 0.99)
    assert float(first[4]) == pytest.approx(confidence.item(), abs=1e-3)


def test_the_arm_anticipated_is_fine_tuned_with_the_maps_that_it_has_learnt(compared, brief_scene, tmp_path):
    earlier, settings = compared.child("anticipated"), {"train.steps": 1, "train.validation_windows": 8}
    run = gazecast.train(brief_scene, init=earlier, out=tmp_path / "run", settings=settings)
    weights = "gaze/weights.safetensors"
    assert run.child("anticipated").folder.digest(weights) == earlier.folder.digest(weights)


def test_each_recording_is_labelled_with_its_own_gaze_where_it_has_any(compared, brief_scene, tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("sim01-dim.mp4", "sim01-dim.gaze.csv", "sim02-dim.mp4"):
        shutil.copy(brief_scene / name, tmp_path / "data")
    result = gazecast.label(compared, tmp_path / "data", tmp_path / "all", overlay=False)
    assert {row["name"]: row["arm"] for row in result.rows} == {"sim01-dim": "true", "sim02-dim": "anticipated"}
    result = gazecast.label(compared.child("true"), tmp_path / "data", tmp_path / "true", overlay=False)
    assert "has none that is valid" in result.facts["failed"]["sim02-dim"]


def test_joint_training_reports_both_tasks_and_chooses_its_weights_as_training_apart_does(brief_scene, tmp_path):
    run = tiny.train_activity(
        brief_scene, tmp_path / "run", {"activity.joint": True, "activity.horizon": 4, **tiny.EVALUATION}
    )
    has = {row["name"]: ("top1" in row, "info_gain_bits" in row) for row in run.result.rows}
    assert (has["joint"], has["none"], has["gaze-apart"]) == ((True, True), (True, False), (False, True))
    validation = tiny.history(run.child("joint"))[-1]["validation"]
    assert validation["score"] == validation["top-1"] != validation["gaze bits"]


def test_seeds_train_different_models_and_give_their_mean_and_range(squares, tmp_path):
    run = tiny.train_activity(squares, tmp_path / "run", {"activity.seeds": 2})
    assert tiny.history(run.child("none"))[0]["loss"] != tiny.history(run.child("none-seed2"))[0]["loss"]
    alone = [gazecast.evaluate(run.child(name)).row("none")["kappa"] for name in ("none", "none-seed2")]
    row = run.result.row("none")
    assert (row["kappa"], row["intervals"]["kappa"]) == (pytest.approx(np.mean(alone)), sorted(alone))


@pytest.fixture
def staring_and_scanning(gaze_only):
    spread = np.repeat([0.003, 0.1, 0.003], 60)[:, None]
    folder = gaze_only({name: np.random.default_rng(ord(name)).normal(0.5, spread, (180, 2)) for name in "abcd"})
    for name in "abcd":
        write(folder / f"{name}.labels.csv", "start_s,end_s,label", "0,5,stare", "5,10,scan", "10,15,stare")
    return folder


def test_gaze_alone_tells_staring_from_scanning(staring_and_scanning, tmp_path):
    result = gazecast.train(staring_and_scanning, "activity", out=tmp_path / "run", settings={"train.steps": 60}).result
    assert result.row("true")["frame_top1"] > 0.9 > result.row("majority")["frame_top1"]
    assert "MLP" in result.notes[0]


@pytest.mark.parametrize(("balance", "share"), [(0, 1 / 3), (1, 1 / 2)])
def test_balance_moves_from_drawing_steps_evenly_to_drawing_classes_evenly(
    balance, share, staring_and_scanning, tmp_path
):
    settings = {"activity.gaze": "true", "activity.balance": balance}
    objective = tiny.new_trainer(staring_and_scanning, tmp_path / "run", None, settings, "classifier").objective
    drawn = objective.sample(np.random.default_rng(0), 600, slice(None)).classes
    assert (drawn == objective.tiers[0].classes.index("scan")).float().mean() == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize(
    ("backbone", "entry"),
    [("c3d", "channel"), ("c3d", "crop"), ("c3d", "pooling"), ("x3d", "pooling"), ("resnet", "channel")],
)
def test_gaze_changes_what_the_classifier_says(backbone, entry):
    settings = ClassifierSettings(gaze="true", backbone=backbone, entry=entry, clip_frames=4)
    network = build_classifier(settings, classes=3, fps=12, has_video=True)
    video, gaze = torch.randn(2, 3, 4, 64, 64), torch.zeros(2, 4, 16, 16)
    gaze[..., 3, 3] = 1
    here, there = (network(Clips(video, maps, None)) for maps in (gaze, gaze.flip(-1)))
    assert here.shape == (2, 3) and not torch.allclose(here, there)


def test_cross_fitted_maps_come_from_the_model_that_did_not_see_the_frame(trained, brief_scene, tmp_path):
    settings = {"activity.gaze": "anticipated", "activity.gaze_run": trained, "activity.cross_fit": True}
    run = tiny.train_activity(brief_scene, tmp_path / "run", settings | tiny.EVALUATION)
    split = tiny.job_of(run).split
    seen = [tiny.job_of(half).split.mask("train") for half in half_runs(f"{run}/cross-fit")]
    assert ((seen[0] ^ seen[1]) == split.mask("train")).all()

    def constant(value):
        return SimpleNamespace(shape=(), dtype=int, take=lambda positions: value)

    source = CrossFitted(constant(2), [constant(0), constant(1)], split).take(np.arange(split.store.steps))
    assert (source == np.select(seen, [1, 0], 2)).all()


def test_cross_fitted_maps_are_all_made_before_the_clock_starts(trained, brief_scene, tmp_path):
    for half in (0, 1):
        tiny.train_gaze(brief_scene, tmp_path / f"halves/half-{half}", {"data.training_half": half, "train.steps": 1})
    store = gazecast.prepare(brief_scene, tmp_path / "store")
    settings = {"activity.gaze": "anticipated", "activity.gaze_run": trained, "activity.cross_fit": True}
    settings["activity.half_runs"] = tmp_path / "halves"
    trainer = tiny.new_trainer(store, tmp_path / "run", None, settings, "classifier")
    before = store.folder.names("caches")
    trainer.train()
    assert store.folder.names("caches") == before != []


def test_the_arm_true_is_refused_without_valid_gaze(squares, tmp_path):
    data = shutil.copytree(squares, tmp_path / "data")
    for name in "abcde":
        write(data / f"{name}.gaze.csv", "time_s,x,y", "0,,", "0.1,-1,-1")
    with pytest.raises(GazecastError, match="needs the tracker's gaze"):
        tiny.train_activity(data, tmp_path / "run", {"activity.gaze": "true"})


def test_missing_labels_name_the_expected_file(gaze_only, tmp_path):
    with pytest.raises(GazecastError, match=r"expected a\.labels\.csv"):
        tiny.train_activity(gaze_only({"a": wander(50)}), tmp_path / "run")


def test_two_spellings_of_a_label_are_refused(staring_and_scanning, tmp_path):
    write(staring_and_scanning / "a.labels.csv", "start_s,end_s,label", "0,5,Stare")
    with pytest.raises(GazecastError, match="spell each one way"):
        gazecast.train(staring_and_scanning, "activity", out=tmp_path / "run")
