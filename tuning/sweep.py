"""`python -m tuning.sweep` is `gazecast sweep`."""

from typing import Annotated

from typer import Option

from gazecast.cli import options, run_command
from gazecast.cli.train import train_and_show


def sweep(
    data: options.Data = None,
    fps: options.Fps = None,
    model: options.Model = None,
    space: Annotated[str | None, Option(metavar="FILE", help="A YAML file, or default, grid or frames.")] = None,
    trials: Annotated[int | None, Option(metavar="N", help="Default: 12, or a whole grid.")] = None,
    minutes: options.Minutes = None,
    total_minutes: Annotated[
        float | None, Option(metavar="M", help="For the whole sweep. Default, without another limit: 10.")
    ] = None,
    workers: Annotated[int | None, Option(metavar="N", help="Train each trial on N Ray Train workers.")] = None,
    out: options.OutRun = None,
    resume: options.Resume = False,
    init: options.Init = None,
    config_file: options.ConfigFile = None,
    json_path: options.Json = None,
    assignments: options.Set = None,
) -> None:
    """Search λ, the output length K and the fusion, or any other settings, with Ray Tune."""
    from tuning.space import read_space_file

    read_space_file(space or "default")  # refuses a missing one before the slow imports
    flags = {"data.fps": fps, "train.workers": workers}
    flags |= {"sweep.space": space, "sweep.trials": trials, "sweep.total_minutes": total_minutes}  # type: ignore[dict-item]
    settings = options.settings_from(flags, assignments)
    train_and_show("sweep", data, model, minutes, out, resume, init, config_file, settings, json_path)


if __name__ == "__main__":
    run_command("sweep")
