"""What a table of activity scores comes to, in plain sentences."""

from typing import Any

from gazecast.core.results import Result, verdict_on

ROW_MEANINGS = {
    "majority": "No model: always the commonest class.",
    "label-before": "No model: what usually follows the latest coded label.",
    "none": "The model without gaze.",
    "center": "A control: the model, told that gaze is always at the centre.",
    "fixed": "A control: the model, told that gaze is always at its usual place.",
    "anticipated": "The model with gaze that is anticipated from the video. It needs no eye tracker.",
    "true": "The model with the eye tracker's gaze.",
    "joint": "One network that learns both activity and gaze.",
    "gaze-apart": "The same network, learning gaze alone.",
    "prior": "No model: the map of where gaze usually was in the training data.",
}


def add_verdict(result: Result, arms: list[str], suffix: str, differences: list[dict[str, Any]]) -> None:
    """For one tier: the `arms` that label beside the commonest class, and what gaze adds to them."""
    majority = result.row(f"majority{suffix}")["timeline_accuracy"]
    for name in (arm + suffix for arm in arms):
        row = result.row(name)
        result.summary.append(
            f"The model ({name}) agrees with the coding {row['timeline_accuracy']:.0%} of the time, against "
            f"{majority:.0%} for always naming the commonest class. Cohen's kappa is {row['kappa']:.2f}, "
            "where chance is 0 and full agreement 1."
        )
        if row["timeline_accuracy"] <= majority:
            result.summary.append("So it is no better than doing without it.")
    for difference in differences:
        if (arm := difference["name"].removesuffix(f" - none{suffix}")) in ("anticipated", "true"):
            gain, interval = difference["timeline_accuracy"], difference["intervals"].get("timeline_accuracy")
            spread = f" (95% interval {100 * interval[0]:+z.1f} to {100 * interval[1]:+z.1f})" if interval else ""
            gaze = "anticipated gaze" if arm == "anticipated" else "the tracker's gaze"
            result.summary.append(
                f"With {gaze} it is {verdict_on(gain, interval)} without gaze: {100 * gain:+z.1f} points{spread}."
            )
    if any(result.row(arm + suffix)["timeline_accuracy"] > majority for arm in arms):
        result.advice = "draft further recordings with gazecast label, correct them, and train on with --init."
    elif arms:
        result.advice = "code more recordings or train for longer, and check the labels with gazecast inspect."
