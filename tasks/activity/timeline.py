"""Labelling a new video with a trained classifier."""

import tempfile
from pathlib import Path

import numpy as np

from gazecast.core.csv_files import write_csv
from gazecast.core.devices import pick_device
from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.runs import Run
from gazecast.core.storage import Address, Folder
from gazecast.data.formats import read_gaze_for
from gazecast.data.holding_out import given_roles
from gazecast.data.labels import BACKGROUND
from gazecast.data.recording import Recording
from gazecast.data.shard import write_shard
from gazecast.data.splits import EXCLUDED, TEST, Split
from gazecast.data.store import Store
from gazecast.evaluation.activity import bouts_of
from gazecast.inference.predict import drop_other_predictions, prediction_outputs
from gazecast.inference.video_steps import VideoSteps
from tasks.activity.recognition import Recogniser
from tasks.activity.settings import ArmSettings

_COLUMNS = ("start_s", "end_s", "label", "tier", "confidence")


def label_video(
    run: Run, settings: ArmSettings, video: Path, out: Address, gaze_file: Path | None = None, overlay: bool = True
) -> list[Path]:
    """Write `timeline.csv`, in the layout of a labels file, and if asked `overlay.mp4` with captions."""
    if not run.description["has_video"] or settings.activity.heads == "gaze":
        raise GazecastError(f"{run} is not a classifier of video")
    if settings.activity.gaze == "true" and gaze_file is None:
        raise GazecastError(f"{run} was trained with the tracker's gaze; give --gaze FILE, or use an anticipated arm")
    names = ["timeline.csv", "overlay.mp4"] if overlay else ["timeline.csv"]
    outputs, fps = prediction_outputs(out, "label", names, video, gaze_file), settings.data.fps or 0
    steps = VideoSteps(video, fps, gaze_file)
    if settings.activity.gaze == "true" and np.isnan(steps.gaze).all():
        raise GazecastError(f"{run} was trained with the tracker's gaze, and {gaze_file} has none that is valid")
    with tempfile.TemporaryDirectory() as scratch:
        recording = read_gaze_for(video, gaze_file) if gaze_file else Recording(video.stem, video=video.absolute())
        store = Store(Folder(scratch), fps, [write_shard(recording, Folder(scratch), "video", fps)])
        role_at = np.where(given_roles(store, None, follows_lists=False) == EXCLUDED, EXCLUDED, TEST)
        recogniser = Recogniser(run, Split.from_roles(store, role_at), ProcessGroup(pick_device()))
        recognitions = recogniser.recognise("test")

    rows, captions = [], [[] for _ in range(steps.count)]  # type: ignore[var-annotated]
    for (tier, classes), recognition in zip(run.description["classes"].items(), recognitions, strict=True):
        timeline, confidence = np.full(steps.count, -1), np.zeros(steps.count)
        timeline[recognition.positions] = recognition.timeline
        confidence[recognition.positions] = np.take_along_axis(
            recognition.probabilities, recognition.timeline[:, None], 1
        )[:, 0]
        for first, end, number in bouts_of(timeline, background=-1):
            if classes[number] != BACKGROUND or not settings.activity.background:
                times = round(first / fps, 4), round(min(end / fps, steps.duration_s), 4)
                rows.append((*times, classes[number], tier, round(float(confidence[first:end].mean()), 3)))
                for step in range(first, end):
                    captions[step].append(classes[number])
    with outputs.writing("timeline.csv") as path:
        write_csv(path, _COLUMNS, sorted(rows))
    if overlay:
        with outputs.writing("overlay.mp4") as path:
            steps.write_overlay((("  ".join(labels), None) for labels in captions), path)
    return drop_other_predictions(outputs, names)
