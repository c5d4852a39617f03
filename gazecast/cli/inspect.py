"""`gazecast inspect`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from gazecast.cli import options
from gazecast.cli.prepare import SkipBad
from gazecast.core.errors import GazecastError


def inspect(
    data: options.DataArgument,
    fps: options.Fps = None,
    export: Annotated[Path | None, Option(metavar="FILE.csv", dir_okay=False, help="Write the aligned gaze.")] = None,
    overlay: Annotated[Path | None, Option(metavar="DIR", file_okay=False, help="Draw the gaze on each video.")] = None,
    heat: Annotated[bool, Option("--heat", help="Add a heat map of the last 2 s of gaze to the overlay.")] = False,
    skip_bad: SkipBad = False,
    json: options.Json = None,
    assignments: options.Set = None,
) -> None:
    """Show what is read from each recording or store, what is dropped and what does not fit."""
    from gazecast import api
    from gazecast.core.console import say
    from gazecast.core.outputs import OutputFile, Outputs
    from gazecast.report.inspection import export_gaze, inspect_store, overlay_names, write_gaze_overlay

    if heat and not overlay:
        raise GazecastError("--heat is drawn on the overlay; also give --overlay DIR")
    store = api.prepare(data, fps=fps, settings=options.settings_from({"data.skip_bad": skip_bad}, assignments))
    if heat and not store.has_gaze:
        raise GazecastError("--heat draws the gaze, and none of these recordings has any")
    if export and json and export.resolve() == json.resolve():
        raise GazecastError("--export and --json name one file")
    show = options.shower(json, "inspect", *store.source_files)
    table = OutputFile(export, "inspect --export", store.source_files) if export else None
    videos = Outputs(overlay, "inspect", store.source_files) if overlay else None
    names = overlay_names(store, videos) if videos else {}

    show(inspect_store(store))
    if table:
        with table.writing() as path:
            export_gaze(store, path)
    for recording, name in names.items():
        assert videos is not None
        with videos.writing(name) as path:
            write_gaze_overlay(store, recording, path, heat)
        say(f"Wrote {videos.folder}/{name}")
