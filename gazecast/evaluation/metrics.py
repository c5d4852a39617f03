"""Scores of single gaze samples. Maps are `[..., 64, 64]` and places `[..., 2]`; leading axes broadcast."""

from typing import NamedTuple

import torch
from torch import Tensor

from gazecast.core import maps
from gazecast.core.maps import CELLS, SIZE


class Truth(NamedTuple):
    gaze: Tensor  # [batch, steps, 2]
    crowd: Tensor  # [batch, steps, observers, 2]
    fov_deg: Tensor  # [batch, 1, 2]; NaN if unknown
    aspect: Tensor  # [batch, 1]
    in_saccade: Tensor  # [batch, 1]; 1 where gaze is in a saccade at step 0
    gaze_counts: Tensor  # [64, 64], over the scored split
    log_prior: Tensor  # [64, 64]


def at_gaze(values: Tensor, gaze: Tensor) -> Tensor:
    return maps.value_at(values.expand(*gaze.shape[:-1], SIZE, SIZE), gaze)


class Ranking:
    """How the gazed cell compares with each cell."""

    def __init__(self, values: Tensor, gaze: Tensor) -> None:
        self._signs = (at_gaze(values, gaze)[..., None] - values.flatten(-2)).sign_()  # 1 where it is higher

    def auc(self) -> Tensor:
        """The share of cells below the gazed one; ties count half."""
        return 0.5 + 0.5 * self._signs.mean(-1)

    def shuffled_auc(self, gaze_counts: Tensor, crowd: Tensor) -> Tensor:
        """Against the gaze on all other frames: `gaze_counts` `[64, 64]` less this frame's `crowd` `[..., n, 2]`."""
        valid = maps.is_valid(crowd)
        own = (self._signs.gather(-1, maps.flat_cell_of(crowd)) * valid).sum(-1)
        others = (gaze_counts.sum() - valid.sum(-1)).clamp_min(1)
        return 0.5 + 0.5 * (self._signs @ gaze_counts.flatten() - own) / others

    def average_precision(self) -> Tensor:
        """Area under precision-recall with the gazed cell as the one positive: 1 over the cells at least as high."""
        return 1 / (CELLS - self._signs.clamp_min(0).sum(-1))


def nss(values: Tensor, gaze: Tensor) -> Tensor:
    centred = values - values.mean((-2, -1), keepdim=True)
    spread = torch.linalg.vector_norm(centred.flatten(-2), dim=-1) / SIZE
    return torch.where(spread > 1e-9, at_gaze(centred, gaze) / spread, 0)


def information_gain_bits(densities: Tensor, log_prior: Tensor, gaze: Tensor) -> Tensor:
    return (at_gaze(densities, gaze).log() - at_gaze(log_prior, gaze)) / torch.tensor(2.0).log()


def angle_deg(first: Tensor, second: Tensor, fov_deg: Tensor) -> Tensor:
    """The angle between two places, seen through a pinhole with the field of view `[..., 2]`."""
    half_extent = (fov_deg / 2).deg2rad().tan()
    rays = [torch.nn.functional.pad((2 * place - 1) * half_extent, (0, 1), value=1) for place in (first, second)]
    return torch.atan2(torch.linalg.cross(*rays).norm(dim=-1), (rays[0] * rays[1]).sum(-1)).rad2deg()


def percent_of_diagonal(first: Tensor, second: Tensor, aspect: Tensor) -> Tensor:
    across, down = (first - second).unbind(-1)
    return 100 * torch.hypot(across * aspect, down) / (aspect.square() + 1).sqrt()


def region(densities: Tensor, gaze: Tensor, probability: float) -> tuple[Tensor, Tensor]:
    """The area of the smallest region with that probability, as a share of the frame, and whether gaze is in it."""
    threshold = maps.region_threshold(densities, probability)
    below = (threshold[..., None, None] - densities).sign_().clamp_min_(0).mean((-2, -1))
    return 1 - below, (at_gaze(densities, gaze) >= threshold).float()
