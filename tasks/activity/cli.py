"""`gazecast activity` and `gazecast label`"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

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
    data: Annotated[str, Argument(metavar="DATA", help="A video, a tracker's recording, a folder of them or a store.")],
    out: Annotated[str, Option(metavar="DIR", help="Where to write: a folder or an s3:// address.")],
    format: Annotated[
        Literal["csv", "eaf", "boris"], Option("--format", help="Also write files for ELAN (eaf) or BORIS.")
    ] = "csv",
    gaze: Annotated[Path | None, Option(metavar="FILE", help="A video's gaze, if that does not lie beside it.")] = None,
    overlay: Annotated[bool, Option("--overlay/--no-overlay", help="Draw gaze and labels on each video.")] = True,
    workers: Annotated[int | None, Option(metavar="N", help="Share the recordings among N Ray workers.")] = None,
    json_path: options.Json = None,
    assignments: options.Set = None,
) -> None:
    """Label recordings with a trained run, and write a page on which to review them."""
    from gazecast import api
    from gazecast.core.console import say

    show, settings = options.shower(json_path, "label"), options.settings_from({}, assignments)
    try:
        result = api.label(
            run, data, out, format=format, gaze=gaze, overlay=overlay, workers=workers, settings=settings
        )
    except KeyboardInterrupt:
        say("Stopped early; the same command goes on from here.")
        raise Exit(130) from None
    show(result)
    say(f"{out} has the labels and the time budget. To review them, open {result.facts['files'][-1]}")
    if result.facts["failed"]:
        raise Exit(1)
