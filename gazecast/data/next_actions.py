"""The next action: each segment's class, asked for some time before it starts."""

from typing import NamedTuple

import numpy as np

from gazecast.data.align import CLOCK_TOLERANCE_S
from gazecast.data.labels import Segments, Tier
from gazecast.data.ranges import Ranges
from gazecast.data.splits import Split

NEXT = "(next)"  # ends the name of a tier's head for the next action
_TAUGHT_S = 1.0  # training also asks this much earlier


class Questions(NamedTuple):
    """One for each segment that has video so long before it."""

    positions: np.ndarray  # of the last step that may be seen
    classes: np.ndarray
    classes_before: np.ndarray  # of the latest segment that had begun by then in that recording; -1 if none had


def is_next(tier_name: str) -> bool:
    return tier_name.endswith(NEXT)


def questions_of(tier: Tier, split: Split, role: str, ahead_s: float) -> Questions:
    store, segments = split.store, tier.segments[role]
    firsts = segments.firsts
    positions = np.floor(segments.onsets - (ahead_s - CLOCK_TOLERANCE_S) * store.fps).astype(np.int64)
    has_video = firsts - positions <= split.context_before(firsts)
    positions, firsts = positions[has_video], firsts[has_video]

    known = [tier.segments["train"]] if role == "train" else list(tier.segments.values())
    onsets = np.concatenate([[-1], *(each.onsets for each in known)])
    classes = np.concatenate([[-1], *(each.classes for each in known)])
    order = onsets.argsort(kind="stable")
    latest = order[onsets[order].searchsorted(positions, "right") - 1]
    is_in_recording = onsets[latest] >= store.starts[store.recording_at[firsts]]
    return Questions(positions, segments.classes[has_video], np.where(is_in_recording, classes[latest], -1))


def next_tier(tier: Tier, split: Split, ahead_s: float) -> Tier:
    """What such a head learns from. It labels only steps of the segment's own role, and none for the test split."""
    segments = {}
    for role, steps in (("train", 1 + round(_TAUGHT_S * split.store.fps)), ("val", 1)):
        positions, classes, _ = questions_of(tier, split, role, ahead_s)
        in_role = split.stretches(role).holds(positions)
        positions, classes = positions[in_role], classes[in_role]
        firsts = positions - np.minimum(steps - 1, split.steps_before(positions))
        segments[role] = Segments(np.c_[firsts, positions + 1], np.ones_like(firsts), classes, firsts)
    name = f"{tier.name} {NEXT}".lstrip()
    return Tier(name, tier.classes, tier.trained, segments, Ranges.union([]), [])
