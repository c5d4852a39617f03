"""`gazecast cues`"""

from typing import Annotated

from typer import Option

from gazecast.cli import options


def cues(
    data: options.Data = None,
    fps: options.Fps = None,
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="A timm model or its folder. Default: ResNet-18.")
    ] = None,
    out: options.OutRun = None,
    json_path: options.Json = None,
    assignments: options.Set = None,
) -> None:
    """Measure what each cue says about gaze on the current frame."""
    from gazecast.core.console import say
    from gazecast.core.mistakes import require_data
    from gazecast.core.outputs import Outputs, output_folder
    from gazecast.core.settings import updated
    from tasks.cues.settings import CuesSettings

    flags = {"data.path": data, "data.fps": fps, "cues.encoder": encoder}
    settings = updated(CuesSettings(), options.settings_from(flags, assignments))
    if settings.data.path:
        require_data(settings.data.path)

    from gazecast.report.files import publish, report_files
    from tasks.cues.run import study_cues

    show, outputs = options.shower(json_path, "cues"), Outputs(output_folder(out, "cues"), "cues")
    outputs.check(*report_files(outputs, "cues"))
    result = study_cues(settings)
    show(result)
    say(f"The report is {publish(result, outputs, 'cues')}")
