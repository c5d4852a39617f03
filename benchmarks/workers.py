"""Two DDP workers on two cores, beside one worker on one core."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Row, row
from gazecast.data.store import Store

_STEPS, _SKIPPED = 60, 20


def workers(store: Store) -> Iterator[Row]:
    alone = "1 worker on 1 core", _step_seconds(store, 1, 32)
    yield row("dfg-fast, 32 clips on 2 DDP workers, batch 16 each", _step_seconds(store, 2, 32), *alone)
    yield row("with batch 32 each", _step_seconds(store, 2, 64) / 2, *alone)


def _step_seconds(store: Store, count: int, batch: int) -> float:
    settings = [f"train.steps={_STEPS}", "train.validate_every=0", "train.device=cpu", "train.validation_windows=8"]
    settings += ["evaluation.windows=8", "evaluation.calibration_windows=8", f"train.batch_size={batch}"]
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))
    with tempfile.TemporaryDirectory() as run:
        train = ["-m", "gazecast", "train", "--data", str(store.folder), "--workers", str(count), "--out", run]
        train += [f"--set={setting}" for setting in settings]
        subprocess.run(["taskset", "-c", cores, sys.executable, *train], check=True, capture_output=True)
        seconds = [json.loads(line)["seconds"] for line in Path(run, "history.jsonl").read_text().splitlines()]
    return float(seconds[-1] - seconds[_SKIPPED - 1]) / (_STEPS - _SKIPPED)
