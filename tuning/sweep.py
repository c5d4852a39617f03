"""`python -m tuning.sweep` is `gazecast sweep`."""

import time
from typing import Annotated, Any

from typer import Option

from gazecast.cli import launch, options
from gazecast.config import flatten, updated
from gazecast.presets import preset
from tasks.activity.config import ActivityConfig
from tuning.space import parse_space, read_space_file

_DEFAULT_MINUTES = 10.0


def sweep(
    data: options.Data = None,
    fps: options.Fps = None,
    model: options.Model = None,
    space: Annotated[str, Option(metavar="FILE", help="A YAML file, or default, grid or frames.")] = "default",
    trials: Annotated[int | None, Option(metavar="N", min=1, max=10_000, help="Default: 12, or a whole grid.")] = None,
    minutes: Annotated[float | None, Option(metavar="M", help="For the whole sweep. Default: 10.")] = None,
    workers: Annotated[int | None, Option(metavar="N", help="Train each trial on N Ray Train workers.")] = None,
    out: options.OutRun = None,
    resume: options.Resume = False,
    json_path: options.Json = None,
    assignments: options.Set = None,
) -> None:
    """Search λ, the output length K and the fusion, or any other settings, with Ray Tune."""
    started = time.time()
    from gazecast.data.prepare import open_store
    from gazecast.terminal import show
    from gazecast.training.request import new_config, open_run, resumed_config, with_data_resolved
    from tuning.study import run_sweep

    run = open_run(out, "sweep", resume)
    document = run.description["space"] if resume else read_space_file(space)
    defaults: Any = preset(model) if document["task"] == "gaze" else ActivityConfig()
    flags = {"data.path": data, "data.fps": fps, "train.minutes": minutes, "train.workers": workers}
    settings = options.settings_from(flags, assignments)
    if resume:
        config = resumed_config(run, run.read_config(defaults, "sweep"), settings)
        trials = trials or run.description["trials"]
    else:
        settings = flatten(document["set"]) | settings
        limit = {} if "train.steps" in settings else {"train.minutes": _DEFAULT_MINUTES}
        quicker = updated(defaults, {"train.validation_windows": defaults.train.validation_windows * 2 // 3})
        config = new_config(quicker, limit | settings, _DEFAULT_MINUTES)
    searched = parse_space(document, config)
    store = open_store(config.data)
    config = with_data_resolved(config, store)
    show(run_sweep(config, searched, trials, store, run, started), json_path)


if __name__ == "__main__":
    launch("sweep")
