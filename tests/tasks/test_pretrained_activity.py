"""Activity on frozen features. The backbones are tiny and untrained, so motion and colour must do."""

import shutil
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

import gazecast
from gazecast import GazecastError
from gazecast.core.runs import Run
from gazecast.data.caches import CachedTrack
from gazecast.data.video.reader import decode
from gazecast.training.requests import new_job
from tasks.activity import sequences
from tasks.activity.choices import DEFAULT_BACKBONE
from tasks.activity.comparison import Comparison
from tests import tiny
from tests.data.generated import write, write_images
from tests.tasks.pretrained import QUICK, probabilities_on, save_backbone, train, write_recording
from tests.tasks.squares import labels_by_step


@pytest.fixture(scope="module")
def learnt(squares, backbone, tmp_path_factory):
    return train(squares, tmp_path_factory.mktemp("learnt") / "run", backbone, 100)


def test_it_learns_motion_and_label_writes_the_timeline_that_was_scored(learnt, squares, tmp_path):
    row = learnt.result.row("none")
    assert row["top1"] == 1 and row["timeline_accuracy"] > 0.9 and row["f1_50"] == 1
    gazecast.predict(learnt, squares / "e.mp4", tmp_path, overlay=False)
    predicted, true = (labels_by_step(path, 18 * 12) for path in (tmp_path / "timeline.csv", squares / "e.labels.csv"))
    assert (predicted == true).mean() == pytest.approx(row["timeline_accuracy"])


def test_one_training_recording_does_not_make_every_other_scene_an_outlier(squares, backbone, tmp_path):
    data = shutil.copytree(squares, tmp_path / "data", ignore=shutil.ignore_patterns("b.*", "c.*"))
    settings = {"activity.centred": True, "activity.refit": False, "train.validate_every": 0, "train.batch_size": 4}
    assert train(data, tmp_path / "run", backbone, 200, settings).result.row("none")["timeline_accuracy"] > 0.8


def test_scoring_in_chunks_changes_no_probability(learnt, squares, monkeypatch):
    whole = probabilities_on(learnt, squares / "e.mp4").probabilities
    monkeypatch.setattr(sequences, "_CHUNK_TOKENS", 5)
    np.testing.assert_allclose(probabilities_on(learnt, squares / "e.mp4").probabilities, whole, atol=1e-5)


def test_a_causal_model_sees_nothing_later(learnt, squares, backbone, tmp_path):
    causal = train(squares, tmp_path / "run", backbone, 10, {"activity.causal": True})
    frames = np.stack(list(decode(squares / "e.mp4", np.arange(80))))
    for name, later in (("same", frames[41:]), ("changed", 255 - frames[:40:-1])):
        write_images(tmp_path / name / "a", [*frames[:41], *later])
        write(tmp_path / name / "a.gaze.csv", "time_s,x,y", "0,9,9")
        write(tmp_path / name / "recordings.csv", "name,fps", "a,12")
    same, changed = (probabilities_on(causal, tmp_path / name) for name in ("same", "changed"))
    np.testing.assert_allclose(same.probabilities[:41], changed.probabilities[:41], atol=1e-6)
    assert (same.timeline[:41] == changed.timeline[:41]).all()
    assert abs(same.probabilities[41] - changed.probabilities[41]).max() > 1e-4
    same, changed = (probabilities_on(learnt, tmp_path / name) for name in ("same", "changed"))
    assert abs(same.probabilities[40] - changed.probabilities[40]).max() > 1e-4


def test_the_next_action_is_named_from_a_cue_that_comes_before_it(backbone, tmp_path):
    """A colour shows from 3 s to 1 s before each action, whose class it gives away and nothing else does."""
    for seed, name in enumerate("abcde"):
        colours = np.random.default_rng(seed).integers(3, size=12)
        stills = np.random.default_rng(seed).integers(60, size=(12, 5, 32, 32, 3), dtype=np.uint8)
        stills[np.arange(12), :3, :, :, colours] = 255
        write_images(tmp_path / "data" / name, stills.reshape(-1, 32, 32, 3))
        write(tmp_path / f"data/{name}.gaze.csv", "time_s,x,y", "0,9,9")
        labels = (f"{5 * number + 3},{5 * number + 5},{'rgb'[colour]}" for number, colour in enumerate(colours))
        write(tmp_path / f"data/{name}.labels.csv", "start_s,end_s,label", *labels)
    write(tmp_path / "data/recordings.csv", "name,fps", *(f"{name},1" for name in "abcde"))
    settings = {"data.fps": 1, "activity.gaze": "none", "activity.causal": True}
    seen, too_early = (
        train(tmp_path / "data", tmp_path / str(ahead_s), backbone, 80, settings | {"activity.ahead_s": ahead_s}).result
        for ahead_s in (1, 3.5)
    )
    assert [row["name"] for row in seen.rows] == ["majority", "none", "label-before"]
    assert seen.row("none")["ahead_top1"] == 1 and seen.row("label-before")["ahead_top1"] < 0.7
    assert too_early.row("none")["ahead_top1"] < 0.7


def test_training_reads_nothing_of_a_held_out_stretch(squares, backbone, tmp_path):
    """The test and validation stretches of a lone recording are inverted, and the losses stay."""
    frames, losses = np.stack(list(decode(squares / "a.mp4", np.arange(216)))), []
    for name in ("same", "changed"):
        write_images(tmp_path / name / "a", frames)
        write(tmp_path / name / "a.gaze.csv", "time_s,x,y", "0,9,9")
        write(tmp_path / name / "recordings.csv", "name,fps", "a,12")
        write(tmp_path / name / "a.labels.csv", "start_s,end_s,label", *(f"{i},{i + 1},{i % 2}" for i in range(18)))
        run = train(tmp_path / name, tmp_path / f"run-{name}", backbone, 8, {"activity.gaze": "none"})
        losses.append([record["loss"] for record in tiny.history(run.child("none"))])
        split = tiny.job_of(run).split
        frames[split.mask("val") | split.mask("test")] ^= 255
    assert losses[0] == losses[1]


def test_gaze_tells_which_of_two_things_is_meant(backbone, tmp_path):
    """Each still has a red and a blue half, and is labelled with the one that is looked at."""
    for seed, name in enumerate("abcdef"):
        red_is_left, looks_left = np.random.default_rng(seed).integers(2, size=(2, 40))
        stills = np.random.default_rng(seed).integers(60, size=(40, 48, 64, 3), dtype=np.uint8)
        for still, left in zip(stills, red_is_left, strict=True):
            still[:, :32, 0 if left else 2] = still[:, 32:, 2 if left else 0] = 255
        write_images(tmp_path / "data" / name, stills)
        gaze = (f"{second},{0.2 if left else 0.8},0.5" for second, left in enumerate(looks_left))
        write(tmp_path / f"data/{name}.gaze.csv", "time_s,x_norm,y_norm", *gaze)
        labels = (f"{i},{i + 1},{'red' if same else 'blue'}" for i, same in enumerate(red_is_left == looks_left))
        write(tmp_path / f"data/{name}.labels.csv", "start_s,end_s,label", *labels)
    write(tmp_path / "data/recordings.csv", "name,fps", *(f"{name},1" for name in "abcdef"))
    top1 = {
        arm: train(tmp_path / "data", tmp_path / arm, backbone, 60, {"data.fps": 1, "activity.gaze": arm}).result.rows[
            1
        ]["top1"]
        for arm in ("fixed", "true")
    }
    assert top1["true"] > 0.95 > 0.75 > top1["fixed"]


def test_all_arms_share_the_features_and_no_large_frames_are_kept(brief_scene, trained, backbone, tmp_path):
    store = gazecast.prepare(brief_scene, tmp_path / "store")
    run = train(store, tmp_path / "run", backbone, 2, {"activity.gaze": "all", "activity.gaze_run": trained})
    assert len({str(tiny.history(run.child(row["name"]))[0]["loss"]) for row in run.result.rows[1:]}) == 5
    kinds = [name.split("-")[1].removesuffix(".arrow") for name in store.folder.names("caches") if ".arrow" in name]
    assert {kind: kinds.count(kind) for kind in kinds} == {"tokens": 16, "crops": 32, "motion": 8, "anticipated": 8}
    costs = [row["gflop_per_s"] for row in run.result.rows[1:] if row["name"] != "anticipated"]
    assert max(costs) < 1.3 * min(costs)


def test_a_resumed_run_equals_an_uninterrupted_one(squares, backbone, tmp_path, monkeypatch):
    whole, broken = (train(squares, tmp_path / str(n), backbone, n, {"train.validate_every": 4}) for n in (8, 4))
    monkeypatch.chdir(backbone.parent)
    assert tiny.resume(broken, {"train.steps": 8, "activity.backbone": backbone.name}).result.rows == whole.result.rows


@pytest.mark.ray
@pytest.mark.slow
def test_two_workers_label_a_study_as_one_does_and_name_a_bad_recording(learnt, squares, command, tmp_path):
    study = shutil.copytree(squares, tmp_path / "study")
    write(study / "blind.gaze.csv", "time_s,x_norm,y_norm", "0,0.5,0.5", "1,0.5,0.5")
    output = command("gazecast", "label", learnt, study, "--out", "two", "--workers", 2, "--no-overlay", fails=True)
    assert "on 2 CPU workers" in output and "Not labelled: blind" in output
    gazecast.label(learnt, study, tmp_path / "one", overlay=False)
    assert (tmp_path / "two/time-budget.csv").read_text() == (tmp_path / "one/time-budget.csv").read_text()


def test_fine_tuning_keeps_what_was_learnt(learnt, squares, tmp_path):
    run = gazecast.train(squares, init=learnt, out=tmp_path / "run", settings={"train.steps": 1})
    assert run.result.row("none")["timeline_accuracy"] > 0.9


def test_a_changed_backbone_is_refused(squares, backbone, tmp_path):
    own = shutil.copytree(backbone, tmp_path / "backbone")
    run = train(squares, tmp_path / "run", own, 1)
    save_backbone(own, seed=1)
    with pytest.raises(GazecastError, match="another backbone"):
        gazecast.predict(run, squares / "e.mp4", tmp_path / "out")
    with pytest.raises(GazecastError, match="another backbone"):
        gazecast.train(squares, init=run, out=tmp_path / "tuned")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"activity.backbone": "c3d"}, "it is for a pretrained --backbone"),
        ({"activity.backbone": "no_such_model"}, "without a network, a folder"),
        ({"train.zoom": 0.3}, "features are frozen"),
    ],
)
def test_what_does_not_fit_the_backbone_is_refused(settings, message, squares, backbone, tmp_path):
    with pytest.raises(GazecastError, match=message):
        train(squares, tmp_path / "run", backbone, 1, settings)


def test_the_crop_shows_what_is_too_fine_for_the_whole_frame(backbone, tmp_path):
    """Lines of one pixel run across or down. Scaled to half or less, both are the same grey."""
    for seed, name in enumerate("abcde"):
        random = np.random.default_rng(seed)
        classes, stills = random.integers(2, size=24), np.zeros((24, 128, 128, 3), np.uint8)
        stills[classes == 0, ::2], stills[classes == 1, :, ::2] = 150, 150
        stills += random.integers(100, size=(24, 4, 4, 3), dtype=np.uint8).repeat(32, 1).repeat(32, 2)
        write_recording(tmp_path / "data", name, stills, classes, np.full((24, 2), 0.5), fps=1)
    settings = {"data.fps": 1, "activity.gaze": "true", "activity.frame_size": 72, "activity.crop_share": 0.8}
    assert train(tmp_path / "data", tmp_path / "run", backbone, 80, settings).result.row("true")["top1"] > 0.9


@pytest.fixture(scope="module")
def dots(tmp_path_factory):
    """Three dots of three pixels wander. The yellow one is looked at, and its way is the label."""
    folder, ways = tmp_path_factory.mktemp("dots"), np.array([(0, 2), (0, -2), (2, 0), (-2, 0)])
    for seed, name in enumerate("abcde"):
        random = np.random.default_rng(seed)
        chosen = random.integers(4, size=(12, 3)).repeat(8, 0)
        places = (ways[chosen].cumsum(0) + random.integers(125, size=(3, 2))) % 125
        frames = np.zeros((len(chosen), 128, 128, 3), np.uint8)
        for dot, colour in enumerate([(255, 255, 0), (255, 0, 255), (0, 255, 255)]):
            for frame, (top, left) in zip(frames, places[:, dot], strict=True):
                frame[top : top + 3, left : left + 3] = colour
        write_recording(folder, name, frames, chosen[:, 0], (places[:, 0, ::-1] + 1.5) / 128)
    return folder


def test_a_small_thing_is_followed_among_others(dots, backbone, tmp_path):
    run = train(dots, tmp_path / "run", backbone, 120, {"activity.gaze": "none"})
    assert run.result.row("none")["frame_top1"] > 0.9


def test_the_refit_learns_from_the_validation_split(backbone, tmp_path):
    """Green is labelled only in the validation and test recordings."""
    for name, colours in zip("abc", ([0, 2], [0, 1, 2], [1, 2]), strict=True):
        shown, stills = np.repeat(colours * 2, 4), np.zeros((8 * len(colours), 32, 32, 3), np.uint8)
        stills[np.arange(len(shown)), :, :, shown] = 255
        stills[shown == 1, :, :, 0] = 200  # so it looks most like red
        write_recording(tmp_path / "data", name, stills, np.where(shown == 0, "warm", "cold"), fps=1)
    write(tmp_path / "data/recordings.csv", "name,fps,split", "a,1,train", "b,1,val", "c,1,test")
    settings = {"data.fps": 1, "activity.context_s": 0}
    with_refit, without = (
        train(tmp_path / "data", tmp_path / str(refit), backbone, 120, settings | {"activity.refit": refit}).result
        for refit in (True, False)
    )
    assert with_refit.row("none")["top1"] == 1 > without.row("none")["top1"]


def test_a_run_keeps_the_probabilities_of_its_steps_and_segments(learnt):
    arm = learnt.child("none")
    saved, classes = arm.load_tensors("probabilities.safetensors"), arm.description["classes"][""]
    assert arm.description["tested"] == ["e"] and saved["steps/0"].shape == (216, len(classes))
    assert saved["time_s"][saved["segment_steps/0"][:, 0]].tolist() == [0, 2, 6, 8, 12, 14]
    assert (saved["segments/0"].argmax(1) == saved["segment_classes/0"]).all()


def test_a_tier_with_too_few_labels_is_left_out_of_the_folds_that_cannot_learn_it(squares, backbone, tmp_path):
    data = shutil.copytree(squares, tmp_path / "data", ignore=shutil.ignore_patterns("*.csv"))
    for name in "abcde":
        lines = [f"{line},way" for line in (squares / f"{name}.labels.csv").read_text().splitlines()[1:]]
        write(data / f"{name}.labels.csv", "start_s,end_s,label,tier", *lines, *["1,2,odd,remark"] * (name == "a"))
    result = train(data, tmp_path / "run", backbone, 2, {"data.folds": 2}).result
    assert [row["name"] for row in result.rows] == ["majority", "none"]
    assert any(note.startswith("The tier remark is left out of 2 folds") for note in result.notes)


def test_maps_come_from_a_gaze_run_of_other_data_and_another_rate(squares, backbone, trained, tmp_path):
    for name, settings in (("frozen", QUICK | {"activity.backbone": backbone}), ("c3d", {"activity.clip_frames": 4})):
        settings = settings | {"data.fps": 8, "activity.gaze_run": trained, "train.steps": 2}
        run = gazecast.train(squares, "activity", out=tmp_path / name, settings=settings)
        assert [row["name"] for row in run.result.rows] == ["majority", "anticipated"]
        assert gazecast.predict(run, squares / "e.mp4", tmp_path / "out", overlay=False)


def test_gaze_and_activity_learn_on_one_trunk(dots, backbone, tmp_path):
    settings = {"activity.joint": True, "activity.horizon": 8, "train.validation_windows": 64, **tiny.EVALUATION}
    run = train(dots, tmp_path / "run", backbone, 80, settings | {"evaluation.calibration_windows": 96})
    rows = {row["name"]: row for row in run.result.rows}
    assert list(rows) == ["majority", "none", "joint", "gaze-apart", "prior"]
    assert min(rows[arm]["info_gain_bits"] for arm in ("joint", "gaze-apart")) > 1
    assert rows["joint"]["frame_top1"] > 0.7


def test_features_go_on_where_they_stopped(scene, backbone, trained, tmp_path, monkeypatch):
    """Every cache is interrupted again and again, each time after a part and a half of new work."""
    monkeypatch.setattr("gazecast.data.caches._PART_FRAMES", 16)
    run = train(scene, tmp_path / "run", backbone, 1, {"activity.gaze_run": trained})
    for name in ("whole", "broken"):
        gazecast.prepare(scene / "sim01-dim.mp4", tmp_path / name)
    expected, create, starts = probabilities_on(run, tmp_path / "whole").probabilities, CachedTrack.__init__, []

    def create_interrupted(track, store, derivation):
        def read_some(index, done):
            starts.append(done)
            for count, array in enumerate(derivation.read(index, done)):
                if count == 24:
                    raise KeyboardInterrupt
                yield array

        create(track, store, replace(derivation, read=read_some) if derivation.encode else derivation)

    monkeypatch.setattr(CachedTrack, "__init__", create_interrupted)
    found = None
    while found is None and len(starts) < 50:
        with suppress(KeyboardInterrupt):
            found = probabilities_on(run, tmp_path / "broken").probabilities
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert max(starts) > 64 and len(list((tmp_path / "broken/caches").glob("*.arrow"))) == 4


def test_all_parts_train_in_bfloat16_on_any_gpu(dots, backbone, tmp_path):
    settings = {"train.precision": "bf16", "train.device": "auto", "train.batch_size": 2, "activity.tuned_blocks": 1}
    for name, own in (("true", {"activity.gaze": "true"}), ("joint", {"activity.heads": "both", **tiny.EVALUATION})):
        run = train(dots, tmp_path / name, backbone, 2, settings | own | {"train.validation_windows": 8})
        assert np.isfinite(run.result.rows[1]["top1"])


def test_tuned_blocks_change_and_are_kept_in_the_run(squares, backbone, tmp_path):
    run = train(squares, tmp_path / "run", backbone, 4, {"activity.tuned_blocks": 1})
    weights = run.child("none").load_tensors("weights.safetensors")
    assert all(tensor.any() for name, tensor in weights.items() if name.startswith("tuned.changes") and tensor.ndim > 1)
    saved = run.child("none").load_tensors("probabilities.safetensors")["steps/0"]
    np.testing.assert_allclose(probabilities_on(run, squares / "e.mp4").probabilities, saved, atol=1e-5)


@pytest.mark.parametrize(
    ("data", "changes", "expected"),
    [
        ("squares", {}, DEFAULT_BACKBONE),
        ("squares", {"activity.backbone": "c3d"}, "c3d"),
        ("squares", {"activity.clip_frames": 4}, "c3d"),
        ("scene", {}, "c3d"),
        ("scene", {"activity.ahead_s": 1}, DEFAULT_BACKBONE),
    ],
)
def test_the_default_backbone_is_pretrained_except_on_the_demo_scene(data, changes, expected, request, tmp_path):
    _, job = new_job(Comparison(), None, changes | {"data.path": request.getfixturevalue(data)}, Run(tmp_path))
    assert job.settings.activity.backbone == expected
    assert (job.settings.train.optimiser == "adam") == (expected != "c3d")
