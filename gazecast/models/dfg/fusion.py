"""Fusing DFG's two pathways into one map."""

import torch
from torch import Tensor, nn

from gazecast.core.maps import min_max, normalised
from gazecast.models.settings import FusionRule

_TINY = 1e-6
_LOG_RANGE = 4.0  # a sum of min-maxed log maps starts at about a density's contrast


class Fusion(nn.Module):
    """Takes the log maps of DFG-G and DFG-P, `[batch, len(steps), 64, 64]`, and gives a log map."""

    def __init__(self, output_length: int, initial_weight: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((output_length, 2, 1, 1), initial_weight))

    def forward(self, saliency: Tensor, prior: Tensor, steps: Tensor, rule: FusionRule = "learned") -> Tensor:
        match rule:
            case "learned":
                weight = self.weight[steps]
                return torch.addcmul(weight[:, 0] * saliency, weight[:, 1], prior)
            case "sum":  # the paper
                return sum_of_scaled(saliency, prior)
            case "log-sum":  # the authors' code
                return _LOG_RANGE * (min_max(saliency) + min_max(prior))
            case "product":
                return saliency + prior
            case "max":
                return (torch.maximum(_scaled(saliency), _scaled(prior)) + _TINY).log()
            case "dfg-g":
                return saliency
            case "dfg-p":
                return prior


def sum_of_scaled(first: Tensor, second: Tensor) -> Tensor:
    return (_scaled(first) + _scaled(second) + _TINY).log()


def _scaled(log_maps: Tensor) -> Tensor:
    return min_max(normalised(log_maps).exp())
