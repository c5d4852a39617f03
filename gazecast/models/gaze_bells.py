"""Where gaze goes next, given where it has been, more sharply than any map: a few bells for each step."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core import maps
from gazecast.core.density import Bells
from gazecast.models.baselines import latest_gaze
from gazecast.models.layers import ReadOut

HIDDEN = 192
_LAYERS = 3
_BINS = 28  # of the past: single steps at first, then ever longer means, which suits a tracker of any rate
_SPANS = (2, 4, 8, 24, 80, 256)  # steps, whose running means are anchors
_ANCHORS = len(_SPANS) + 1  # with the frame's centre
_KNOTS = 10
_UNIT = 0.004  # of the frame; distances are linear below it, and logarithmic above
_LEAST_SPREAD = 5e-4


class Trail(NamedTuple):
    state: Tensor  # [batch, HIDDEN]
    latest: Tensor  # [batch, 2, 1]
    anchors: Tensor  # [batch, 2, anchors], from the latest gaze


class TrailEncoder(nn.Module):
    """Reads the offsets of past gaze from the latest, and its velocities."""

    members: Tensor

    def __init__(self, history: int) -> None:
        super().__init__()
        edges, back = np.unique(np.r_[0, np.geomspace(1, history, _BINS).round()])[:, None], np.arange(history)
        members = np.r_[(edges[:-1] <= back) & (back < edges[1:]), back < np.array(_SPANS)[:, None]]
        self.register_buffer("members", torch.tensor(members / members.sum(1, keepdims=True)).T.float(), False)
        self._bins = len(edges) - 1
        self.embed = nn.Linear(4 * (self._bins + _ANCHORS) + 3 * (self._bins - 1) - 1, HIDDEN)
        self.layers = nn.ModuleList(nn.Linear(HIDDEN, HIDDEN) for _ in range(_LAYERS))

    def forward(self, past_gaze: Tensor) -> Trail:
        latest = latest_gaze(past_gaze)[0].nan_to_num(0.5)[..., None]
        offsets = past_gaze.mT - latest
        seen = maps.is_valid(past_gaze).float() @ self.members  # the share of each bin and span
        means = offsets.nan_to_num() @ self.members / seen.clamp_min(1e-6)[:, None]
        binned, running = means.split([self._bins, len(_SPANS)], 2)
        anchors = torch.cat([running, 0.5 - latest], 2)
        are_both_seen = seen[:, None, 1 : self._bins].minimum(seen[:, None, : self._bins - 1]).sign()
        vectors = torch.cat([binned, anchors, binned.diff() * are_both_seen], 2)
        distances = torch.cat([vectors, vectors.square().sum(1, keepdim=True).sqrt()], 1)
        state = self.embed(torch.cat([(distances / _UNIT).asinh().flatten(1) / 2, seen], 1))
        for layer in self.layers:
            state = state + layer(functional.silu(state))
        return Trail(state, latest, anchors)


class BellHead(nn.Module):
    """Starts as bells on the latest gaze that widen with the step. A bell may lean towards an anchor, or away."""

    basis: Tensor
    start: Tensor

    def __init__(self, output_length: int, count: int) -> None:
        super().__init__()
        self._count = count
        by_bell = torch.zeros(_KNOTS, 5 + _ANCHORS, count)  # log share, offset, log spread, leanings
        by_bell[:, 3:5] = 1.8 * (torch.linspace(0, 1, _KNOTS)[:, None, None] + torch.linspace(0, 1.5, count)) - 7
        start = torch.cat([torch.linspace(-5, -1, _KNOTS)[:, None], by_bell.flatten(1)], 1)
        self.read = ReadOut(HIDDEN, start.numel())
        self.register_buffer("start", start, persistent=False)
        self.register_buffer("basis", maps.step_basis(output_length, _KNOTS), persistent=False)

    def forward(self, trail: Trail, steps: Tensor) -> Bells:
        learnt = functional.linear(functional.silu(trail.state), self.read.weight.flatten(1), self.read.bias)
        at_steps = self.basis[steps] @ self.start.add(learnt.unflatten(1, self.start.shape), alpha=0.3)
        shares = at_steps[..., : 1 + self._count].softmax(-1)
        by_bell = at_steps[..., 1 + self._count :].unflatten(-1, (-1, self._count))
        offset, log_spread, leanings = by_bell.split([2, 2, _ANCHORS], -2)
        centre = trail.latest[:, None] + _UNIT * offset.clamp(-6, 6).sinh() + trail.anchors[:, None] @ leanings
        spread = log_spread.clamp_max(0).exp() + _LEAST_SPREAD
        return Bells(shares[..., 1:], centre.clamp(0, 1), spread, shares[..., 0].clamp_min(1e-6))
