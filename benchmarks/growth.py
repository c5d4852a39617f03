"""Every command on the simulated scene, and on ten times as much: `python -m benchmarks.growth`."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import psutil
import timm
import typer
from timm.models import save_for_hf

from benchmarks.timing import Row
from gazecast.core.console import console
from gazecast.core.results import Column, Result, Table
from gazecast.data.demo.files import write_demo
from gazecast.report.terminal import show

_SUBJECTS, _SECONDS = 5, 40  # of each of a subject's two recordings
_BRIEFLY = "--set train.steps=20"
_READING = "import gazecast; [None for _ in gazecast.dataset('store')]"
_COMMANDS = {
    "prepare": "-m gazecast prepare data --out store",
    "inspect": "-m gazecast inspect data --export gaze.csv",
    "dataset": f'-c "{_READING}"',
    "train": f"-m gazecast train --data store --out gaze {_BRIEFLY}",
    "evaluate": "-m gazecast evaluate gaze",
    "predict": "-m gazecast predict gaze data/sim01-dim.mp4 --out predicted",
    "activity": f"-m gazecast activity --data store --backbone ../backbone --gaze-run gaze --gaze anticipated "
    f"--out activity {_BRIEFLY}",
    "label": "-m gazecast label activity store --no-overlay --out labelled",
    "cues": "-m gazecast cues --data store --set cues.encoder=none",
    "ablation": f"-m gazecast ablation --data store {_BRIEFLY}",
    "sweep": f"-m gazecast sweep --data store --trials 2 {_BRIEFLY}",
}
_COLUMNS = [
    Column("usual_s", "seconds", ".1f"),
    Column("usual_gb", "GB", ".1f"),
    Column("large_s", "seconds, ten times", ".1f"),
    Column("large_gb", "GB, ten times", ".1f"),
]


def main(
    longer: Annotated[bool, typer.Option("--longer", help="Make the recordings longer, and not more.")] = False,
) -> None:
    """The backbone is tiny and untrained, so that the time is that of all the rest."""
    large = (_SUBJECTS, 10 * _SECONDS) if longer else (10 * _SUBJECTS, _SECONDS)
    rows: dict[str, Row] = defaultdict(dict)
    with tempfile.TemporaryDirectory() as scratch:
        save_for_hf(timm.create_model("test_vit"), f"{scratch}/backbone", safe_serialization=True)
        for size, (subjects, seconds) in {"usual": (_SUBJECTS, _SECONDS), "large": large}.items():
            write_demo(Path(scratch, size, "data"), subjects, seconds, seed=1)
            for name, line in _COMMANDS.items():
                taken_s, gb = _seconds_and_gb(line, Path(scratch, size))
                console.print(f"{name}, {size}: {taken_s:.1f} s, {gb:.1f} GB", style="dim")
                rows[name] |= {"name": name, f"{size}_s": taken_s, f"{size}_gb": gb}
    show(Result(Table(f"Commands on {2 * _SUBJECTS} simulated recordings of {_SECONDS} s", _COLUMNS, [*rows.values()])))


def _seconds_and_gb(line: str, folder: Path) -> tuple[float, float]:
    """Memory is the peak over all its processes, without mapped files."""
    started, peak = time.perf_counter(), 0
    arguments, variables = [sys.executable, *shlex.split(line)], os.environ | {"GAZECAST_CACHE": f"{folder}/cache"}
    with psutil.Popen(arguments, cwd=folder, env=variables, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                memories = [each.memory_info() for each in (process, *process.children(recursive=True))]
                peak = max(peak, sum(memory.rss - memory.shared for memory in memories))
            time.sleep(0.2)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    return time.perf_counter() - started, peak / 1e9


if __name__ == "__main__":
    typer.run(main)
