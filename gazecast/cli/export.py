"""`gazecast export`"""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from gazecast.cli import options


def export(
    run: options.RunArgument,
    out: Annotated[Path, Option(metavar="FILE.onnx", dir_okay=False, help="The file to write.")],
    inputs: Annotated[str | None, Option(metavar="KIND", help="Default: the richest that the run serves.")] = None,
) -> None:
    """Write a run's calibrated model as ONNX."""
    from gazecast.core.outputs import OutputFile
    from gazecast.core.runs import Run
    from gazecast.report.terminal import say

    file = OutputFile(out, "export")
    from gazecast.inference.export import OUTPUTS, export_onnx

    for noisy in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    examples = export_onnx(Run(run), file, inputs)  # type: ignore[arg-type]
    shapes = ", ".join(f"{name} {list(example.shape)}" for name, example in examples.items())
    say(f"Wrote {out}: {shapes} to {', '.join(OUTPUTS)}")
