"""Differences between arms, with paired intervals."""

import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from gazecast.data.shard import Shard
from gazecast.evaluation.activity import Tally

_PAIRS = (
    *((arm, "none") for arm in ("center", "fixed", "anticipated", "true", "joint")),
    *((arm, "fixed") for arm in ("anticipated", "true")),
)
_RESAMPLES = 500
_MIN_UNITS = 3

ByRecording = Sequence[tuple[Shard, Tally]]


def unit_of(shards: Sequence[Shard]) -> str | None:
    """What the intervals resample, if there is enough of anything."""
    if all(shard.subject for shard in shards) and len({shard.subject for shard in shards}) >= _MIN_UNITS:
        return "subject"
    return "recording" if len({shard.name for shard in shards}) >= _MIN_UNITS else None


def difference_rows(by_arm: Mapping[str, Sequence[ByRecording]], suffix: str) -> list[dict[str, Any]]:
    """`by_arm` has each arm's tallies for each seed. Every arm is scored on the same resamples."""
    pairs = [pair for pair in _PAIRS if by_arm.keys() >= set(pair)]
    if not pairs:
        return []
    unit = unit_of([shard for shard, _ in next(iter(by_arm.values()))[0]])
    scores = {arm: [_resampled(seed, unit) for seed in seeds] for arm, seeds in by_arm.items()}
    rows = []
    for arm, other in pairs:
        row: dict[str, Any] = {"name": f"{arm} - {other}{suffix}", "intervals": {}}
        for key in scores[arm][0]:
            ours, theirs = (np.mean([seed[key] for seed in scores[name]], axis=0) for name in (arm, other))
            row[key], *resampled = (ours - theirs).tolist()
            if resampled and np.isfinite(row[key]):
                row["intervals"][key] = np.nanpercentile(resampled, (2.5, 97.5)).tolist()
        rows.append(row)
    return rows


def _resampled(recordings: ByRecording, unit: str | None) -> dict[str, list[float]]:
    """Each score on all units, and then on each resample of them."""
    by_unit = defaultdict(list)
    for shard, tally in recordings:
        by_unit[shard.subject if unit == "subject" else shard.name].append(tally)
    units = [reduce(operator.add, own) for _, own in sorted(by_unit.items())]
    draws = np.random.default_rng(0).integers(len(units), size=(_RESAMPLES if unit else 0, len(units)))
    samples = [reduce(operator.add, (units[index] for index in draw)).scores() for draw in (range(len(units)), *draws)]
    return {key: [sample[key] for sample in samples] for key in samples[0]}
