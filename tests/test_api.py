"""The Python API, and the examples of the docs as they stand there."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import gazecast
from gazecast import GazecastError
from gazecast.data.formats.plain import read_labels
from tests import tiny

DOCS = Path(__file__).parents[1] / "docs"


def examples_in(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture
def own_modules(tmp_path, monkeypatch):
    for code in examples_in("architecture.md"):
        (tmp_path / code.split()[1]).write_text(code)
    monkeypatch.syspath_prepend(tmp_path)


def test_the_example_of_the_python_page(scene, tmp_path, monkeypatch):
    shutil.copytree(scene, tmp_path / "my-study")
    shutil.copy(scene / "sim01-dim.mp4", tmp_path / "new.mp4")
    monkeypatch.chdir(tmp_path)
    exec(examples_in("python.md")[0].replace("minutes=5", "minutes=0.001"), names := {})
    assert names["report"].rows == json.loads(Path("runs/first/report.json").read_text())["rows"]
    assert "majority" in names["report"]._repr_html_() and read_labels(Path("predicted/timeline.csv"))


def test_a_gaze_model_of_ones_own_learns_beside_the_baselines_and_streams(own_modules, scene, tmp_path):
    settings = {
        "train.steps": 80,
        "train.batch_size": 8,
        "model.options.width": "8",
        "evaluation.calibration_windows": 96,
    }
    run = tiny.train_gaze(scene, tmp_path / "run", settings, model="my_models:Saliency")
    report = gazecast.evaluate(run)
    assert [row["name"] for row in report.rows] == [
        "center",
        "prior",
        "last-gaze",
        "model/frame",
        "model/video",
        "hold",
        "velocity",
    ]
    assert report.row("model/video")["info_gain_bits"] > 0.05
    assert len(run.load_tensors("weights.safetensors")["network.layers.0.weight"]) == 8
    assert gazecast.Stream(run, compile=False).push(np.zeros((48, 64, 3), np.uint8)).points.shape == (8, 2)


@pytest.mark.ray
@pytest.mark.slow
def test_an_activity_model_of_ones_own_trains_on_two_workers(own_modules, command, scene, tmp_path):
    line = ["--data", scene, "--model", "my_models:Motion", "--gaze", "none", "--workers", 2, "--out", "run"]
    assert "Training on 2 workers" in command("tasks.activity", *line, *tiny.flags(tiny.TRAIN))
    assert gazecast.evaluate(tmp_path / "run").notes[0].startswith("my_models:Motion; 6 training steps")


def test_a_task_of_ones_own_beats_its_baseline_and_resumes(own_modules, scene, tmp_path):
    from my_task import Distance

    with pytest.raises(GazecastError, match="--model would have no effect"):
        gazecast.train(scene, Distance, model="dfg", out=tmp_path / "run")
    run = gazecast.train(scene, Distance, out=tmp_path / "run", settings={"train.steps": 100})
    report = gazecast.evaluate(tiny.resume(run, {"train.steps": 200}))
    assert report.row("model")["error"] < report.row("as before")["error"] and len(tiny.history(run)) == 200


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("os:system", {}, "must be a subclass of GazeModel"),
        ("my_models:Missing", {}, "cannot import"),
        ("my_models:Saliency", {"model.options.depth": 2}, "takes width"),
        ("my_models:Saliency", {"model.fusion": "sum"}, "would have no effect"),
    ],
)
def test_a_wrong_model_or_option_is_named(model, settings, message, own_modules, scene, tmp_path):
    with pytest.raises(GazecastError, match=message):
        gazecast.train(scene, model=model, out=tmp_path / "run", settings=settings)


def test_a_dataset_has_aligned_clips_of_its_split_alone(store, trained, scene):
    clips = gazecast.dataset(store, "test", steps=4, size=48)
    batch = next(iter(DataLoader(clips, batch_size=len(clips), num_workers=1)))
    assert set(batch["recording"]) == tiny.names_in(tiny.job_of(trained).split, "test")
    assert batch["frames"].shape[1:] == (4, 48, 64, 3)

    clip = clips[5]
    recording = [shard.name for shard in store.shards].index(clip["recording"])
    positions = store.starts[recording] + np.arange(20, 24)
    np.testing.assert_allclose(clip["time_s"], np.arange(20, 24) / 12)
    np.testing.assert_allclose(clip["gaze"], store.crowd_at(positions), atol=1e-6)
    squeezed = torch.nn.functional.interpolate(clip["frames"].permute(0, 3, 1, 2).float(), 64, mode="bilinear")
    assert (squeezed.permute(0, 2, 3, 1) - torch.from_numpy(store.frames().take(positions))).abs().mean() < 3
    (span,) = (span for span in store.shards[recording].segments if span.start_s <= 20 / 12 < span.end_s)
    assert clips.classes[""][clip["labels"][""][0]] == span.label


HOST = """
import ctypes, json, logging, os, signal, sys
import numpy, torch

def is_mapped_apart():
    "Whether glibc still hands a large block straight back to the kernel."
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_size_t
    block = libc.malloc(900 << 20)
    return ctypes.c_size_t.from_address(block - 8).value & 2

def state():
    return {
        "random": str((numpy.random.get_state(), torch.get_rng_state().tolist())),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "environment": {name: os.environ[name] for name in os.environ if name.startswith(("RAY", "HOME", "PYTHON"))},
        "logging": (list(logging.root.handlers), logging.root.level, list(logging.getLogger("gazecast").handlers)),
        "folder": os.getcwd(),
        "allocator": sys.platform == "linux" and is_mapped_apart(),
    }

torch.set_grad_enabled(False)
before = state()
import gazecast
assert "ray" not in sys.modules
run = gazecast.train(sys.argv[1], out="run", settings=json.loads(sys.argv[2]))
gazecast.evaluate(run)
gazecast.Stream(run, compile=False).push(numpy.zeros((8, 8, 3), numpy.uint8))
print([key for key, value in state().items() if value != before[key]])
"""


def test_the_api_leaves_its_host_process_alone(scene, tmp_path):
    line = [sys.executable, "-c", HOST, scene, json.dumps(tiny.GAZE)]
    assert subprocess.check_output(line, cwd=tmp_path, text=True).splitlines()[-1] == "[]"
