"""Options that several commands share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gazecast.core.errors import GazecastError

DataArgument = Annotated[str, Argument(metavar="DATA", help="A folder of recordings.")]
RunArgument = Annotated[str, Argument(metavar="RUN", help="A trained run's folder.")]
OutFolder = Annotated[Path, Option("--out", metavar="DIR", file_okay=False, help="Where to write.")]
Overlay = Annotated[bool, Option("--overlay/--no-overlay", help="Write overlay.mp4.")]
Data = Annotated[
    str | None, Option("--data", metavar="DATA", help="A store or a folder of recordings. Default: the simulated demo.")
]
Fps = Annotated[float | None, Option("--fps", metavar="N", help="Steps a second. Default: 12.")]
Minutes = Annotated[
    float | None, Option("--minutes", metavar="M", help="How long each model trains; with --resume, how much longer.")
]
Workers = Annotated[int | None, Option("--workers", metavar="N", help="Train as DDP on N Ray Train workers.")]
Model = Annotated[
    str | None,
    Option("--model", metavar="NAME", help="dfg-fast (the default), dfg, dfg-paper, or your own MODULE:FACTORY."),
]
OutRun = Annotated[str | None, Option("--out", metavar="RUN", help="Where to keep it. Default: a new folder in runs/.")]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="FILE", help="Settings as YAML, like a run's config.yaml.")
]
Resume = Annotated[bool, Option("--resume", help="Go on with what is in --out.")]
Init = Annotated[str | None, Option("--init", metavar="RUN", help="Fine-tune this earlier run.")]
Folds = Annotated[int | None, Option("--folds", metavar="K", help="Cross-validate by subject, else by recording.")]
LabelledOnly = Annotated[bool, Option("--labelled-only", help="Count only gaze inside labelled or listed segments.")]
LeaveOneSubjectOut = Annotated[bool, Option("--leave-one-subject-out", help="Cross-validate over subjects.")]
Json = Annotated[Path | None, Option("--json", metavar="FILE", dir_okay=False, help="Also write the table as JSON.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change any setting; repeatable.")]


def settings_from(flags: Mapping[str, Any], assignments: list[str] | None) -> dict[str, Any]:
    """The flags that were given, by their settings' names, overlaid with `--set`."""
    from gazecast.core.settings import parse_assignments

    given = {key: value for key, value in flags.items() if value is not None and value is not False}
    return given | parse_assignments(assignments or [])


def folds_from(folds: int | None, leave_one_subject_out: bool) -> int | str | None:
    if folds is not None and leave_one_subject_out:
        raise GazecastError("give --folds or --leave-one-subject-out, not both")
    return "subject" if leave_one_subject_out else folds


def shower(json_path: Path | None, command: str, *inputs: str | Path | None) -> Callable[[Any], None]:
    """A function that shows a result and writes `--json`. That file is checked now, before any work."""
    from gazecast.core.outputs import OutputFile
    from gazecast.report.terminal import show

    file = OutputFile(json_path, f"{command} --json", inputs) if json_path else None

    def show_and_save(result: Any) -> None:
        show(result)
        if file:
            file.write(result.to_json())

    return show_and_save
