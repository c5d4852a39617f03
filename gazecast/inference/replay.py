"""Anticipating gaze over a file of gaze alone, as a live stream would have."""

from pathlib import Path

import numpy as np
import torch

from gazecast.core.console import with_progress
from gazecast.core.density import BOX_PROBABILITY
from gazecast.core.errors import GazecastError
from gazecast.core.storage import Address
from gazecast.data.align import first_step_from, gaze_array
from gazecast.data.formats import read_gaze_alone
from gazecast.data.timing import timing_of
from gazecast.inference.anticipator import Anticipator
from gazecast.inference.forecast import step_ahead
from gazecast.inference.predict import drop_other_predictions, prediction_outputs, warn_of_fallback, writing_places

_PLACES = ("x_norm", "y_norm", "left", "top", "right", "bottom")
_DENSITIES_AT_ONCE = 1024


def replay_gaze(model: Anticipator, gaze_file: Path, out: Address, lead: float | None = None) -> list[Path]:
    """Write `gaze.csv` with the point and its box: `lead` seconds ahead, or else at every step ahead."""
    outputs = prediction_outputs(out, "predict", ["gaze.csv"], gaze_file)
    ahead = np.arange(model.horizon) if lead is None else np.array([step_ahead(lead, model.fps, model.horizon)])
    recording = read_gaze_alone(gaze_file)
    if (observers := len(recording.gaze.observers)) != 1:
        raise GazecastError(f"{gaze_file} has the gaze of {observers} observers; a replay takes that of one")
    count = max(1, int(first_step_from(timing_of(recording).duration_s, model.fps)))
    gaze = gaze_array(recording.gaze, count, model.fps)[:, 0]
    warn_of_fallback(model, "gaze")

    size = max(1, _DENSITIES_AT_ONCE // len(ahead))
    firsts = range(0, count, size)
    with writing_places(outputs, _PLACES, ahead, model.fps) as write:
        for first in with_progress(firsts, len(firsts), f"Anticipating {count:,} steps of {gaze_file.name}"):
            density = model.density(model.advance([], gaze[first : first + size]), "gaze")
            if lead is not None:
                density = density.at_step(ahead[0])
            point = density.point()
            write(first, torch.cat([point, density.box(point, BOX_PROBABILITY)], -1).double().numpy().round(5))
    return drop_other_predictions(outputs, ["gaze.csv"])
