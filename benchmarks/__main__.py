"""`python -m benchmarks [GROUP...]`: each measurement beside its baseline, in one run."""

import os
from importlib import import_module
from typing import Annotated

import torch
import typer

from gazecast import api
from gazecast.cli import options
from gazecast.core.allocator import keep_freed_memory
from gazecast.core.console import console
from gazecast.core.results import Column, Result, Table, cell_text

_GROUPS = ("models", "video", "metrics", "workers")
_COLUMNS = [
    Column("ours_ms", "gazecast, ms", ",.5g"),
    Column("baseline_ms", "baseline, ms", ",.5g"),
    Column("speed_up", "speed-up", ",.2f"),
    Column("baseline", "baseline"),
]


def main(
    groups: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(_GROUPS)}. Default: all.")] = None,
    data: options.Data = None,
    fps: options.Fps = None,
    json_path: options.Json = None,
) -> None:
    if unknown := set(groups or ()) - set(_GROUPS):
        raise typer.BadParameter(f"{unknown.pop()} is none of {', '.join(_GROUPS)}")
    store = api.prepare(data, fps=fps)
    show, rows = options.shower(json_path, "benchmarks"), []
    keep_freed_memory()  # as the commands do
    for group in groups or _GROUPS:
        for row in getattr(import_module(f"benchmarks.{group}"), group)(store):
            console.print(row["name"], *(cell_text(row, column, False) for column in _COLUMNS), style="dim")
            rows.append(row)
    hardware = torch.cuda.get_device_name() if torch.cuda.is_available() else f"{os.cpu_count()} CPU cores"
    show(Result(Table(f"Speed on {hardware}, torch {torch.__version__}", _COLUMNS, rows)))


if __name__ == "__main__":
    typer.run(main)
