"""A study's drafts, summed up: what to code next, each recording's time budget, and what its page shows."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from gazecast.core.errors import counted, listed
from gazecast.core.results import Column, Result, Table
from gazecast.core.runs import Run
from gazecast.data.align import steps_in
from gazecast.data.drafts import Draft
from gazecast.data.labels import BACKGROUND, tiers_of
from gazecast.data.recording import Span
from gazecast.data.store import Store
from gazecast.evaluation.activity import bouts_of
from gazecast.models.activity.loading import classifier_settings_of
from gazecast.report.review import Review, Reviewed
from tasks.activity.timeline import whole_recording
from tasks.activity.trust import calibrations_of

BUDGET_COLUMNS = ("recording", "tier", "label", "bouts", "total_s", "mean_s", "share")
_COLUMNS = [
    Column("duration_s", "seconds", ".1f"),
    Column("arm", "arm"),
    Column("bouts", "bouts", "d"),
    Column("confidence", "confidence", ".2f"),
    Column("unfamiliar_share", "unfamiliar", ".0%"),
    Column("coded_share", "coded", ".0%"),
    Column("agreement", "agreement", ".2f", better="higher"),
    Column("status", ""),
]
_NAMED_NEXT = 3
_FLAGGED_SHARE = 0.1  # of a recording's time


class Labelled(NamedTuple):
    draft: Draft
    recording: int
    overlay: str | None
    coding: list[Span]  # a person's, with its background
    row: dict[str, Any]
    is_calibrated: bool


def labelled(draft: Draft, run: Run, store: Store, recording: int, overlay: str | None, is_learnt: bool) -> Labelled:
    shard, coding, agreed, compared, coded_steps = store.shards[recording], [], 0, 0, 0
    for tier, names in _coded_steps(draft, store, recording).items():
        coding += [Span(first / draft.fps, end / draft.fps, name, tier) for first, end, name in bouts_of(names, "")]
        drafted = np.full(shard.steps, "", object)
        for bout in (*draft.bouts, *draft.gaps):
            if bout.tier == tier:
                drafted[steps_in(Span(*bout[:2]), draft.fps)] = bout.label
        both = (names != "") & (drafted != "")
        agreed, compared = agreed + (names == drafted)[both].sum(), compared + both.sum()
        coded_steps = max(coded_steps, int((names != "").sum()))

    bouts = [bout for bout in (*draft.bouts, *draft.gaps) if bout.tier in draft.coded_tiers]
    lengths_s = [max(bout.end_s - bout.start_s, 1e-4) for bout in bouts]
    row = {
        "name": draft.name,
        "duration_s": draft.duration_s,
        "arm": classifier_settings_of(run)[0].gaze,
        "bouts": sum(bout.tier in draft.coded_tiers for bout in draft.bouts),
        "confidence": float(np.average([bout.confidence for bout in bouts], weights=lengths_s)),
        "unfamiliar_share": draft.unfamiliar_share,
        "coded_share": coded_steps / shard.steps,
        "agreement": float(agreed / compared) if compared else None,
        "status": "trained on" if is_learnt else "",
    }
    return Labelled(draft, recording, overlay, coding, row, calibrations_of(run)[0] is not None)


def summary_of(done: list[Labelled], failed: Mapping[str, str]) -> Result:
    """The recordings that are mostly not coded come first, from the least confident on."""
    rows = sorted((each.row for each in done), key=lambda row: (row["coded_share"] >= 0.5, row["confidence"]))
    uncoded = [row for row in rows if row["coded_share"] < 0.5]
    code_next = [row["name"] for row in uncoded[:_NAMED_NEXT]] if len(rows) > 1 else []
    notes = [f"Most worth coding next, as the model is least sure of them: {listed(code_next)}."] if code_next else []
    if unfamiliar := [row["name"] for row in rows if (row["unfamiliar_share"] or 0) >= _FLAGGED_SHARE]:
        notes.append(f"Unfamiliar footage, unlike the training data, in {listed(unfamiliar)}: do not trust its labels.")
    if not all(each.is_calibrated for each in done):
        notes.append("The run has no calibration, so a confidence is only the model's mean probability.")
    if any(each.draft.video and each.draft.unfamiliar_share is None for each in done):
        notes.append("The run cannot tell unfamiliar footage; train it again for that.")
    if any(row["status"] and row["agreement"] is not None for row in rows):
        notes.append("Agreement on a recording that the model was trained on says nothing about new ones.")
    notes += [f"Not labelled: {name}: {reason}." for name, reason in failed.items()]
    minutes = sum(row["duration_s"] for row in rows) / 60
    title = f"{counted(len(rows), 'recording')} labelled by the model, {minutes:.1f} min"
    return Result(Table(title, _COLUMNS, rows), notes, facts={"code_next": code_next, "failed": dict(failed)})


def budget_rows(draft: Draft) -> Iterator[tuple]:
    """Every class has a row, also where it never occurs."""
    for tier in draft.coded_tiers:
        for label in draft.classes[tier]:
            lengths_s = [bout.end_s - bout.start_s for bout in draft.bouts if (bout.tier, bout.label) == (tier, label)]
            total_s = sum(lengths_s)
            mean_s = round(total_s / len(lengths_s), 3) if lengths_s else None
            yield (
                draft.name,
                tier,
                label,
                len(lengths_s),
                round(total_s, 3),
                mean_s,
                round(total_s / draft.duration_s, 4),
            )


def review_of(done: list[Labelled], summary: Result, store: Store, folder: Path) -> Review:
    """For a page in `folder`. Without an overlay, it plays the video itself and draws the gaze."""
    by_name, recordings = {each.draft.name: each for each in done}, []
    for row in summary.rows:
        draft, recording, overlay, coding, *_ = by_name[row["name"]]
        video, gaze = overlay, None
        if not overlay and draft.video and Path(draft.video).is_file():
            video, shard = Path(os.path.relpath(draft.video, folder)).as_posix(), store.shards[recording]
            gaze = store.crowd_at(store.starts[recording] + np.arange(shard.steps)) if shard.has_gaze else None
        recordings.append(Reviewed(draft, coding, row, video and quote(video), gaze))
    return Review(summary.table.title, summary.notes, summary.facts["code_next"], recordings)


def _coded_steps(draft: Draft, store: Store, recording: int) -> dict[str, np.ndarray]:
    """By tier, a person's label at each step; empty where nothing was coded."""
    if not store.shards[recording].has_labels:
        return {}
    has_background = not any(BACKGROUND in classes for classes in draft.classes.values())
    tiers = tiers_of(whole_recording(store, recording), has_background)
    steps = np.arange(store.lengths[recording])
    is_one_tier = len(tiers) == len(draft.coded_tiers) == 1
    return {
        draft.coded_tiers[0] if is_one_tier else tier.name: np.array([*tier.classes, ""], object)[tier.class_at[steps]]
        for tier in tiers
    }
