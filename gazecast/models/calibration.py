"""Turning any map into a density."""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn

from gazecast.core import maps
from gazecast.core.density import Bells, Density


class Calibration(nn.Module):
    """A temperature and a floor for each step. The floor is a share of another density; at 1 it replaces the map."""

    temperature: Tensor
    floor: Tensor

    def __init__(self, horizon: int) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.ones(horizon))
        self.register_buffer("floor", torch.zeros(horizon))
        self.falls_back = False  # kept beside the floor, as a graph may not wait for the device to tell
        self.register_load_state_dict_post_hook(_note_fallback)

    def forward(self, log_maps: Tensor, under: Tensor | None = None, steps: Tensor | None = None) -> Density:
        """At `steps`, by default the first few. The floor is a share of the density `under`, by default uniform."""
        chosen = slice(log_maps.shape[-3]) if steps is None else steps
        return Density(_floored(log_maps, self.temperature[chosen], under, self.floor[chosen]))

    def with_bells(self, bells: Bells, log_maps: Tensor | None, prior: Tensor) -> Density:
        """The floor is the prior, which also has the bells' rest unless there are maps for that."""
        steps = bells.rest.shape[1]
        floor = self.floor[:steps]
        kept = 1 - floor
        bells = Bells(kept[:, None] * bells.share, bells.centre, bells.spread, floor.addcmul(kept, bells.rest))
        if log_maps is None:
            return Density(prior[None, None], bells)
        return Density(_floored(log_maps, self.temperature[:steps], prior, floor / bells.rest), bells)


def _floored(log_maps: Tensor, temperature: Tensor, under: Tensor | None, floor: Tensor) -> Tensor:
    own, share = maps.probabilities(log_maps / temperature[:, None, None]), floor[..., None, None]
    own *= 1 - share
    return own.add_(share / maps.CELLS) if under is None else own.addcmul_(share, under)


def _note_fallback(calibration: Calibration, _: object) -> None:
    calibration.falls_back = bool((calibration.floor == 1).all())


class Calibrated(nn.Module):
    """Holds a calibration for each of its named outputs."""

    def __init__(self, names: Iterable[str], horizon: int) -> None:
        super().__init__()
        self.calibration = nn.ModuleDict({name: Calibration(horizon) for name in names})

    def calibration_of(self, name: str) -> Calibration:
        return cast(Calibration, self.calibration[name])
