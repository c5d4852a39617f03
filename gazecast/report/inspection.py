"""What was read from each recording, what was dropped, and what does not fit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gazecast.core.csv_files import write_csv
from gazecast.core.errors import GazecastError, counted, listed
from gazecast.core.outputs import Outputs
from gazecast.core.results import Column, Result, Table
from gazecast.data.align import covered_steps
from gazecast.data.labels import tier_names, tiers_of
from gazecast.data.prepare import remarks_on, unused_in
from gazecast.data.shard import Shard
from gazecast.data.splits import TRAIN, Split
from gazecast.data.store import Store

_COLUMNS = [
    Column("subject", "subject"),
    Column("split", "split"),
    Column("duration_s", "seconds", ".1f"),
    Column("video_fps", "video fps", ".1f"),
    Column("gaze_hz", "gaze Hz", ".0f"),
    Column("observers", "observers", "d"),
    Column("valid_share", "valid", ".1%"),
    Column("step_share", "steps with gaze", ".1%"),
    Column("segments", "segments", "d"),
    Column("dropped_text", "dropped"),
]
_CLASS_COLUMNS = [
    Column("segments", "segments", "d"),
    Column("recordings", "recordings", "d"),
    Column("duration_s", "seconds", ".1f"),
]
_MAX_REMARKS_SHOWN = 100
_MAX_CLASSES_SHOWN = 120
_HEAT_S = 2
_HEAT_CELLS, _HEAT_SIGMA = 128, 0.035  # along the side of a square frame; as a share of that


def inspect_store(store: Store) -> Result:
    rows = [_row(shard, store.fps) for shard in store.shards]
    remarks = _lines((row["name"], remark) for row in rows for remark in row["remarks"])
    if len(remarks) > _MAX_REMARKS_SHOWN:
        remarks[_MAX_REMARKS_SHOWN:] = [f"{len(remarks) - _MAX_REMARKS_SHOWN} more remarks are in the rows of --json."]
    if gaze_only := sum(not shard.has_video for shard in store.shards):
        remarks.append(f"{gaze_only} of {len(rows)} recordings have no video, and are read as gaze only.")
    if without_gaze := sum(not shard.observers for shard in store.shards):
        remarks.append(f"{without_gaze} of {len(rows)} recordings have no gaze file.")
    if any(shard.fixation_centres for shard in store.shards):
        remarks.append("Gaze is given as fixation centres, which are computed partly from later samples.")
    title = f"{counted(len(rows), 'recording')}, {store.steps / store.fps / 60:.1f} min at {store.fps:g} fps"
    unused, tiers = unused_in(store.folder), _tiers(store)
    general = [remark for remark in store.remarks if remark not in remarks_on(unused)]
    return Result(
        Table(title, _COLUMNS, rows),
        general + _unused_lines(unused) + remarks + store.notes,
        more_tables=list(map(_class_table, tiers)),
        facts={"fps": store.fps, "tiers": tiers, "unused": unused},
    )


def export_gaze(store: Store, path: Path) -> None:
    """Write the aligned gaze, with a row for each observer and step that has any."""

    def rows() -> Iterator[tuple]:
        for shard in store.shards:
            gaze = shard.read_gaze(store.folder)
            order = gaze.step.argsort(kind="stable")
            for step, observer, (x, y) in zip(gaze.step[order], gaze.observer[order], gaze.xy[order], strict=True):
                time_s, place = round(int(step) / store.fps, 6), (round(float(x), 6), round(float(y), 6))
                yield shard.name, step, time_s, shard.observers[observer], *place

    write_csv(path, ("recording", "step", "time_s", "observer", "x_norm", "y_norm"), rows())


def overlay_names(store: Store, outputs: Outputs) -> dict[int, str]:
    """The file for each recording that has a video. All are checked before any is written."""
    if not store.has_video:
        raise GazecastError("--overlay draws on the video, and none of these recordings has one")
    names = {index: f"{shard.name}.overlay.mp4" for index, shard in enumerate(store.shards) if shard.has_video}
    for name in names.values():
        if not Path(outputs.folder.child(name)).is_relative_to(outputs.folder.address):
            raise GazecastError(f"the name {name!r} leads out of {outputs.folder}")
    outputs.check(*names.values())
    return names


def write_gaze_overlay(store: Store, recording: int, path: Path, heat: bool = False) -> None:
    """One frame a step, with a ring for each observer, the labels, and if asked a heat map of the latest gaze."""
    from gazecast.report.overlay import Annotation, write_overlay

    shard, start = store.shards[recording], store.starts[recording]

    def annotations() -> Iterator[Annotation]:
        for step in range(shard.steps):
            time_s = step / store.fps
            labels = [span.label for span in shard.segments if span.start_s <= time_s < span.end_s]
            gaze = store.crowd_at(start + np.arange(max(0, step - round(_HEAT_S * store.fps)), step + 1))
            yield Annotation(gaze[-1], " · ".join(labels), _heat_of(gaze, shard.aspect) if heat else None)

    video, frames = shard.checked_video(store.folder), shard.read_frame_indices(store.folder)
    write_overlay(video, frames, store.fps, annotations(), path)


def _heat_of(gaze: np.ndarray, aspect: float) -> np.ndarray | None:
    """A round blob at each valid place of `[..., 2]`."""
    from scipy.ndimage import gaussian_filter

    x, y = gaze[~np.isnan(gaze[..., 0])].T
    if not len(x):
        return None
    cells = np.maximum(1, np.round(_HEAT_CELLS * np.array([aspect**-0.5, aspect**0.5]))).astype(int)
    counts = np.histogram2d(y, x, cells, ((0, 1), (0, 1)))[0]
    return np.asarray(gaussian_filter(counts, _HEAT_SIGMA * _HEAT_CELLS, mode="constant"))


def _lines(remarks: Iterable[tuple[str, str]], most: int = 6) -> list[str]:
    """A line for each remark, with the names that it is made of."""
    names_by_remark = defaultdict(list)
    for name, remark in remarks:
        names_by_remark[remark].append(name)
    return [f"{listed(names, most)}: {remark}" for remark, names in names_by_remark.items()]


def _unused_lines(unused: dict[str, str]) -> list[str]:
    lines = [f"Not used: {line}." for line in _lines(unused.items(), _MAX_REMARKS_SHOWN)]
    if len(unused) > _MAX_REMARKS_SHOWN:
        lines[_MAX_REMARKS_SHOWN:] = [f"All {len(unused):,} files that were not used are in --json."]
    return lines


def _tiers(store: Store) -> list[dict[str, Any]]:
    """Each tier's classes, the commonest first, and the shares of all time that are in a segment and coded."""
    if not tier_names(store.shards):
        return []
    tiers = []
    for tier in tiers_of(Split.from_roles(store, np.full(store.steps, TRAIN)), background=True):
        spans_of, labelled = defaultdict(list), 0
        for shard in store.shards:
            spans = [span for span in shard.segments if span.label and span.tier == tier.name]
            labelled += int(covered_steps(spans, shard.steps, store.fps).sum())
            for span in spans:
                spans_of[span.label].append((shard.name, span.end_s - span.start_s))
        classes = [
            {
                "name": label,
                "segments": len(own),
                "recordings": len({name for name, _ in own}),
                "duration_s": sum(length_s for _, length_s in own),
            }
            for label, own in sorted(spans_of.items(), key=lambda item: (-len(item[1]), item[0]))
        ]
        shares = {"labelled_share": labelled / store.steps, "coded_share": len(tier.coded_steps) / store.steps}
        tiers.append({"name": tier.name, **shares, "classes": classes})
    return tiers


def _class_table(tier: dict[str, Any]) -> Table:
    classes, name = tier["classes"], f"Tier {tier['name']}" if tier["name"] else "Labels"
    count = "1 class" if len(classes) == 1 else f"{len(classes):,} classes"
    title = f"{name}: {count}; {tier['coded_share']:.1%} of the time is coded, {tier['labelled_share']:.1%} in segments"
    if len(classes) > _MAX_CLASSES_SHOWN:
        title += f" (the commonest {_MAX_CLASSES_SHOWN}; all are in --json)"
    return Table(title, _CLASS_COLUMNS, classes[:_MAX_CLASSES_SHOWN])


def _row(shard: Shard, fps: float) -> dict[str, Any]:
    facts = shard.facts
    dropped = facts["dropped"]
    samples = facts["samples"] + sum(dropped.values())
    return {
        "name": shard.name,
        "subject": shard.subject or None,
        "task": shard.task or None,
        "split": "+".join(sorted({span.label for span in shard.split_spans}, reverse=True)) or shard.split or None,
        "duration_s": shard.steps / fps,
        "steps": shard.steps,
        "video_fps": facts.get("video_fps"),
        "gaze_hz": facts.get("gaze_hz"),
        "fov_deg": shard.fov_deg,
        "observers": len(shard.observers),
        "samples": samples,
        "valid_share": facts["samples"] / max(samples, 1) if shard.observers else None,
        "step_share": facts.get("steps_with_gaze", 0) / (shard.steps * max(len(shard.observers), 1)),
        "segments": max(Counter(span.tier for span in shard.segments).values(), default=0),
        "dropped": dropped,
        "dropped_text": ", ".join(f"{count} {reason}" for reason, count in dropped.items()) or None,
        "remarks": facts.get("remarks", []),
    }
