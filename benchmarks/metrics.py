"""AUC and NSS, beside pysaliency."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch

from benchmarks.timing import Row, remark, row, seconds_per_call
from gazecast.data.store import Store
from gazecast.evaluation.metrics import Ranking, nss

_MAPS = 2048


def metrics(_: Store) -> Iterator[Row]:
    if find_spec("pysaliency") is None:
        yield remark("AUC and NSS", 'not measured: needs pip install ".[bench]"')
        return
    with warnings.catch_warnings(action="ignore"):
        import pysaliency

    random = np.random.default_rng(0)
    values, cells = random.random((_MAPS, 64, 64), np.float32), random.integers(64, size=(_MAPS, 2)) + 0.5
    stimuli = pysaliency.Stimuli(list(values))
    fixations = pysaliency.Fixations.create_without_history(*cells.T, np.arange(_MAPS))

    class Given(pysaliency.SaliencyMapModel):
        def _saliency_map(self, stimulus: np.ndarray) -> np.ndarray:
            return stimulus

    model, maps, gaze = Given(), torch.from_numpy(values), torch.from_numpy(cells / 64).float()
    for name, ours, theirs in (("AUC", _auc, model.AUCs), ("NSS", nss, model.NSSs)):
        in_batches = partial(_in_batches, ours, maps, gaze)
        np.testing.assert_allclose(in_batches(), theirs(stimuli, fixations), atol=1e-4)
        baseline_s = seconds_per_call(partial(theirs, stimuli, fixations), seconds=1)
        yield row(
            f"{name} of {_MAPS:,} maps, equal values", seconds_per_call(in_batches, seconds=1), "pysaliency", baseline_s
        )


def _auc(maps: torch.Tensor, gaze: torch.Tensor) -> torch.Tensor:
    return Ranking(maps, gaze).auc()


def _in_batches(metric: Callable, maps: torch.Tensor, gaze: torch.Tensor) -> torch.Tensor:
    """As evaluation calls it: 8 windows of 32 steps at a time."""
    return torch.cat([metric(*batch) for batch in zip(maps.split(256), gaze.split(256), strict=True)])
