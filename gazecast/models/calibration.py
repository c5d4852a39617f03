"""Turning any map into a density."""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn

from gazecast.core import maps


class Calibration(nn.Module):
    """A temperature and a floor for each step. The floor is a share of another density; at 1 it replaces the map."""

    temperature: Tensor
    floor: Tensor

    def __init__(self, horizon: int) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.ones(horizon))
        self.register_buffer("floor", torch.zeros(horizon))

    @property
    def falls_back(self) -> bool:
        return bool((self.floor == 1).all())

    def forward(self, log_maps: Tensor, log_floor: Tensor | None = None) -> Tensor:
        """Log densities. The floor is uniform unless `log_floor` is given."""
        steps = log_maps.shape[-3]
        own = maps.normalised(log_maps / self.temperature[:steps, None, None]).clamp_min(-60).exp()
        under = 1 / maps.CELLS if log_floor is None else log_floor.exp()
        share = self.floor[:steps, None, None]
        return torch.addcmul(share * under, 1 - share, own).log()


class Calibrated(nn.Module):
    """Holds a calibration for each of its named outputs."""

    def __init__(self, names: Iterable[str], horizon: int) -> None:
        super().__init__()
        self.calibration = nn.ModuleDict({name: Calibration(horizon) for name in names})

    def calibration_of(self, name: str) -> Calibration:
        return cast(Calibration, self.calibration[name])
