"""Scoring the cues, alone and together, through the common evaluation."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from gazecast.core import maps
from gazecast.core.batch import Batch
from gazecast.core.devices import CPU
from gazecast.core.distributed import ProcessGroup
from gazecast.core.results import Column, Picture, Result, Table, verdict_on
from gazecast.data.batches import SplitReader
from gazecast.evaluation.fitting import calibrated, fitted_prior
from gazecast.evaluation.scoring import score
from gazecast.evaluation.summary import tabulate
from gazecast.evaluation.verdicts import ROW_MEANINGS
from gazecast.models.baselines import centre_gaussian
from gazecast.models.predictor import Predictor
from gazecast.report.drawing import draw_gaze, with_heat
from gazecast.report.figures import grid_image
from tasks.cues.catalogue import Cues
from tasks.cues.regression import integrate
from tasks.cues.sample import Sample, from_grid

_CALIBRATION_WINDOWS = 2000
_TEST_WINDOWS = 4000
_EXAMPLES = 7
_ADDED = [
    Column("weight", "weight", ".2f", meaning="Of the cue's log map in the integrated one."),
    Column(
        "info_gain_bits",
        "bits added",
        "+.2f",
        meaning="What the integrated model loses without the cue.",
        better="higher",
    ),
    Column("nss", "NSS added", "+.2f", meaning="The same, in NSS.", better="higher"),
]
_ROW_MEANINGS = {
    **dict.fromkeys(("itti-koch", "gbvs", "spectral-residual"), "A classic model of what stands out in an image."),
    "optical-flow": "Where things move.",
    "all-bottom-up": "Those four, combined by regression.",
    "deep-regression": "A regression on a pretrained network's features.",
    "recurrent": "A recurrent network on those features over time.",
    "vanishing-point": "Where the lines of the scene meet.",
    "hands": "Where the hands are.",
    "manipulation": "Where the hands work.",
    "integrated": "All cues, weighted.",
    "oracle": "The true gaze, blurred: about the most that a cue could reach.",
}

log = logging.getLogger(__name__)


class CueEvaluator:
    """Calibrates log maps on the validation frames and scores them on the test frames."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self._reader = sample, SplitReader(sample.split, CPU)
        self.log_prior = fitted_prior(sample.split)
        self._validation = sample.windows("val").scattered(_CALIBRATION_WINDOWS)

    def everywhere(self, log_map: Tensor) -> Tensor:
        return log_map.expand(len(self.sample.positions), -1, -1)

    def table(self, log_maps: Mapping[str, Tensor], indices: np.ndarray | None = None) -> Result:
        """`indices` narrows the test frames."""
        cues, group = Predictor.of({name: self._looked_up(each) for name, each in log_maps.items()}), ProcessGroup(CPU)
        predictor = Predictor.of({"prior": self._looked_up(self.everywhere(self.log_prior))})
        predictor += calibrated(cues, self._reader, self._validation, self.log_prior, 1, group)
        windows = self.sample.windows("test", indices).scattered(_TEST_WINDOWS)
        scores = score(predictor, self._reader, windows, self.log_prior, 1, group)
        return tabulate(scores, "Cues on the test split", self.sample.split.store.fps)

    def _looked_up(self, log_maps: Tensor) -> Callable[[Batch], Tensor]:
        positions = torch.from_numpy(self.sample.positions)
        return lambda batch: log_maps[torch.searchsorted(positions, batch.position), None]


def score_cues(cues: Cues, evaluator: CueEvaluator) -> Result:
    log.info("Integrating and scoring the cues")
    sample, validation = evaluator.sample, evaluator.sample.indices("val")
    parts = {"prior": evaluator.everywhere(evaluator.log_prior)} | cues.log_maps

    def integrated(names: list[str]) -> tuple[Tensor, dict[str, float]]:
        weights = integrate(torch.stack([parts[name][validation] for name in names]), sample.gaze[validation])
        by_name = dict(zip(names, weights.tolist(), strict=True))
        return torch.stack([weight * parts[name] for name, weight in by_name.items()]).sum(0), by_name

    together, weights = integrated(list(parts))
    oracle = from_grid(sample.grid_gaze(1)).add(1e-6).log()
    centre = evaluator.everywhere(centre_gaussian(CPU))
    result = evaluator.table({"center": centre, **cues.log_maps, "integrated": together, "oracle": oracle})

    full = result.row("integrated")
    rows: list[dict[str, Any]] = []
    for name in parts:
        without = evaluator.table({"without": integrated([other for other in parts if other != name])[0]}).row(
            "without"
        )
        rows.append(
            {
                "name": name,
                "weight": weights[name],
                **{key: full[key] - without[key] for key in ("info_gain_bits", "nss")},
            }
        )
    result.more_tables.append(Table("What each cue adds to the integrated model", _ADDED, rows, in_terminal=False))
    _add_verdict(result, list(cues.log_maps))
    result.notes += [f"Skipped {name}: {reason}." for name, reason in cues.skipped.items()]
    result.facts["skipped"] = cues.skipped
    result.pictures.append(_examples(parts | {"integrated": together}, sample))
    return result


def _add_verdict(result: Result, cues: list[str]) -> None:
    best = max(cues, key=lambda name: result.row(name)["info_gain_bits"])
    for subject, row in (("The best single cue", result.row(best)), ("All cues together", result.row("integrated"))):
        bits, interval = row["info_gain_bits"], row.get("intervals", {}).get("info_gain_bits")
        result.summary.append(
            f"{subject} ({row['name']}): {verdict_on(bits, interval)} the usual map of gaze, with {bits:+z.2f} bits."
        )
    result.advice = "gazecast train learns its own cues from the same data."
    result.row_meanings |= ROW_MEANINGS | _ROW_MEANINGS


def _examples(log_maps: Mapping[str, Tensor], sample: Sample) -> Picture:
    test = sample.indices("test")
    shown = test[np.linspace(0, len(test) - 1, _EXAMPLES).astype(int)]
    frames = [cv2.resize(frame, (128, 128)) for frame in sample.split.store.frames().take(sample.positions[shown])]
    tiles = {"gaze": [frame.copy() for frame in frames]}
    for tile, index in zip(tiles["gaze"], shown, strict=True):
        draw_gaze(tile, sample.gaze[index].numpy())
    for name, values in log_maps.items():
        tiles[name] = [
            with_heat(frame, density)
            for frame, density in zip(frames, maps.normalised(values[shown]).exp().numpy(), strict=True)
        ]
    return Picture("The cues on test frames", grid_image(tiles, [], 128))
