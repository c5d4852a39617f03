"""`gazecast train`, and what all commands that train have in common."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from gazecast.cli import options


def train(
    data: options.Data = None,
    fps: options.Fps = None,
    model: options.Model = None,
    task: Annotated[str | None, Option(metavar="MODULE:RECIPE", help="A task of your own.")] = None,
    inputs: Annotated[
        str | None, Option(metavar="KIND", help="frame, video, gaze or video+gaze. Default: all that the data has.")
    ] = None,
    encoder: Annotated[str | None, Option(metavar="NAME", help="A pretrained timm model, or its folder.")] = None,
    workers: options.Workers = None,
    minutes: options.Minutes = None,
    out: options.OutRun = None,
    resume: options.Resume = False,
    init: options.Init = None,
    labelled_only: options.LabelledOnly = False,
    folds: options.Folds = None,
    leave_one_subject_out: options.LeaveOneSubjectOut = False,
    config_file: options.ConfigFile = None,
    json_path: options.Json = None,
    assignments: options.Set = None,
) -> None:
    """Train a model that anticipates gaze, and score it on the validation split."""
    flags = {
        "data.fps": fps,
        "data.labelled_only": labelled_only,
        "data.folds": options.folds_from(folds, leave_one_subject_out),
        "model.inputs": inputs,
        "model.encoder": encoder,
        "train.workers": workers,
    }
    settings = options.settings_from(flags, assignments)
    train_and_show(task, data, model, minutes, out, resume, init, config_file, settings, json_path)


def train_and_show(
    task: str | None,
    data: str | None,
    model: str | None,
    minutes: float | None,
    out: str | None,
    resume: bool,
    init: str | None,
    config: Path | None,
    settings: dict[str, Any],
    json_path: Path | None,
) -> None:
    from gazecast import api
    from gazecast.core.console import say

    show = options.shower(json_path, "train", config)
    try:
        run = api.train(
            data,
            task,
            model=model,
            minutes=minutes,
            out=out,
            resume=resume,
            init=init,
            config=config,
            settings=settings,
        )
    except KeyboardInterrupt as interruption:
        if result := getattr(interruption, "result", None):
            show(result)
        if stopped := getattr(interruption, "run", None):
            say(f"Stopped early; go on with --resume --out {stopped}")
        raise Exit(130) from None
    show(run.result)
    say(f"The run and its report.html are in {run}")
