"""GTEA Gaze+ as first published: `Subject_Recipe.avi`, with a BeGaze export and GTEA text labels."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gazecast.data.formats.begaze import GTEA_FPS, is_begaze, read_gtea_session
from gazecast.data.formats.gtea_text import is_gtea_text, read_gtea_text
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.tree import Tree, only
from gazecast.data.recording import Recording

_RECIPES = "American|Burger|Greek|Pasta|Pizza|Snack|Turkey"
_NOTE = "GTEA Gaze+ is also EGTEA's subjects OP01 to OP06; training on one and testing on the other leaks."


def find(tree: Tree, options: Options) -> Iterator[Source]:
    for gaze, match in tree.matching(rf"([a-z]+_(?:{_RECIPES}))(?:_gaze)?\.txt"):
        if is_begaze(gaze):
            name = match[1]
            labels = only([file for file in tree.named(f"{name}.txt") if is_gtea_text(file)])
            yield Source.calling(_read, name, gaze, only(tree.videos_named(name)), labels)


def _read(name: str, gaze: Path, video: Path | None, labels: Path | None) -> Recording:
    subject, _, recipe = name.partition("_")
    segments = read_gtea_text(labels, GTEA_FPS) if labels else ()
    return replace(
        read_gtea_session(name, gaze, video), subject=subject, task=recipe, segments=segments, notes=(_NOTE,)
    )


FORMAT = Format("gtea-gaze-plus", find)
