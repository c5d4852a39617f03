"""`gazecast export`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from gazecast.cli import options
from gazecast.models.settings import InputKind


def export(
    run: options.RunArgument,
    out: Annotated[Path, Option(metavar="FILE.onnx", dir_okay=False, help="The file to write.")],
    inputs: Annotated[InputKind | None, Option(help="Default: the richest that the run serves.")] = None,
) -> None:
    """Write a run's calibrated model as ONNX."""
    from gazecast.core.console import say
    from gazecast.core.outputs import OutputFile
    from gazecast.core.runs import Run

    file = OutputFile(out, "export")
    Run(run).description  # noqa: B018  # refuses what is no run, before the slow imports
    from gazecast.inference.export import OUTPUTS, export_onnx

    examples = export_onnx(Run(run), file, inputs)
    shapes = ", ".join(f"{name} {list(example.shape)}" for name, example in examples.items())
    say(f"Wrote {out}: {shapes} to {', '.join(OUTPUTS)}")
