"""Least squares from features to the gaze map, and the integration of cues."""

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor

from gazecast.core import maps
from tasks.cues.sample import Sample, from_grid

_PENALTIES = (1e-2, 1e-1, 1, 10, 100, 1000)


def regress(features: Tensor, targets: Tensor, training: Tensor, validation: Tensor) -> Tensor:
    """Predicted `targets` for every step. A pseudo-inverse overfits, so a ridge is chosen on validation steps."""
    known, wanted = features[training].double().numpy(), targets[training].numpy()
    scale = max(1e-12, known.var(0).sum() * len(known) / min(known.shape))  # the mean squared singular value
    fits = [Ridge(penalty * scale).fit(known, wanted) for penalty in _PENALTIES]
    best = max(
        fits, key=lambda fit: -np.square(fit.predict(features[validation].numpy()) - targets[validation].numpy()).sum()
    )
    return torch.from_numpy(best.predict(features.numpy())).float()


def regress_gaze(features: Tensor, sample: Sample) -> Tensor:
    """Maps `[steps, 64, 64]`"""
    indices = (torch.from_numpy(sample.indices(role)) for role in ("train", "val"))
    return from_grid(regress(features, sample.grid_gaze(1), *indices).clamp_min(0))


def integrate(log_maps: Tensor, gaze: Tensor) -> Tensor:
    """The non-negative weights of the product of cues `[cues, steps, 64, 64]` under which `gaze` is most likely.

    Each cue alone is such a product, so on the fitted steps none does better.
    """
    valid, flat = maps.is_valid(gaze), log_maps.flatten(2)
    at_gaze = (flat.gather(2, maps.flat_cell_of(gaze).expand(len(flat), -1, -1)) * valid).sum((1, 2)) / valid.sum()
    shares, pooled = valid.sum(1) / valid.sum(), log_maps[..., ::2, ::2].flatten(2)  # smooth maps need no more cells
    roots = torch.full((len(flat),), 0.5, requires_grad=True)
    optimiser = torch.optim.LBFGS([roots], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        weights = roots.square()
        total = shares @ torch.tensordot(weights, pooled, 1).logsumexp(1) - weights @ at_gaze + 0.01 * weights @ weights
        total.backward()
        return total

    optimiser.step(loss)
    return roots.detach().square()
