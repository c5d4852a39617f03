import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import gazecast
from gazecast.core.csv_files import write_csv
from gazecast.data.demo.files import write_demo
from tests import tiny

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["GAZECAST_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def s3():
    """A server on loopback, with the bucket `lab`."""
    from tests.s3 import serving

    with serving() as server:
        yield server


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings, which are not part of the project."""
    if "GAZECAST_TEST_DATA" not in os.environ:
        pytest.skip("GAZECAST_TEST_DATA is not set")
    return Path(os.environ["GAZECAST_TEST_DATA"])


@pytest.fixture
def command(tmp_path):
    """Run `python -m MODULE ...` in a scratch folder, as a user would."""

    def run(module, *arguments, fails=False):
        line = [sys.executable, "-m", module, *map(str, arguments)]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=900)
        output = done.stdout + done.stderr
        assert bool(done.returncode) == fails, output
        assert "Traceback" not in output, output
        return output

    return run


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """A short simulated scene in the plain layout: four subjects, two recordings each."""
    folder = tmp_path_factory.mktemp("scene")
    write_demo(folder, subjects=4, seconds=10)
    return folder


@pytest.fixture(scope="session")
def brief_scene(tmp_path_factory):
    """For tests in which nothing needs learning."""
    folder = tmp_path_factory.mktemp("brief-scene")
    write_demo(folder, subjects=4, seconds=4, seed=1)
    return folder


@pytest.fixture
def own_scene(scene, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(scene, tmp_path / "scene")


@pytest.fixture(scope="session")
def store(scene):
    return gazecast.prepare(scene)


@pytest.fixture(scope="session")
def trained(scene, tmp_path_factory):
    """A `dfg-fast` run that has learnt enough not to fall back to its baselines."""
    longer = {"model.width": 8, "train.steps": 120, "train.batch_size": 16, "evaluation.calibration_windows": 128}
    return tiny.train_gaze(scene, tmp_path_factory.mktemp("trained") / "run", longer)


@pytest.fixture
def gaze_only(tmp_path):
    """Write recordings without video from `{name: places}`, a place a step. Returns their folder."""

    def write(recordings, sheet=None, folder="gaze-only"):
        root = tmp_path / folder
        for name, places in recordings.items():
            rows = np.c_[np.arange(len(places)) / 12, places].tolist()
            write_csv(root / f"{name}.gaze.csv", ("time_s", "x_norm", "y_norm"), rows)
        if sheet:
            (root / "recordings.csv").write_text(sheet)
        return root

    return write
