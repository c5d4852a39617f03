"""This checkout beside an earlier one: `python -m benchmarks.release EARLIER DATA SUBJECTS`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.timing import row, seconds_once, show_rows

_PUSHING = """
import statistics, timeit, numpy, gazecast
stream, frame = gazecast.Stream("run", device="cpu"), numpy.zeros((64, 64, 3), numpy.uint8)
for work in (lambda: stream.push(frame, (0.4, 0.6)), lambda: stream.push(frame, (0.4, 0.6)).points):
    print(statistics.median(timeit.repeat(work, number=1, repeat=500)))
"""


class Checkout:
    """With stores and a briefly trained run of its own."""

    def __init__(self, source: Path, folder: Path, data: Path, fps: float, subjects: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._environment = os.environ | {"PYTHONPATH": str(source.resolve()), "GAZECAST_CACHE": str(folder / "cache")}
        self.seconds("prepare", data.resolve(), "--fps", fps, "--out", "store")
        self.seconds("prepare", subjects.resolve(), "--out", "subjects")
        self.seconds("train", "--data", "store", "--set", "train.steps=150", "--out", "run")

    def python(self, *arguments: object) -> str:
        line = [sys.executable, *map(str, arguments)]
        return subprocess.check_output(line, cwd=self._folder, env=self._environment, text=True)

    def seconds(self, *command: object) -> float:
        return seconds_once(lambda: self.python("-m", "gazecast", *command))


def main(
    earlier: Annotated[Path, typer.Argument(help="A checkout of gazecast.")],
    data: Annotated[Path, typer.Argument(help="Recordings with video and gaze.")],
    subjects: Annotated[Path, typer.Argument(help="Labelled recordings of several subjects.")],
    fps: float = 12,
) -> None:
    commands = {
        "evaluate": ("evaluate", "run"),
        "baselines, leaving out each subject": (
            "evaluate",
            "--data=subjects",
            "--labelled-only",
            "--leave-one-subject-out",
        ),
    }
    with tempfile.TemporaryDirectory() as scratch:
        sources = {"ours": Path(__file__).parent.parent, "earlier": earlier}
        ours, theirs = (Checkout(source, Path(scratch, name), data, fps, subjects) for name, source in sources.items())
        rows = [row(name, ours.seconds(*each), earlier.name, theirs.seconds(*each)) for name, each in commands.items()]
        pushes = (map(float, checkout.python("-c", _PUSHING).split()) for checkout in (ours, theirs))
        for name, now, before in zip(("Stream.push, video and gaze", "with all points"), *pushes, strict=True):
            rows.append(row(name, now, earlier.name, before))
    show_rows(rows)


if __name__ == "__main__":
    typer.run(main)
