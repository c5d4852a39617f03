import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import onnxruntime
import pytest
import timm
import torch
from timm.models import save_for_hf

import gazecast
from gazecast import GazecastError, Stream
from gazecast.core.density import Density
from gazecast.core.devices import CPU
from gazecast.core.outputs import OutputFile
from gazecast.data.batches import SplitReader
from gazecast.data.video.reader import decode, probe
from gazecast.data.windows import Windows
from gazecast.inference.export import export_onnx
from gazecast.models.loading import load_forecaster
from tests import tiny
from tests.data.generated import split_of

KINDS = ["frame", "video", "gaze", "video+gaze"]


def grids(predictions):
    return {name: each.grid().log() if isinstance(each, Density) else each for name, each in predictions}


def first_steps(run, count):
    """A batch of the store's first windows, and what evaluation makes of it."""
    lineup = tiny.lineup_of(run)
    batch = lineup.evaluator.reader.batch(Windows.at(np.arange(count)))
    return batch, grids(lineup.predictor()(batch))


@pytest.mark.parametrize("kind", KINDS)
def test_pushing_gives_the_numbers_of_batch_evaluation(kind, run):
    stream, (batch, expected) = Stream(run, kind, "cpu", compile=kind == "video+gaze"), first_steps(run, 20)
    pushed = [
        stream.push(frames[0].numpy(), past[0].numpy()).log_density
        for frames, past in zip(batch.frames, batch.past_gaze, strict=True)
    ]
    np.testing.assert_allclose(pushed, expected[f"model/{kind}"], atol=1e-3)


def test_nothing_after_step_0_changes_a_prediction(run, scene, tmp_path):
    """Two recordings agree up to step 30, which falls in a blink, and differ in every frame and sample after it."""
    frames = np.stack(list(decode(scene / "sim01-dim.mp4", np.arange(75))))
    times = np.arange(300) / 60 + 0.007
    gaze = np.random.default_rng(0).uniform(0.2, 0.8, (300, 2))
    gaze[(times > 2.3) & (times < 2.6)] = np.nan
    predictions = []
    for changed in (False, True):
        folder = tmp_path / str(changed)
        folder.mkdir()
        with av.open(str(folder / "a.mkv"), "w") as container:
            stream = container.add_stream("ffv1", rate=15, width=160, height=120, pix_fmt="yuv444p")
            for index, frame in enumerate(frames):
                shown = 255 - frame if changed and index / 15 > 2.5 else frame
                container.mux(stream.encode(av.VideoFrame.from_ndarray(shown, format="rgb24")))
            container.mux(stream.encode())
        places = np.where(changed & (times > 2.5)[:, None], 0.9, gaze)
        np.savetxt(
            folder / "a.gaze.csv", np.c_[times, places], delimiter=",", header="time_s,x_norm,y_norm", comments=""
        )
        forecaster = load_forecaster(run, CPU)
        batch = SplitReader(split_of(folder), CPU, forecaster.network.window).batch(Windows.at(np.arange(32)))
        predictions.append(
            grids(forecaster.predictor()(batch)) | {"last-gaze": forecaster.baselines.around_last_gaze(batch).map.log()}
        )
    for name, before in predictions[0].items():
        assert torch.equal(before[:31], predictions[1][name][:31]), name
        assert not torch.equal(before[31], predictions[1][name][31]), name


def test_a_region_holds_its_probability_and_no_more(run):
    forecast = Stream(run).push(np.zeros((48, 80, 3), np.uint8), (0.3, 0.4))
    inside = np.where(forecast.region(0.8), forecast.density, np.nan)
    held, lowest = np.nansum(inside, (1, 2)), np.nanmin(inside, (1, 2))
    assert (held > 0.7999).all() and (held - lowest < 0.8001).all()
    assert abs(forecast.points[0] - (0.3, 0.4)).max() < 0.05


def test_in_a_blink_step_0_takes_the_map_of_step_1(run):
    stream = Stream(run, "gaze", compile=False)
    seen, lost = stream.push(None, (0.3, 0.4)).log_density, stream.push(None, None).log_density
    assert (lost[0] == lost[1]).all() and not (seen[0] == seen[1]).all()


@pytest.mark.parametrize(
    ("frame", "gaze", "message"),
    [
        (np.zeros((48, 80, 3), np.uint8), (40, 20), "0-1"),
        (np.zeros((48, 80, 3), np.uint8), "left", "0-1"),
        (np.zeros((48, 80, 3), np.uint8), (0.1, 0.2, 0.3), "0-1"),
        (np.zeros((48, 80, 3)), None, "uint8"),
        (np.zeros((0, 0, 3), np.uint8), None, "uint8"),
        (None, (0.1, 0.2), "uint8"),
    ],
)
def test_a_bad_push_is_refused_and_leaves_no_trace(frame, gaze, message, run):
    stream, good = Stream(run), np.full((48, 80, 3), 90, np.uint8)
    with pytest.raises(GazecastError, match=message):
        stream.push(frame, gaze)
    np.testing.assert_array_equal(stream.push(good).log_density, Stream(run).push(good).log_density)


def test_predict_writes_places_maps_and_an_overlay(command, run, scene, store, tmp_path):
    video = scene / "sim01-bright.mp4"
    command("gazecast", "predict", run, video, "--out", "out", "--gaze", video.with_suffix(".gaze.csv"), "--maps")
    expected = first_steps(run, 20)[1]["model/video+gaze"]
    saved = np.load(tmp_path / "out/maps.npy")
    np.testing.assert_allclose(saved[:20], expected, atol=0.05)
    rows = list(csv.DictReader((tmp_path / "out/gaze.csv").read_text().splitlines()))
    assert len(rows) == store.shards[0].steps * 8 == len(saved) * 8
    row, (down, across) = rows[12 * 8 + 3], divmod(int(expected[12, 3].argmax()), 64)
    assert [float(row[key]) for key in ("time_s", "step", "target_time_s")] == [1, 3, 1.25]
    assert [float(row["peak_x"]), float(row["peak_y"])] == pytest.approx(
        [(across + 0.5) * 2.5, (down + 0.5) * 1.875], abs=0.01
    )
    assert len(probe(tmp_path / "out/overlay.mp4").frame_times_s) == len(probe(video).frame_times_s)


def test_predict_says_when_it_gives_a_baselines_places(scene, tmp_path, caplog):
    run = tiny.train_gaze(scene, tmp_path / "run", {"model.inputs": "frame", "train.learning_rate": 1e-9})
    caplog.clear()
    gazecast.predict(run, scene / "sim01-dim.mp4", tmp_path / "out", overlay=False)
    assert "did not clearly beat prior" in caplog.text


@pytest.mark.parametrize("kind", ["frame", "video+gaze"])
def test_onnx_equals_torch_and_the_manuals_loop_equals_a_stream(kind, run, tmp_path, monkeypatch):
    names = export_onnx(run, OutputFile(tmp_path / "model.onnx", "export"), kind)
    session, (batch, expected) = onnxruntime.InferenceSession(tmp_path / "model.onnx"), first_steps(run, 41)
    density = load_forecaster(run, CPU).density(batch, kind)
    for position in (0, 40):
        output, points, boxes = session.run(
            None, {name: getattr(batch, name)[position, None].numpy() for name in names}
        )
        np.testing.assert_allclose(output[0], expected[f"model/{kind}"][position], atol=2e-3)
        np.testing.assert_allclose(points[0], density.point()[position], atol=1e-4)
        np.testing.assert_allclose(boxes[0], density.box(density.point(), 0.9)[position], atol=1e-3)

    monkeypatch.chdir(tmp_path)
    manual, stream, random = {}, Stream(run, kind, compile=False), np.random.default_rng(0)
    exec((Path(__file__).parents[2] / "docs/prediction.md").read_text().split("```python")[-1].split("```")[0], manual)
    for step in range(12):
        frame = random.integers(256, size=(48, 80, 3), dtype=np.uint8)
        gaze = None if step % 5 == 4 else random.random(2)
        np.testing.assert_allclose(manual["forecast"](frame, gaze)[0], stream.push(frame, gaze).points, atol=1e-3)


def test_a_run_carries_its_pretrained_encoder(brief_scene, tmp_path):
    save_for_hf(timm.create_model("test_convnext"), tmp_path / "encoder", safe_serialization=True)
    run = tiny.train_gaze(
        brief_scene, tmp_path / "run", {"model.encoder": tmp_path / "encoder", "model.inputs": "frame"}
    )
    shutil.rmtree(tmp_path / "encoder")
    run = tiny.without_fallback(run, tmp_path / "copy")
    gazecast.predict(run, brief_scene / "sim01-bright.mp4", tmp_path, overlay=False, maps=True)
    batch, expected = first_steps(run, 10)
    np.testing.assert_allclose(np.load(tmp_path / "maps.npy")[:10], expected["model/frame"], atol=0.02)
    other = load_forecaster(run, CPU)(batch._replace(features=-batch.features), "frame")
    assert not torch.allclose(other, expected["model/frame"])


def test_larger_frames_and_the_crop_at_the_gaze_reach_a_prediction(scene, tmp_path):
    run = tiny.without_fallback(tiny.train_gaze(scene, tmp_path / "run", {"model.frame_size": 128}), tmp_path / "copy")
    batch, expected = first_steps(run, 10)
    assert batch.frames.shape[2:4] == (128, 128)
    video = scene / "sim01-bright.mp4"
    gazecast.predict(run, video, tmp_path, gaze=video.with_suffix(".gaze.csv"), overlay=False, maps=True)
    np.testing.assert_allclose(np.load(tmp_path / "maps.npy")[:10], expected["model/video+gaze"], atol=0.02)


def test_a_stream_is_compiled_once_and_reports_to_nobody(run, tmp_path):
    Stream(run)
    script = "import logging, sys, gazecast; logging.basicConfig(level='INFO'); gazecast.Stream(sys.argv[1])"
    script += "; assert 'onnxruntime' in sys.modules"
    own = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    line = [sys.executable, "-c", script, str(run)]
    said = subprocess.check_output(line, env=own | {"HOME": str(tmp_path)}, stderr=subprocess.STDOUT, text=True)
    assert "Compiling" not in said
    assert not list(tmp_path.rglob("*onnxruntime*"))  # where its telemetry keeps an identifier
