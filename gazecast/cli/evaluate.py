"""`gazecast evaluate`"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from gazecast.cli import options


def evaluate(
    run: Annotated[str | None, Argument(metavar="[RUN]", help="A run of any task. Without one, the baselines.")] = None,
    data: Annotated[
        str | None, Option(metavar="DATA", help="Default: the run's own data, or the simulated demo.")
    ] = None,
    fps: options.Fps = None,
    labelled_only: options.LabelledOnly = False,
    leave_one_subject_out: options.LeaveOneSubjectOut = False,
    protocol: Annotated[Literal["default", "dfg", "glc"] | None, Option(help="Whose recipe of scoring.")] = None,
    baselines: Annotated[bool, Option("--baselines", help="Add the baselines of the DFG paper.")] = False,
    maps: Annotated[
        list[Path] | None, Option(metavar="DIR", exists=True, file_okay=False, help="Add another tool's maps.")
    ] = None,
    workers: Annotated[int | None, Option(metavar="N", help="Share the scoring among N Ray workers.")] = None,
    out: Annotated[str | None, Option(metavar="DIR", help="For the report. Default: a new folder in runs/.")] = None,
    json_path: options.Json = None,
    assignments: options.Set = None,
) -> None:
    """Score the test split, beside the baselines."""
    from gazecast import api
    from gazecast.core.console import say
    from gazecast.core.outputs import output_folder

    flags = {"data.fps": fps, "data.labelled_only": labelled_only, "train.workers": workers}
    settings = options.settings_from(
        flags | {"data.folds": options.folds_from(None, leave_one_subject_out)}, assignments
    )
    show, folder = options.shower(json_path, "evaluate"), output_folder(out, "evaluation")
    result = api.evaluate(
        run, data, protocol=protocol, baselines=baselines, maps=maps or (), out=folder, settings=settings
    )
    show(result)
    say(f"The report is {result.facts['report']}")
