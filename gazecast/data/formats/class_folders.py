"""Clips whose folders name their classes: `CLASS/NAME.mp4`, or `train/CLASS/NAME.mp4`."""

from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from gazecast.data.formats.sheet import split_named
from gazecast.data.formats.source import Source
from gazecast.data.recording import SPLITS, Recording, Span
from gazecast.data.timing import timing_of

_NOTE = "The data has no gaze or label files, so its folders were read as classes, with each clip as one segment."


def classed(clips: list[Source]) -> list[Source]:
    """The clips with their folders' labels and splits, if those make two classes or more."""
    folders = [PurePosixPath(clip.name).parent.parts for clip in clips]
    # Alone among other folders, `train` is a class like `car`.
    has_splits = any(_is_split(name) for path in folders if len(path) > 1 for name in path)
    places = [_class_and_split(path, has_splits) for path in folders]
    if len({label for label, _ in places} - {""}) < 2 or all(_is_split(label) for label, _ in places if label):
        return clips
    return [
        replace(clip, read=partial(_read, clip, *place), facts=(clip.facts, place))
        for clip, place in zip(clips, places, strict=True)
    ]


def _is_split(folder: str) -> bool:
    return split_named(folder) in SPLITS


def _class_and_split(folders: tuple[str, ...], has_splits: bool) -> tuple[str, str]:
    at = next((index for index, name in enumerate(folders) if has_splits and _is_split(name)), None)
    others = [name for index, name in enumerate(folders) if index != at]
    return others[-1] if others else "", "" if at is None else split_named(folders[at])


def _read(clip: Source, label: str, split: str) -> Recording:
    recording = clip.read()
    if not label:
        return replace(recording, remarks=(*recording.remarks, "lies in no class's folder, and so has no label"))
    return replace(
        recording,
        split=split,
        segments=(Span(0, timing_of(recording).duration_s, label),),
        codes_gaps=False,
        folder_class=label,
        notes=(*recording.notes, _NOTE),
    )
