import os
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from gazecast.cli import COMMANDS
from tests import tiny

PROJECT = Path(__file__).parents[1]


def python(*arguments, executable=sys.executable, **options):
    done = subprocess.run([executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_launchers_work_from_a_wheel_and_platform_stays_the_standard_one(scene, tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, PROJECT)
    venv.create(tmp_path / "env")
    own = {"executable": tmp_path / "env/bin/python", "cwd": tmp_path}
    python("-m", "pip", "--python", own["executable"], "install", "--no-deps", "--no-index", *tmp_path.glob("*.whl"))
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    where = python("-c", "import gazecast, platform; print(gazecast.__file__, platform.__file__)", **own).split()
    assert Path(where[0]).is_relative_to(packages) and Path(where[1]).parent == Path(os.__file__).parent
    assert "model/video+gaze" in python("-m", "platform.train", "--data", scene, *tiny.flags(tiny.GAZE), **own)
    for module in ("tasks.activity", "tasks.cues", "tasks.ablation", "tuning.sweep"):
        assert "--data" in python("-m", module, "--help", **own)


def test_help_imports_nothing_heavy():
    imports = "; ".join(f"import {module}" for module in COMMANDS.values())
    loaded = python("-c", f"import sys; {imports}; print(*sys.modules)").split()
    assert not {"torch", "ray", "numpy", "pyarrow"} & set(loaded)


def test_training_and_scoring_import_neither_ray_nor_decord():
    loaded = python("-c", "import sys, tasks.gaze.recipe, tasks.activity.comparison; print(*sys.modules)").split()
    assert not {"ray", "decord", "av", "tuning"} & set(loaded)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--set", "train.speed=2"], "unknown setting train.speed"),
        (["prepare", "nowhere", "--out", "store"], "nowhere: no such folder"),
        (["export", ".", "--out", "model.onnx"], "is not a run"),
    ],
)
def test_bad_input_gets_one_message(command, arguments, message, tmp_path):
    output = command("gazecast", *arguments, fails=True)
    assert message in output and len(output.splitlines()) == 1
    assert not list(tmp_path.iterdir())
