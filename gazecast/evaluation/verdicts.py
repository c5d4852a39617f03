"""What a table of gaze scores comes to, in plain sentences."""

from collections.abc import Mapping

import numpy as np

from gazecast.core.results import Result, verdict_on
from gazecast.evaluation.point_tables import error_of
from gazecast.evaluation.scoring import Scores
from gazecast.evaluation.summary import gain_over

_INPUTS = {
    "frame": "one frame",
    "video": "the latest frames",
    "gaze": "past gaze",
    "video+gaze": "the latest frames and past gaze",
}
ROW_MEANINGS = {
    "center": "No model: a bell on the centre of the frame.",
    "prior": "No model: the map of where gaze usually was in the training data.",
    "last-gaze": "No model: the latest gaze, spread by how far gaze usually moves in that time.",
    "hold": "No model: gaze stays at its latest sample. It gives a point, and no map.",
    "velocity": "No model: gaze goes on at its latest speed. It gives a point, and no map.",
    **{f"model/{kind}": f"The model, given {words}." for kind, words in _INPUTS.items()},
    **{f"dfg-g/{kind}": "Only the part of the model that finds what draws the eye." for kind in _INPUTS},
    **{f"dfg-p/{kind}": "Only the part of the model that adjusts the prior to the whole scene." for kind in _INPUTS},
}
_WITHOUT_PAST_GAZE = {"prior": "the usual map of gaze", "center": "a bell on the centre"}
_MAPS = _WITHOUT_PAST_GAZE | {"last-gaze": "a map around the latest gaze"}
_POINTS = {"hold": "holding the latest sample", "velocity": "going on at the latest speed"} | _MAPS


def add_verdict(result: Result, scores: Scores) -> None:
    """For the richest model without past gaze, and the richest with it, each beside its strongest baseline."""
    rows = {row["name"]: row for row in result.table.rows}
    result.row_meanings |= ROW_MEANINGS
    result.facts["beats_baseline"] = beats = {}
    for kinds, baselines in ((("video", "frame"), _WITHOUT_PAST_GAZE), (("video+gaze", "gaze"), _MAPS)):
        if kind := next((kind for kind in kinds if f"model/{kind}" in rows), None):
            name = f"model/{kind}"
            baseline = max((each for each in baselines if each in rows), key=lambda each: rows[each]["info_gain_bits"])
            bits, interval = gain_over(scores, name, baseline)
            beats[name] = bool(interval and interval[0] > 0)
            result.summary.append(
                f"From {_INPUTS[kind]}, the model is {verdict_on(bits, interval)} {baselines[baseline]} "
                f"({baseline}): {_in_bits(bits, interval)}."
            )
            if "last-gaze" in baselines and "hold" in rows:
                result.summary.append(_beside_best_point(rows, name))
    if not beats:
        if "last-gaze" in rows:
            gain = _in_bits(*gain_over(scores, "last-gaze", "prior"))
            result.summary.append(f"With no model, knowing the latest gaze adds to the usual map: {gain}.")
        result.advice = "train a model with gazecast train. It has to beat these rows."
    elif not any(beats.values()):
        result.advice = "add recordings or training time, and check the gaze with gazecast inspect --overlay."
    elif result.facts.get("split") == "val":
        result.advice = "gazecast evaluate RUN scores it on recordings that chose nothing."
    else:
        result.advice = "use it with gazecast predict. To improve it, train on more recordings."


def _in_bits(bits: float, interval: list[float] | None) -> str:
    spread = f" (95% interval {interval[0]:+z.2f} to {interval[1]:+z.2f})" if interval else ""
    return f"{bits:+z.2f} bits{spread}, so it finds the true gaze {np.exp2(bits):.1f} times as probable"


def _beside_best_point(rows: Mapping[str, dict], name: str) -> str:
    key = error_of(list(rows.values()))[0]
    unit = "°" if key == "aae_deg" else "% of the diagonal"
    best = min(_POINTS, key=lambda baseline: rows[baseline][key])
    return (
        f"Its point is on average {rows[name][key]:.2f}{unit} from the gaze, "
        f"against {rows[best][key]:.2f}{unit} for {_POINTS[best]} ({best})."
    )
