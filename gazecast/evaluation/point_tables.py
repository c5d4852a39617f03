"""How far each row's point is from the gaze: overall, at a few leads, and beside `hold`."""

from collections.abc import Container
from typing import Any

import numpy as np

from gazecast.core.results import Column, Table

_LEADS = 4
_MARGIN = 1.001  # rounding is no loss
_BOX_COLUMNS = [
    Column(
        "box_area",
        "90% box",
        ".2%",
        meaning="The share of the frame in the box around the point that has a probability of 90%.",
        better="lower",
    ),
    Column("box_coverage", "gaze inside", ".1%", meaning="How often gaze was in that box. It should be near 90%."),
]


def point_tables(rows: list[dict[str, Any]], fps: float) -> list[Table]:
    key, unit, sign = error_of(rows)
    errors = {key: "mean", f"error_p50_{unit}": "median", f"error_p95_{unit}": "95th percentile"}
    errors[f"saccade_error_{unit}"] = "mean in saccades"
    columns = [Column(each, heading, ".2f", better="lower") for each, heading in errors.items()]
    columns += _BOX_COLUMNS
    overall = [{"name": row["name"], **{column.key: row[column.key] for column in columns}} for row in rows]

    steps = np.unique(np.geomspace(1, len(rows[0]["by_step"][key]) - 1, _LEADS).round().astype(int)).tolist()
    cells = {
        Column(f"{each}_step_{step}", f"{heading} {_lead(step, fps)}", ".2f", better="lower"): (each, step)
        for each, heading in ((key, "mean"), (f"error_p95_{unit}", "95th"))
        for step in steps
    }
    by_lead = [
        {"name": row["name"], **{column.key: row["by_step"][each][step] for column, (each, step) in cells.items()}}
        for row in rows
    ]
    return [
        Table(f"Error of the point in {sign}, and the box around it", columns, overall, in_terminal=False),
        Table(f"Error of the point in {sign}, by time ahead", list(cells), by_lead, in_terminal=False),
    ]


def losses_to_hold(rows: list[dict[str, Any]], with_past_gaze: Container[str], fps: float) -> list[str]:
    """A note for each model that sees past gaze and yet, at some lead, is further off than the latest sample."""
    key = error_of(rows)[0]
    errors = {row["name"]: np.array(row["by_step"][key][1:]) for row in rows}
    notes = []
    for name in [name for name in errors if name.startswith("model/") and name in with_past_gaze]:
        if len(steps := 1 + np.flatnonzero(errors[name] > _MARGIN * errors["hold"])):
            first, last = _lead(steps[0], fps), _lead(steps[-1], fps)
            leads = first if len(steps) == 1 else f"{len(steps)} leads from {first} to {last}"
            notes.append(f"The point of {name} is worse than holding the last sample at {leads}.")
    return notes


def error_of(rows: list[dict[str, Any]]) -> tuple[str, str, str]:
    """The key of the mean error, and its unit in keys and in words."""
    if np.isnan(rows[0]["aae_deg"]):
        return "error_pct_diagonal", "pct_diagonal", "percent of the diagonal"
    return "aae_deg", "deg", "degrees"


def _lead(step: int, fps: float) -> str:
    return f"{1000 * step / fps:.3g} ms" if step < fps else f"{step / fps:.3g} s"
