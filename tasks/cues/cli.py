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
    from gazecast.core.outputs import Outputs, output_folder
    from gazecast.core.settings import updated
    from gazecast.report.files import publish, report_files
    from gazecast.report.terminal import say
    from tasks.cues.run import study_cues
    from tasks.cues.settings import CuesSettings

    flags = {"data.path": data, "data.fps": fps, "cues.encoder": encoder}
    settings = updated(CuesSettings(), options.settings_from(flags, assignments))
    show, outputs = options.shower(json_path, "cues"), Outputs(output_folder(out, "cues"), "cues")
    outputs.check(*report_files(outputs, "cues"))
    result = study_cues(settings)
    show(result)
    say(f"The report is {publish(result, outputs, 'cues')}")
