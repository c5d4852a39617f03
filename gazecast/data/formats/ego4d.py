"""Ego4D's gaze files, with GLC's split and its list of untracked stretches where those lie beside them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gazecast.data.files import read_json, read_text
from gazecast.data.formats.pupil_core import read_positions
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.tree import Tree, only
from gazecast.data.recording import Gaze, Recording, Span
from gazecast.data.tables import has_header

_CLOCK = "canonical_timestamp_s"  # world_index counts the frames of another file


def find(tree: Tree, options: Options) -> Iterator[Source]:
    # An early release named its CSV files .mp4.
    candidates = (
        path for path, match in tree.matching(r".+\.(csv|mp4)") if match[1] != "mp4" or path.parent.name == "gaze"
    )
    files = [path for path in candidates if has_header(path, {_CLOCK, "norm_pos_x"}.issubset, "canonical")]
    if not files:
        return
    wearers = {
        video["video_uid"]: video.get("fb_participant_id")
        for video in read_json(tree.one("ego4d.json")).get("videos", [])
    }
    listed, untracked = _listed_clips(tree), _untracked(tree)
    for path in files:
        uid = path.stem
        videos = [
            video for video in tree.videos_named(uid) if video != path and "burned" not in video.parent.name.lower()
        ]
        video = only([video for video in videos if video.parent.name == "full_scale"] or videos)
        subject = "" if wearers.get(uid) is None else str(wearers[uid])
        spans = sorted(listed[uid])
        if not spans and any(listed.values()):
            spans = [Span(0, 0, "train")]  # the lists leave this video out
        yield Source.calling(_read, uid, path, video, subject, spans, untracked[uid])


def _listed_clips(tree: Tree) -> dict[str, list[Span]]:
    clips = defaultdict(list)
    for split in ("train", "test"):
        if path := tree.one(f"{split}_ego4d_gaze.csv"):
            for uid, start, end in re.findall(r"([\w-]+)_t(\d+)_t(\d+)\.mp4", read_text(path)):
                clips[uid].append(Span(int(start), int(end), split))
    return clips


def _untracked(tree: Tree) -> dict[str, list[Span]]:
    spans = defaultdict(list)
    if path := tree.one("ego4d_gaze_untracked.csv"):
        for uid, *parts in re.findall(r"([\w-]+),(\d+):(\d+):(\d+),(\d+):(\d+):(\d+)", read_text(path)):
            start_s, end_s = (np.array(parts, int).reshape(2, 3) @ [3600, 60, 1]).tolist()
            spans[uid].append(Span(start_s, end_s))
    return spans


def _read(
    name: str, path: Path, video: Path | None, subject: str, spans: list[Span], untracked: list[Span]
) -> Recording:
    time_s, x, y, invalid = read_positions(path, (_CLOCK,))
    invalid["listed as untracked"] = np.zeros(len(time_s), bool)
    for span in untracked:
        invalid["listed as untracked"] |= (time_s >= span.start_s) & (time_s <= span.end_s)
    return Recording(
        name,
        Gaze.from_samples(time_s, x, y, invalid=invalid),
        video,
        aspect=None if video else 1088 / 1080,
        fov_deg=(82, 82),
        subject=subject,
        split_spans=tuple(spans),
        segments=tuple(Span(span.start_s, span.end_s) for span in spans if span.end_s),
        published=True,
    )


FORMAT = Format("ego4d", find)
