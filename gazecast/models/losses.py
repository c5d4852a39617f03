"""The losses on gaze maps and bells."""

import numpy as np
import torch
from torch import Tensor

from gazecast.core import maps
from gazecast.core.batch import Loss
from gazecast.core.density import Bells, Density

_SAMPLED_STEPS = 6  # neighbouring steps say much the same, so a few stand for all


def spread_steps(first: int, end: int, random: np.random.Generator | None = None) -> np.ndarray:
    """One step from each of a few equal parts of a range: a random one, or else the middle one."""
    phases = random.random(_SAMPLED_STEPS) if random else 0.5
    return (first + (np.arange(_SAMPLED_STEPS) + phases) * (end - first) / _SAMPLED_STEPS).astype(np.int64)


def gaze_loss(log_maps: Tensor, crowd: Tensor, sigma_cells: tuple[float, float] = (1, 1)) -> Loss:
    """Cross-entropy against a bell around each valid place in `crowd`, `[batch, steps, observers, 2]`.

    It differs from the KL divergence by a constant.
    """
    with torch.autocast(log_maps.device.type, enabled=False):
        valid, places = maps.is_valid(crowd), crowd.nan_to_num()
        across, down = (maps.bell(places[..., axis], sigma_cells[axis] / maps.SIZE) for axis in (0, 1))
        log_likelihoods = ((down @ maps.normalised(log_maps)) * across).sum(-1)
        return Loss.of(-log_likelihoods, valid)


def bell_loss(bells: Bells, log_maps: Tensor | None, gaze: Tensor) -> Loss:
    """Minus the log density at each valid place in `gaze`, `[batch, steps, 2]`. Without maps, the rest is uniform."""
    with torch.autocast(gaze.device.type, enabled=False):
        log_maps = gaze.new_zeros(maps.SIZE, maps.SIZE) if log_maps is None else log_maps.detach()
        return Loss.of(-Density(maps.probabilities(log_maps), bells).log_prob(gaze.nan_to_num()), maps.is_valid(gaze))
