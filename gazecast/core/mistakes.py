"""Refusing a mistyped setting or a missing file before the slow imports. The task checks all the rest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gazecast.core import plugins
from gazecast.core.errors import GazecastError
from gazecast.core.runs import Run
from gazecast.core.settings import SPELLINGS_OF_NONE, check_each
from gazecast.core.storage import Address, Folder
from gazecast.core.tasks import task_named


def refuse_mistakes(task: str | None, changes: Mapping[str, Any], preset: str | None = None) -> None:
    """Of a task of one's own, or one that is not known yet, only the files are checked."""
    kinds, refusals = task_named(task).settings if task else (), []
    for path in kinds:
        try:
            check_each(plugins.imported(path)(), changes)
        except GazecastError as error:
            refusals.append(error)
    if refusals and len(refusals) == len(kinds):
        raise refusals[-1 if any(key.startswith("activity.") for key in changes) else 0]
    if preset and task in ("gaze", "ablation"):
        plugins.imported("tasks.gaze.settings:preset")(preset)
    if _names_a_file(changes.get("data.path")):
        require_data(changes["data.path"])
    for key in ("train.init", "activity.gaze_run"):
        if _names_a_file(changes.get(key)):
            Run(changes[key]).description  # noqa: B018  # refuses what is no run


def require_data(address: Address) -> None:
    folder = Folder(address)
    if not folder.is_remote and not Path(folder).exists():
        raise GazecastError(f"{folder}: no such folder or file")


def _names_a_file(value: Any) -> bool:
    return hasattr(value, "__fspath__") or (isinstance(value, str) and value.lower() not in SPELLINGS_OF_NONE)
