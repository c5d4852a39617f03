"""`predict` and `label` on a long video, start-up included, beside decoding it and its own length."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Row, row, seconds_once
from benchmarks.video import BARE_DECODING, write_footage, write_repeated
from gazecast import train
from gazecast.data.demo.files import write_demo
from gazecast.data.store import Store
from tasks.activity.choices import DEFAULT_BACKBONE

_CLIP_S, _PREDICTED_S, _LABELLED_S = 20, 1200, 360
_BRIEFLY = {
    "train.steps": 100,
    "train.validate_every": 0,
    "evaluation.calibration_windows": 64,
    "evaluation.windows": 16,
}


def commands(_: Store) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def timed(*arguments: object) -> float:
            shutil.rmtree(folder / "cache", ignore_errors=True)
            line, settings = [sys.executable, *map(str, arguments)], os.environ | {"GAZECAST_CACHE": f"{folder}/cache"}
            return seconds_once(partial(subprocess.check_output, line, cwd=folder, env=settings))

        write_footage(folder / "clip.mp4", _CLIP_S)
        write_repeated(folder / "clip.mp4", _PREDICTED_S // _CLIP_S, video := folder / "long" / "predicted.mp4")
        write_demo(folder / "scene", subjects=3, seconds=8)
        gaze_run = train(folder / "scene", out=folder / "gaze", settings=_BRIEFLY)
        predicting = timed("-m", "gazecast", "predict", gaze_run, video, "--no-overlay", "--out", "predicted")
        for threads in sorted({1, len(os.sched_getaffinity(0))}):
            bare = timed("-c", BARE_DECODING, threads, video)
            yield row(f"predict, {_PREDICTED_S} s of 1280x960", predicting, f"bare decord, {threads} thread(s)", bare)
        write_repeated(folder / "clip.mp4", _LABELLED_S // _CLIP_S, video := folder / "long" / "labelled.mp4")
        for arm, own in (("none", {}), ("anticipated", {"activity.gaze_run": gaze_run})):
            run = train(
                folder / "scene",
                "activity",
                out=folder / arm,
                settings={"train.steps": 4, "activity.backbone": DEFAULT_BACKBONE, "activity.gaze": arm, **own},
            )
            labelling = timed("-m", "gazecast", "label", run, video, "--no-overlay", "--out", f"{arm}-labels")
            yield row(f"label, --gaze {arm}", labelling, "the video's length", _LABELLED_S)
