"""The command line. Command modules import torch and Ray only once they run, so that help is quick."""

import io
import logging
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from gazecast import __version__
from gazecast.core.errors import GazecastError

# Each module has a function named after its command.
COMMANDS = {
    "prepare": "gazecast.cli.prepare",
    "inspect": "gazecast.cli.inspect",
    "train": "gazecast.cli.train",
    "evaluate": "gazecast.cli.evaluate",
    "predict": "gazecast.cli.predict",
    "export": "gazecast.cli.export",
    "activity": "tasks.activity.cli",
    "label": "tasks.activity.cli",
    "cues": "tasks.cues.cli",
    "ablation": "tasks.ablation.cli",
    "sweep": "tuning.sweep",
}


def main() -> None:
    """`gazecast COMMAND ...`"""
    app = _app()
    app.callback()(_program)
    chosen = [name for name in COMMANDS if [name] == sys.argv[1:2]]
    for name in chosen or COMMANDS:
        app.command(name)(getattr(import_module(COMMANDS[name]), name))
    _run(app)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"gazecast {__version__}")
        raise typer.Exit


def _program(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Learn what a person is doing, and where they will look."""


def run_command(name: str) -> None:
    """Run one command as a program of its own."""
    app = _app()
    app.command()(getattr(import_module(COMMANDS[name]), name))
    _run(app)


def _app() -> typer.Typer:
    return typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )


def _run(app: typer.Typer) -> None:
    if "--help" not in sys.argv:
        _set_up_process()
    try:
        app()
    except (GazecastError, OSError) as error:
        from gazecast.core.console import as_text

        sys.exit(f"Error: {as_text(str(error))}")


def _set_up_process() -> None:
    """What a command may do to its own process, and the API may not do to its host."""
    from gazecast.core.allocator import keep_freed_memory
    from gazecast.report.terminal import ConsoleHandler

    keep_freed_memory()
    sys.path.append(str(Path.cwd()))  # for a model or a task of one's own
    os.environ.setdefault("RAY_COLOR_PREFIX", "0")  # job logs are plain text
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    for package in ("gazecast", "tasks", "tuning"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [ConsoleHandler()], False
        logger.setLevel(logging.INFO)
