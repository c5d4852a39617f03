"""Activity on frozen features. The backbones are tiny and untrained, so motion and colour must do."""

import shutil

import numpy as np
import pytest
import timm
import torch
from timm.models import save_for_hf

import gazecast
from gazecast import GazecastError
from gazecast.core.runs import Run
from gazecast.data.splits import TEST, Split
from gazecast.data.video.reader import decode
from gazecast.models.backbones.tokens import TokenEncoder
from tasks.activity import sequences
from tasks.activity.recognition import recognise
from tests import tiny
from tests.data.generated import write, write_images
from tests.tasks.squares import labels_by_step

QUICK = {"activity.frame_size": 64, "activity.context_s": 0.5, "activity.hidden": 16, "train.device": "cpu"}


def save_backbone(folder, seed=0):
    torch.manual_seed(seed)
    save_for_hf(timm.create_model("test_vit"), folder, safe_serialization=True)
    return folder


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return save_backbone(tmp_path_factory.mktemp("backbone"))


def train(data, out, backbone, steps, settings=(), **arguments):
    settings = QUICK | {"activity.backbone": backbone, "train.steps": steps} | dict(settings)
    return gazecast.train(data, "activity", out=out, settings=settings, **arguments)


@pytest.fixture(scope="module")
def learnt(squares, backbone, tmp_path_factory):
    return train(squares, tmp_path_factory.mktemp("learnt") / "run", backbone, 100)


def probabilities_on(run, data):
    """With every step of the data as a test step."""
    store, arm = gazecast.prepare(data, settings={"data.fps": 12}), run.child("none")
    split = Split.from_roles(store, np.full(store.steps, TEST))
    return recognise(arm, tiny.settings_of(arm), split, "test", tiny.ALONE)[0]


def test_it_learns_motion_and_label_writes_the_timeline_that_was_scored(learnt, squares, tmp_path):
    row = learnt.result.row("none")
    assert row["top1"] == 1 and row["timeline_accuracy"] > 0.9 and row["f1_50"] == 1
    gazecast.predict(learnt, squares / "e.mp4", tmp_path, overlay=False)
    predicted, true = (labels_by_step(path, 18 * 12) for path in (tmp_path / "timeline.csv", squares / "e.labels.csv"))
    assert (predicted == true).mean() == pytest.approx(row["timeline_accuracy"])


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


def test_all_arms_share_the_features_and_no_large_frames_are_kept(scene, trained, backbone, tmp_path):
    store = gazecast.prepare(scene, tmp_path / "store")
    run = train(store, tmp_path / "run", backbone, 2, {"activity.gaze": "all", "activity.gaze_run": trained})
    assert len({str(tiny.history(run.child(row["name"]))[0]["loss"]) for row in run.result.rows[1:]}) == 5
    kinds = [name.split("-")[1].removesuffix(".arrow") for name in store.folder.names("caches")]
    assert {kind: kinds.count(kind) for kind in kinds} == {"tokens": 8, "flow": 8, "anticipated": 8}


def test_a_resumed_run_equals_an_uninterrupted_one(squares, backbone, tmp_path, monkeypatch):
    whole, broken = (train(squares, tmp_path / str(n), backbone, n, {"train.validate_every": 4}) for n in (8, 4))
    monkeypatch.chdir(backbone.parent)
    assert tiny.resume(broken, {"train.steps": 8, "activity.backbone": backbone.name}).result.rows == whole.result.rows


@pytest.mark.ray
def test_two_workers_share_the_features_the_training_and_the_scoring(squares, backbone, command, tmp_path):
    store = gazecast.prepare(squares, tmp_path / "store")
    flags = tiny.flags(QUICK | {"train.steps": 100})
    command("tasks.activity", "--data", store.folder, "--backbone", backbone, "--workers", 2, "--out", "run", *flags)
    run = Run(tmp_path / "run")
    saved = run.child("none").load_tensors("probabilities.safetensors")["steps/0"]
    np.testing.assert_allclose(saved, probabilities_on(run, squares / "e.mp4").probabilities, atol=1e-3)
    assert gazecast.evaluate(run).row("none")["timeline_accuracy"] > 0.9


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


@pytest.mark.parametrize("name", ["test_vit", "test_convnext", "test_resnet", "test_efficientnet"])
def test_frames_keep_their_aspect_in_any_kind_of_backbone(name, tmp_path):
    save_for_hf(timm.create_model(name), tmp_path, safe_serialization=True)
    encoder = TokenEncoder(tmp_path)
    assert encoder.frame_size(aspect=4, side=128) == (256, 64)
    assert encoder(torch.zeros(2, 64, 256, 3, dtype=torch.uint8)).shape == (2, 49, encoder.channels)
