"""`gazecast activity` and `gazecast label`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from gazecast.cli import options
from gazecast.cli.train import train_and_show


def activity(
    data: options.Data = None,
    fps: options.Fps = None,
    gaze: Annotated[
        str | None, Option(metavar="ARM", help="none, center, fixed, anticipated (the default), true, or all of them.")
    ] = None,
    gaze_run: Annotated[str | None, Option(metavar="RUN", help="The gaze model. Default: train one first.")] = None,
    backbone: Annotated[
        str | None,
        Option(metavar="NAME", help="A pretrained model or its folder, or c3d. Default: DINOv2-S; c3d on the demo."),
    ] = None,
    causal: Annotated[bool, Option("--causal", help="Let a pretrained backbone's model see only the past.")] = False,
    ahead: Annotated[
        float | None, Option(metavar="SECONDS", help="Also name the next action this long before it starts.")
    ] = None,
    joint: Annotated[bool, Option("--joint", help="Train gaze and activity on one encoder, and each apart.")] = False,
    model: Annotated[str | None, Option(metavar="MODULE:FACTORY", help="A model of your own.")] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Repeat every arm with N seeds.")] = None,
    folds: options.Folds = None,
    minutes: options.Minutes = None,
    workers: options.Workers = None,
    out: options.OutRun = None,
    resume: options.Resume = False,
    init: options.Init = None,
    config_file: options.ConfigFile = None,
    json_path: options.Json = None,
    assignments: options.Set = None,
) -> None:
    """Recognise activities with the help of gaze, and score the test split."""
    flags = {
        "data.fps": fps,
        "data.folds": folds,
        "train.workers": workers,
        "activity.gaze": gaze,
        "activity.gaze_run": gaze_run,
        "activity.backbone": backbone,
        "activity.causal": causal,
        "activity.ahead_s": ahead,
        "activity.joint": joint,
        "activity.seeds": seeds,
    }
    settings = options.settings_from(flags, assignments)
    train_and_show("activity", data, model, minutes, out, resume, init, config_file, settings, json_path)


def label(
    run: options.RunArgument,
    video: options.VideoArgument,
    out: options.OutFolder,
    gaze: Annotated[Path | None, Option(metavar="FILE", help="The tracker's gaze, for the arm true.")] = None,
    overlay: options.Overlay = True,
) -> None:
    """Write a timeline of the activities in any video."""
    from gazecast import api
    from gazecast.core.errors import GazecastError
    from gazecast.core.runs import Run
    from gazecast.report.terminal import say

    if (task := Run(run).description.task) in ("gaze", "ablation"):
        raise GazecastError(f"{run} was trained for {task}, not for activity")
    for path in api.predict(run, video, out, gaze=gaze, overlay=overlay):
        say(f"Wrote {path}")
