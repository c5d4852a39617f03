"""`gazecast predict`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gazecast.cli import options
from gazecast.models.settings import InputKind


def predict(
    run: options.RunArgument,
    video: Annotated[Path, Argument(metavar="VIDEO|GAZE", help="Any video, a folder of frames, or a file of gaze.")],
    out: options.OutFolder,
    gaze: Annotated[Path | None, Option(metavar="FILE", help="The tracker's gaze, to draw and to use.")] = None,
    inputs: Annotated[InputKind | None, Option(help="Default: the most that is given.")] = None,
    overlay: options.Overlay = True,
    lead: Annotated[
        float | None,
        Option(metavar="S", min=0, max=3600, help="How far ahead the overlay looks (default: 0.5), or a replay."),
    ] = None,
    maps: Annotated[bool, Option("--maps", help="Also write the log densities to maps.npy.")] = False,
) -> None:
    """Anticipate gaze on any video, or replay a file of gaze. An activity run labels the video instead."""
    from gazecast import api
    from gazecast.core.console import say

    for path in api.predict(run, video, out, gaze=gaze, overlay=overlay, inputs=inputs, lead=lead, maps=maps):
        say(f"Wrote {path}")
