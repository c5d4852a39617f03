"""`gazecast prepare`"""

from typing import Annotated

from typer import Option

from gazecast.cli import options

SkipBad = Annotated[bool, Option("--skip-bad", help="Go on without the recordings that cannot be read.")]


def prepare(
    data: options.DataArgument,
    out: Annotated[str, Option(metavar="STORE", help="A folder or an s3:// address.")],
    fps: options.Fps = None,
    size: Annotated[int | None, Option(metavar="N", help="Also keep frames with N pixels on the shorter side.")] = None,
    skip_bad: SkipBad = False,
    assignments: options.Set = None,
) -> None:
    """Decode and align recordings once, into a store that training memory-maps."""
    from gazecast import api
    from gazecast.core.console import say

    settings = options.settings_from({"data.skip_bad": skip_bad}, assignments)
    store = api.prepare(data, out, fps=fps, size=size, settings=settings)
    for remark in store.remarks:
        say(remark, "yellow")
    say(f"{store.folder}: {len(store.shards)} recordings, {store.steps / store.fps / 60:.1f} min at {store.fps:g} fps")
