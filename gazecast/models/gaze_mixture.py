"""Where gaze goes next, given where it has been: a mixture of Gaussians and the prior."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gazecast.core import maps
from gazecast.models.baselines import latest_gaze
from gazecast.models.layers import ReadOut

_RECENT = 16  # steps that are seen one by one
_SPANS = (3, 8, 24, 80, 256)  # steps that are seen as running means and spreads
_ANCHORS = len(_SPANS) + 2  # with the latest gaze and the prior's mean
_COMPONENTS = 5
_KNOTS = 7
_PER_COMPONENT = (1, 2, 2, _ANCHORS)  # weight, offset, log spread, anchor weights


class GazeSummary(NamedTuple):
    features: Tensor  # [batch, SUMMARY_SIZE]; relative to the latest gaze, so a shift of the frame changes nothing
    anchors: Tensor  # [batch, anchors, 2]; the latest gaze first


SUMMARY_SIZE = 3 * _RECENT + 2 * _ANCHORS + 3 * len(_SPANS) + 1


def summarise_gaze(past: Tensor, log_prior: Tensor) -> GazeSummary:
    device = past.device
    prior, axis = maps.normalised(log_prior[:, 0]).exp(), maps.centres(maps.SIZE, device)
    prior_mean = torch.stack([(prior.sum(1) * axis).sum(1), (prior.sum(2) * axis).sum(1)], 1)
    latest, age = latest_gaze(past)
    latest = torch.where(latest.isnan(), prior_mean, latest)

    valid = maps.is_valid(past)[..., None].float()
    offsets = (past - latest[:, None]).nan_to_num()
    moments = torch.cat([valid, offsets, offsets.square()], -1)
    counts, sums, squares = torch.stack([moments[:, :span].sum(1) for span in _SPANS], 1).split([1, 2, 2], -1)
    means = sums / counts.clamp_min(1)
    spreads = (squares / counts.clamp_min(1) - means.square()).clamp_min(0).sqrt()
    anchors = torch.cat([torch.zeros_like(means[:, :1]), means, (prior_mean - latest)[:, None]], 1)

    distances = torch.cat([offsets[:, :_RECENT], anchors, spreads], 1).flatten(1)
    amounts = torch.cat([counts[..., 0], age[:, None].float()], 1).log1p() / 3
    features = torch.cat([(30 * distances).asinh() / 2, valid[:, :_RECENT, 0], amounts], 1)
    return GazeSummary(features, anchors + latest[:, None])


class GazeMixture(nn.Module):
    """Starts as the last-gaze baseline does: bells around the latest gaze that widen with the step."""

    basis: Tensor
    start: Tensor

    def __init__(self, output_length: int, hidden: int, context: int) -> None:
        super().__init__()
        self.embed = nn.Linear(SUMMARY_SIZE, hidden)
        self.context = nn.Linear(context, hidden) if context else None
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU(), nn.Linear(hidden, hidden))
        self.head = ReadOut(hidden, _KNOTS * (_COMPONENTS * sum(_PER_COMPONENT) + 1))
        self.register_buffer("basis", maps.step_basis(output_length, _KNOTS), persistent=False)
        self.register_buffer("start", _starting_components(), persistent=False)

    def state(self, summary: GazeSummary, context: Tensor | None = None) -> Tensor:
        """`context` describes the scene around the latest gaze."""
        state = self.embed(summary.features)
        if context is not None and self.context is not None:
            state = state + self.context(context)
        return nn.functional.silu(state + self.mix(state))

    def forward(self, state: Tensor, summary: GazeSummary, log_prior: Tensor, steps: Tensor) -> Tensor:
        """Log densities `[batch, len(steps), 64, 64]`."""
        at_steps = self.basis[steps] @ (
            0.3 * self.head(state[..., None, None]).reshape(-1, *self.start.shape) + self.start
        )
        components = at_steps[..., 1:].unflatten(-1, (_COMPONENTS, -1))
        weight, offset, log_spread, anchor_weight = components.split(_PER_COMPONENT, -1)
        mean = anchor_weight.softmax(-1) @ summary.anchors[:, None] + 0.1 * offset
        across, down = maps.bell(mean, log_spread.clamp_max(1).exp()[..., None] + 0.15 / maps.SIZE).unbind(-2)
        shares = torch.cat([at_steps[..., :1, None], weight], 2).softmax(2)
        bells = (down * shares[:, :, 1:]).transpose(-1, -2) @ across
        return torch.addcmul(bells, shares[:, :, :1] + 1e-4, maps.normalised(log_prior).exp()).log()


def _starting_components() -> Tensor:
    """`[knots, outputs]`: later knots and later components are wider and lean less on the latest gaze."""
    reach = torch.linspace(0, 1, _KNOTS)[:, None] + torch.linspace(0, 1.5, _COMPONENTS)
    components = torch.zeros(_KNOTS, _COMPONENTS, sum(_PER_COMPONENT))
    components[..., 3:5] = (1.6 * reach - 5.5)[..., None]
    components[..., 5] = 7 - 2.5 * reach
    return torch.cat([torch.linspace(-3, 0, _KNOTS)[:, None], components.flatten(1)], 1)
