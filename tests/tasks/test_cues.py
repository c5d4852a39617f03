import json

import cv2
import numpy as np
import pytest
import timm
import torch
from timm.models import save_for_hf

import gazecast
from gazecast import GazecastError
from gazecast.core import maps
from gazecast.models.saliency.contrast import gbvs, itti_koch
from gazecast.models.saliency.geometry import camera_motion, flow_magnitude, vanishing_point
from gazecast.models.saliency.spectral import image_signature, spectral_residual
from tasks.cues.catalogue import compute_cues
from tasks.cues.regression import integrate, regress
from tasks.cues.sample import draw_sample
from tasks.cues.settings import StudySettings
from tests import tiny
from tests.data.generated import split_of


def peak_of(saliency):
    return maps.peak(torch.from_numpy(saliency)).numpy()


def texture(size=128, seed=0):
    noise = np.random.default_rng(seed).integers(256, size=(size // 4, size // 4, 3), dtype=np.uint8)
    return cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("model", [itti_koch, gbvs, spectral_residual, image_signature])
@pytest.mark.parametrize("target", [(176, 80), (48, 176)])
def test_the_odd_one_out_pops_out(model, target):
    frame = np.full((256, 256, 3), 90, np.uint8)
    for x in range(16, 256, 32):
        for y in range(16, 256, 32):
            cv2.circle(frame, (x, y), 8, (255, 200, 40) if (x, y) == target else (60, 140, 60), -1)
    assert abs(peak_of(model(frame)) - np.array(target) / 256).max() < 0.06


@pytest.mark.parametrize("model", [itti_koch, gbvs, spectral_residual, image_signature, vanishing_point])
def test_a_blank_frame_gives_a_finite_map(model):
    assert np.isfinite(model(np.zeros((48, 80, 3), np.uint8))).all()


def test_spectral_residual_agrees_with_opencv():
    """The expected values are 100 times the block means of what its saliency module gives."""
    frame = texture(64) // 8
    frame[10:18, 40:50], frame[45:50, 12:16] = 255, 160
    theirs = [
        [0, 0, 0, 0, 1, 3, 2, 0],
        [0, 0, 0, 2, 11, 25, 22, 2],
        [0, 0, 0, 1, 7, 16, 13, 1],
        [0, 0, 0, 0, 1, 1, 1, 0],
        [0, 1, 0, 0, 0, 0, 0, 0],
        [1, 27, 6, 0, 0, 0, 0, 0],
        [1, 18, 5, 0, 0, 0, 0, 0],
        [0, 1, 0, 0, 0, 0, 0, 0],
    ]
    ours = cv2.resize(spectral_residual(frame), (8, 8), interpolation=cv2.INTER_AREA)
    assert np.corrcoef(ours.ravel(), np.ravel(theirs))[0, 1] > 0.9


def test_flow_finds_a_moving_patch_and_a_moving_camera():
    before, after = texture(), texture()
    before[20:44, 80:104] = after[20:44, 84:108] = texture(24, 1)
    assert abs(peak_of(flow_magnitude(before, after)) - (94 / 128, 32 / 128)).max() < 0.1
    assert camera_motion(before, np.roll(before, 4, axis=1)) == pytest.approx([4 / 128, 0], abs=0.004)


def test_converging_lines_give_their_vanishing_point():
    frame, point = np.full((256, 256, 3), 200, np.uint8), np.array([170, 90])
    for end in np.array([(0, 255), (90, 255), (255, 255), (0, 170), (255, 160)]):
        cv2.line(frame, (point + 0.25 * (end - point)).astype(int).tolist(), end.tolist(), (0, 0, 0), 3, cv2.LINE_AA)
    assert abs(peak_of(vanishing_point(frame)) - point / 256).max() < 0.04


def test_regression_recovers_a_linear_map():
    torch.manual_seed(0)
    features, rows = torch.randn(300, 5), torch.arange(300)
    targets = features @ torch.randn(5, 7) + 2
    torch.testing.assert_close(
        regress(features, targets, rows[:200], rows[200:250])[250:], targets[250:], atol=0.15, rtol=0
    )


def test_integration_weights_the_cue_that_knows():
    torch.manual_seed(0)
    centres = 0.3 + 0.4 * torch.rand(2, 300, 2)
    across, down = maps.bell(centres, 0.1).log().unbind(-2)
    weights = integrate(down[..., None] + across[..., None, :], centres[0, :, None] + 0.1 * torch.randn(300, 1, 2))
    assert weights.tolist() == pytest.approx([1, 0], abs=0.15)


def test_the_study_runs_every_cue_on_the_simulated_scene(command, scene, tmp_path):
    save_for_hf(timm.create_model("test_convnext"), tmp_path / "encoder", safe_serialization=True)
    quick = [
        word
        for setting in ("frames=240", "recurrent_steps=10", "segmenter_steps=10")
        for word in ("--set", f"cues.{setting}")
    ]
    command("tasks.cues", "--data", scene, "--encoder", "encoder", "--json", "cues.json", "--out", "out", *quick)
    result = json.loads((tmp_path / "cues.json").read_text())
    gains = {row["name"]: row["info_gain_bits"] for row in result["rows"]}
    assert not result["skipped"] and len(gains) == 16
    assert gains["oracle"] > gains["integrated"] > gains["prior"] == 0
    assert "Task recognition against window length" in [curve["title"] for curve in result["curves"]]
    assert "Transfer between tasks" in (tmp_path / "out/cues.html").read_text()


def test_cues_without_their_input_are_skipped_with_the_reason(own_scene):
    for side_file in [*own_scene.glob("*.hands.mp4"), *own_scene.glob("*.points.csv")]:
        side_file.unlink()
    skipped = compute_cues(draw_sample(split_of(own_scene), 60), StudySettings(encoder=None)).skipped
    assert (
        "NAME.hands.mp4" in skipped["hands"]
        and "NAME.points.csv" in skipped["manipulation/clicks"]
        and "recurrent" in skipped
    )


def test_the_papers_baselines_and_another_tools_maps_are_scored(store, tmp_path):
    generating = tiny.train_gaze(store, tmp_path / "run", {"model.generator": True, "model.inputs": "frame"})
    for shard, start in zip(store.shards, store.starts, strict=True):
        (tmp_path / "deepgaze" / shard.name).mkdir(parents=True)
        gaze = torch.from_numpy(store.gaze_at(start + np.arange(shard.steps), np.array(0))).nan_to_num(0.5)
        for frame, (across, down) in zip(shard.read_frame_indices(store.folder), maps.bell(gaze, 0.1), strict=True):
            np.save(tmp_path / "deepgaze" / shard.name / f"{frame:04}.npy", torch.outer(down, across))
    settings = {"train.steps": 4, "evaluation.windows": 16, "evaluation.calibration_windows": 32}
    result = gazecast.evaluate(generating, baselines=True, maps=[tmp_path / "deepgaze"], settings=settings)
    names = {row["name"] for row in result.table.rows}
    assert names >= {"gbvs", "image-signature/generated", "salicon-style/step-7", "optical-shift", "prior+dfg-g"}
    (current,) = (row for row in result.more_tables[0].rows if row["name"] == "maps/deepgaze")
    assert current["auc"] > 0.98
    with pytest.raises(GazecastError, match="expected maps numbered"):
        gazecast.evaluate(data=store, maps=[tmp_path], settings=tiny.EVALUATION)


@pytest.mark.parametrize("name", ["dfg", "dfg-fast"])
def test_the_ablation_trains_each_variant_equally_and_without_its_part(name, brief_scene, tmp_path):
    settings = {"model.inputs": "frame", "evaluation.calibration_windows": 8}
    run = tiny.train_gaze(brief_scene, tmp_path / "run", settings, task="ablation", model=name)
    variants = ("one-stream", "saliency-on-real", "no-discriminator")
    result, histories = run.result, {variant: tiny.history(run.child(variant)) for variant in ("full", *variants)}
    assert {row["name"] for row in result.rows} >= {"prior", "model/frame", "dfg-g/frame", "dfg-p/frame", *variants}
    assert [len(history) for history in histories.values()] == [6] * 4
    assert [variant for variant, history in histories.items() if "adversarial" not in history[0]["loss"]] == [
        variants[2]
    ]
    assert len({str(history[-1]["loss"]) for history in histories.values()}) == 4
    assert len(result.pictures) == 4 and any("discriminator" in curve.title for curve in result.curves)
