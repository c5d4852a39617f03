"""Which recordings a label file means by a name or by the path of a video, which may be another computer's."""

import os
import re
import unicodedata
from collections import defaultdict
from itertools import takewhile
from pathlib import Path

from gazecast.data.formats.source import Source
from gazecast.data.formats.tree import Tree, name_key, stem_of
from gazecast.data.video.reader import VIDEO_SUFFIXES

Parts = tuple[str, ...]


class References:
    def __init__(self, tree: Tree, sources: list[Source]) -> None:
        self._places: dict[str, dict[Parts, set[int]]] = defaultdict(lambda: defaultdict(set))
        for index, source in enumerate(sources):
            for stem in (tree.root / source.name, *video_stems(source)):
                parts = _parts(os.path.normpath(stem))
                self._places[parts[-1]][parts].add(index)
                self._places["_".join(parts[-3:])][parts].add(index)  # Breakfast's P03/cam01/P03_tea

    def recordings(self, reference: str, named_in: Path) -> set[int]:
        """Those at that path from the file, else those whose path ends most like it. None if that is ambiguous."""
        parts = (*_parts(reference)[:-1], name_key(stem_of(reference)))
        as_typed = unicodedata.normalize("NFKC", parts[-1]).rstrip(". ")
        places = self._places.get(parts[-1]) or self._places.get(as_typed, {})
        if exact := places.get(_parts(os.path.normpath(named_in.parent.joinpath(*parts)))):
            return exact
        near = _parts(str(named_in.parent))
        likeness = {place: (_shared(place[::-1], parts[::-1]), _shared(place, near)) for place in places}
        most = max(likeness.values(), default=None)
        best = [places[place] for place in places if likeness[place] == most]
        everyone = set[int]().union(*best)
        return everyone if everyone in best else set()


def video_stems(source: Source) -> list[Path]:
    return [file.with_suffix("") for file in source.files if file.suffix.lower() in VIDEO_SUFFIXES]


def _parts(path: str) -> Parts:
    return tuple(re.split(r"[\\/]", name_key(path)))


def _shared(first: Parts, second: Parts) -> int:
    """How many parts they start with alike."""
    return len(list(takewhile(bool, map(str.__eq__, first, second))))
