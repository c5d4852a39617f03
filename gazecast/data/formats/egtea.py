"""EGTEA Gaze+: whole sessions or cropped clips, with the action labels and one of the three official splits."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gazecast.core.errors import GazecastError
from gazecast.data.files import read_text
from gazecast.data.formats.begaze import GTEA_FPS, read_gtea_session
from gazecast.data.formats.source import Format, Options, Source, choice
from gazecast.data.formats.tree import Tree, only
from gazecast.data.recording import Recording, Span
from gazecast.data.video.reader import VIDEO_SUFFIXES

_SESSION = r"O?P\d+-R\d+-[a-z]+"
_GAZE_FILE = rf"({_SESSION})(?:-GazeData)?\.txt"
_CLIP = re.compile(rf"({_SESSION})-(\d+)-(\d+)-F(\d+)-F(\d+)", re.IGNORECASE)
_INDEX_BY_TIER = {"": "action_idx.txt", "verb": "verb_idx.txt", "noun": "noun_idx.txt"}  # as a split's line has them


class _Clip(NamedTuple):
    segments: tuple[Span, ...]  # the action in each tier, in the session's time
    frames: range  # of the cropped file, which is wider than the action
    split: str


def find(tree: Tree, options: Options) -> Iterator[Source]:
    sessions = list(tree.matching(_GAZE_FILE))
    if not sessions:
        return
    number = choice(options, "split", ("1", "2", "3"))
    listed, cropped = _listed_clips(tree, number), defaultdict(list)
    for video in [tree.given_video] if tree.given_video else tree.files:
        if video.suffix.lower() in VIDEO_SUFFIXES and (match := _CLIP.fullmatch(video.stem)):
            cropped[match[1].lower()].append((video, _clip(match, {"": ""}, "")))

    for gaze, match in sessions:
        session, key = match[1], match[1].lower()
        whole = only([video for video in tree.videos_named(session) if not _CLIP.fullmatch(video.stem)])
        clips = listed[key]
        notes = [_shared_sessions_note(number)] if len({clip.split for clip in clips.values()}) > 1 else []
        if whole or not cropped[key]:
            yield Source.calling(_read_session, session, gaze, whole, list(clips.values()), notes)
            continue
        tested = [clip.frames for clip in clips.values() if clip.split == "test"]
        for video, unlisted in cropped[key]:
            clip = clips.get(video.stem.lower(), unlisted)
            yield Source.calling(_read_clip, video.stem, gaze, video, clip, _own_spans(clip, tested), notes)


def _shared_sessions_note(number: str) -> str:
    return (
        f"EGTEA's published split {number} is by clip, so it has the same recordings in training and test; "
        "--set data.split=subject keeps people apart."
    )


def _listed_clips(tree: Tree, number: str) -> dict[str, dict[str, _Clip]]:
    """The clips of a split by session and clip name, both in lower case."""
    names = {tier: _names_by_number(index) for tier, file in _INDEX_BY_TIER.items() if (index := tree.one(file))}
    clips: dict[str, dict[str, _Clip]] = defaultdict(dict)
    for split, path in _split_files(tree, number).items():
        for line in read_text(path).splitlines():
            if not (fields := line.replace('"', "").split()):
                continue
            match = _CLIP.fullmatch(fields[0])
            if not match or len(fields) < 2:
                raise GazecastError(f"{path}: expected a clip's name and its action's number, not {line[:100]!r}")
            labels = {"": f"action {fields[1]}"}
            for (tier, file), label_number in zip(_INDEX_BY_TIER.items(), fields[1:], strict=False):
                if tier not in names:
                    continue
                if label_number not in names[tier]:
                    raise GazecastError(f"{path}: {tier or 'action'} {label_number} of {fields[0]} is not in {file}")
                labels[tier] = names[tier][label_number]
            clips[match[1].lower()][fields[0].lower()] = _clip(match, labels, split)
    return clips


def _names_by_number(index: Path) -> dict[str, str]:
    lines = (line.strip().rpartition(" ") for line in read_text(index).splitlines())
    return {number: name.strip() for name, _, number in lines}


def _split_files(tree: Tree, number: str) -> dict[str, Path]:
    stems = {split: f"{split}_split{number}" for split in ("train", "test")}
    files = {
        split: path for split, stem in stems.items() if (path := tree.one(f"{stem}.txt") or tree.one(f"{stem}.csv"))
    }
    if not files and number != "1":
        raise GazecastError(f"{tree.root}: holds no train_split{number}.txt or test_split{number}.txt")
    return files


def _clip(name: re.Match[str], label_by_tier: dict[str, str], split: str) -> _Clip:
    start_ms, end_ms, first, last = map(int, name.groups()[1:])
    segments = tuple(Span(start_ms / 1000, end_ms / 1000, label, tier, split) for tier, label in label_by_tier.items())
    return _Clip(segments, range(first, last + 1), split)


def _own_spans(clip: _Clip, tested: list[range]) -> tuple[Span, ...]:
    """The stretches of a cropped clip that belong to its split: a training clip yields to every test clip."""
    start, stop, spans = clip.frames.start, clip.frames.stop, []
    shared = [frames for frames in tested if frames.start < stop and frames.stop > start and clip.split == "train"]
    for frames in [*sorted(shared, key=lambda frames: frames.start), range(stop, stop)]:
        if frames.start > start:
            spans.append(
                Span((start - clip.frames.start) / GTEA_FPS, (frames.start - clip.frames.start) / GTEA_FPS, clip.split)
            )
        start = max(start, frames.stop)
    return tuple(spans or [Span(0, 0, clip.split)]) if clip.split else ()


def _read_session(name: str, gaze: Path, video: Path | None, clips: list[_Clip], notes: list[str]) -> Recording:
    return replace(
        _described(read_gtea_session(name, gaze, video), notes),
        segments=tuple(sorted(span for clip in clips for span in clip.segments)),
        split_spans=tuple(
            sorted(Span(clip.frames.start / GTEA_FPS, clip.frames.stop / GTEA_FPS, clip.split) for clip in clips)
        ),
    )


def _read_clip(name: str, gaze: Path, video: Path, clip: _Clip, spans: tuple[Span, ...], notes: list[str]) -> Recording:
    offset_s = clip.frames.start / GTEA_FPS
    segments = (span._replace(start_s=span.start_s - offset_s, end_s=span.end_s - offset_s) for span in clip.segments)
    recording = _described(read_gtea_session(name, gaze, video, clip.frames), notes)
    return replace(recording, segments=tuple(segments), split_spans=spans)


def _described(recording: Recording, notes: list[str]) -> Recording:
    subject, _, recipe, *_ = recording.name.split("-")
    return replace(recording, subject=subject.upper(), task=recipe, notes=tuple(notes), codes_gaps=False)


FORMAT = Format("egtea", find, options=("split",))
