"""`gazecast ablation`"""

from gazecast.cli import options
from gazecast.cli.train import train_and_show


def ablation(
    data: options.Data = None,
    fps: options.Fps = None,
    model: options.Model = None,
    minutes: options.Minutes = None,
    workers: options.Workers = None,
    out: options.OutRun = None,
    resume: options.Resume = False,
    init: options.Init = None,
    config_file: options.ConfigFile = None,
    json_path: options.Json = None,
    assignments: options.Set = None,
) -> None:
    """Train DFG with one part changed at a time, equally long, and score the test split."""
    settings = options.settings_from({"data.fps": fps, "train.workers": workers}, assignments)
    train_and_show("ablation", data, model, minutes, out, resume, init, config_file, settings, json_path)
