"""From sums of scores to a table with intervals and curves by step."""

import warnings
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from gazecast.core.results import Curve, Result, Table
from gazecast.evaluation import points
from gazecast.evaluation.point_tables import losses_to_hold, point_tables
from gazecast.evaluation.protocols import Means
from gazecast.evaluation.scoring import Scores

_RESAMPLES = 1000
_MIN_BLOCKS = 3


def tabulate(scores: Scores, title: str, fps: float, with_past_gaze: Container[str] = ()) -> Result:
    """Rows average steps 1 to L-1, and hold step 0 apart. A single step has no rows with past gaze, which holds it."""
    blocks, steps, _ = next(iter(scores.sums.values())).shape
    names = [name for name in scores.sums if steps > 1 or name not in with_past_gaze]
    rows = [_row(scores, name) for name in names]

    hidden = "aae_deg" if np.isnan(rows[0].get("aae_deg", 0)) else "error_pct_diagonal"
    headline, *others = (column for column in scores.protocol.columns if column.key != hidden)
    columns = [headline._replace(interval=True), *others]
    span = f"steps 1-{steps - 1} (to {(steps - 1) / fps:.1f} s ahead)" if steps > 1 else "the current frame"
    spread = (
        f"95% intervals resample {blocks} {scores.block_kind}" if blocks >= _MIN_BLOCKS else "too few for intervals"
    )
    result = Result(Table(f"{title}: {span}, {scores.protocol.name} protocol", columns, rows))
    result.notes.append(f"{scores.windows:,} moments were scored; {spread}.")
    result.facts.update(protocol=scores.protocol.name, fps=fps, horizon=steps, windows=scores.windows)
    if steps > 1:
        current = [{"name": row["name"], **row["step_0"]} for row in rows if row["name"] not in with_past_gaze]
        title = "Step 0 (the current frame), rows without past gaze"
        result.more_tables.append(Table(title, columns[:5], current, in_terminal=False))
        if "hold" in scores.sums:
            result.more_tables += point_tables(rows, fps)
            result.notes += losses_to_hold(rows, with_past_gaze, fps)
        ahead_s = (np.arange(1, steps) / fps).tolist()
        for column in columns[:2] + [column for column in columns[2:] if column.key == "aae_deg"]:
            scored = [row for row in rows if not np.isnan(row[column.key])]
            lines = {row["name"]: (ahead_s, row["by_step"][column.key][1:]) for row in scored}
            title = f"{column.heading[0].upper()}{column.heading[1:]}, against time ahead"
            result.curves.append(Curve(title, "seconds ahead", column.arrowed_heading, lines))
    return result


def gain_over(scores: Scores, name: str, baseline: str) -> tuple[float, list[float] | None]:
    """In bits, with a paired interval if there are blocks enough."""
    future = [scores.sums[each][:, _future(scores)] for each in (name, baseline)]

    def difference(weights: np.ndarray) -> np.ndarray:
        ours, theirs = (_means(scores, np.tensordot(weights, sums, 1))["info_gain_bits"] for sums in future)
        return np.asarray(ours - theirs)

    draws = _draws(len(future[0]))
    interval = None if draws is None else np.nanpercentile(difference(draws), (2.5, 97.5)).tolist()
    return float(difference(np.ones(len(future[0])))), interval


def _future(scores: Scores) -> slice:
    """The steps that a row averages."""
    steps = next(iter(scores.sums.values())).shape[1]
    return slice(min(1, steps - 1), None)


@lru_cache(1)
def _draws(blocks: int) -> np.ndarray | None:
    """How often each resample holds each block."""
    if blocks < _MIN_BLOCKS:
        return None
    return np.random.default_rng(0).multinomial(blocks, np.full(blocks, 1 / blocks), _RESAMPLES)


def _row(scores: Scores, name: str) -> dict[str, Any]:
    sums = scores.sums[name]
    total = sums.sum(0)
    future = _future(scores)
    by_step = _means(scores, total[:, None])
    row: dict[str, Any] = {"name": name, **{key: float(mean) for key, mean in _means(scores, total[future]).items()}}
    if (draws := _draws(len(sums))) is not None:
        resampled = _means(scores, np.tensordot(draws, sums[:, future], 1))
        row["intervals"] = {
            key: np.nanpercentile(means, (2.5, 97.5)).tolist()
            for key, means in resampled.items()
            if not np.isnan(row[key])
        }
    if name in scores.error_counts:
        for key, by_its_step, overall in _percentiles(scores.error_counts[name], future, row):
            by_step[key], row[key] = by_its_step, overall
    row["samples"] = int(total[future, -1].sum())
    row["step_0"] = {key: float(means[0]) for key, means in by_step.items()}
    row["by_step"] = {key: means.tolist() for key, means in by_step.items()}
    return row


def _percentiles(counts: np.ndarray, future: slice, row: dict[str, Any]) -> Iterator[tuple[str, np.ndarray, float]]:
    """Of the errors: each one's key, and its value at each step and over all future steps."""
    for (key, unit), own in zip(points.UNITS.items(), counts.swapaxes(0, 1), strict=True):
        known = own * (not np.isnan(row[key]))
        for percent in (50, 95):
            by_step = np.array([points.percentile(of_step, percent) for of_step in known])
            yield f"error_p{percent}_{unit}", by_step, points.percentile(known[future].sum(0), percent)


def _means(scores: Scores, sums: np.ndarray) -> Means:
    """Average `[..., steps, keys + 1]` within each step, then over the steps that have samples."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        means = np.nanmean(sums[..., :-1] / sums[..., -1:], axis=-2)
    unknown = np.isnan(sums[..., :-1]).any(axis=-2)
    means = np.moveaxis(np.where(unknown, np.nan, means), -1, 0)
    return scores.protocol.derive(dict(zip(scores.keys, means, strict=True)))
