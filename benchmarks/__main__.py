"""`python -m benchmarks [GROUP...]`: each measurement beside its baseline, in one run."""

from importlib import import_module
from typing import Annotated

import typer

from benchmarks.timing import COLUMNS, show_rows
from gazecast import api
from gazecast.cli import options
from gazecast.core.allocator import keep_freed_memory
from gazecast.core.console import console
from gazecast.core.results import cell_text

_GROUPS = ("models", "video", "encoding", "commands", "metrics", "workers")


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
            console.print(row["name"], *(cell_text(row, column, False) for column in COLUMNS), style="dim")
            rows.append(row)
    show_rows(rows, show)


if __name__ == "__main__":
    typer.run(main)
