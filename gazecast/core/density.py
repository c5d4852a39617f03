"""A continuous density of gaze over the frame: bells of any sharpness, and a map for the rest."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gazecast.core import maps

BOX_PROBABILITY = 0.9  # of the boxes in tables and files
_FAR = 30  # spreads; products of tails that are cut here stay clear of subnormal numbers, which are slow
_SOFTNESS = 2.4  # makes a bell's softened distance from its own centre its mean radius
_SMALLEST_BOX, _BOX_SIZES = 5e-4, 8


class Bells(NamedTuple):
    """Each is a logistic distribution on both axes, cut to the frame."""

    share: Tensor  # [..., bells]
    centre: Tensor  # [..., 2, bells]: x, then y
    spread: Tensor  # [..., 2, bells]
    rest: Tensor  # [...]: the share that they leave

    def log_prob(self, places: Tensor) -> Tensor:
        distance = ((places[..., None] - self.centre) / self.spread).abs()
        inside = ((1 - self.centre) / self.spread).sigmoid() - (-self.centre / self.spread).sigmoid()
        by_axis = -distance - 2 * functional.softplus(-distance.clamp_max(_FAR)) - (self.spread * inside).log()
        return (self.share.clamp_min(1e-12).log() + by_axis.sum(-2)).logsumexp(-1)

    def mass_between(self, low: Tensor, high: Tensor) -> Tensor:
        """`[..., 2, bells, intervals]`: what each bell has on each axis in intervals `[..., 2, intervals]`."""
        centre, spread = self.centre[..., None], self.spread[..., None]

        def logistic_mass(low: Tensor | float, high: Tensor | float) -> Tensor:
            """As a product, since a difference of sigmoids loses the tails."""
            under, over = (((gap / spread).clamp(-_FAR, _FAR)).exp() for gap in (low - centre, centre - high))
            return (1 - ((low - high) / spread).clamp_min(-_FAR).exp()) / ((1 + under) * (1 + over))

        return logistic_mass(low[..., None, :], high[..., None, :]) / logistic_mass(0, 1)

    def mass_in(self, low: Tensor, high: Tensor) -> Tensor:
        """`[..., boxes]`: what all have in boxes with the corners `[..., 2, boxes]`."""
        across, down = self.mass_between(low, high).unbind(-3)
        return (self.share[..., None] * across * down).sum(-2)

    def softness(self) -> Tensor:
        return _SOFTNESS * self.spread.square().sum(-2)


class Density(NamedTuple):
    """The leading axes of its parts broadcast. Within a cell, the map's mass is spread evenly."""

    map: Tensor  # [..., 64, 64], which sums to 1
    bells: Bells | None = None

    def each(self, function: Callable[[Tensor], Tensor]) -> "Density":
        """With a function of the leading axes applied to every part."""
        return Density(function(self.map), self.bells and Bells._make(map(function, self.bells)))

    def at_step(self, step: float) -> "Density":
        """From `[batch, steps]` to `[batch]`. Between two steps, the bells move and the maps are mixed."""
        first, share = int(step), step % 1

        def blended(part: Tensor) -> Tensor:
            if part.shape[1] == 1:
                return part[:, 0]
            return part[:, first].lerp(part[:, first + 1], share) if share else part[:, first]

        return self.each(blended)

    def log_prob(self, places: Tensor) -> Tensor:
        """At places `[..., 2]`, in nats over a uniform density."""
        of_map = maps.value_at(self.map.expand(*places.shape[:-1], -1, -1), places).log() - maps.LOG_UNIFORM
        if self.bells is None:
            return of_map
        return torch.logaddexp(of_map + self.bells.rest.log(), self.bells.log_prob(places))

    def grid(self, size: int = maps.SIZE) -> Tensor:
        """`[..., size, size]`: the mass in each cell. `size` is a multiple of the map's."""
        of_map = self.map
        if (factor := size // maps.SIZE) > 1:
            of_map = of_map.repeat_interleave(factor, -1).repeat_interleave(factor, -2) / factor**2
        if self.bells is None:
            return of_map
        edges = torch.arange(size + 1, device=of_map.device)[None] / size
        across, down = self.bells.mass_between(edges[:, :-1], edges[:, 1:]).unbind(-3)
        of_bells = (down * self.bells.share[..., None]).transpose(-1, -2) @ across
        return of_bells.addcmul_(self.bells.rest[..., None, None], of_map)

    def point(self) -> Tensor:
        """`[..., 2]`: the spatial median, which has the least expected distance to the gaze."""
        bells = self.bells
        if bells is None:
            return maps.spatial_median(self.map)
        mass, centroid = maps.blocks(self.map)
        centroid = centroid.expand(*bells.centre.shape[:-1], -1)
        return maps.weighted_median(
            torch.cat([bells.share, bells.rest[..., None] * mass], -1),
            torch.cat([bells.centre, centroid], -1),
            functional.pad(bells.softness(), (0, mass.shape[-1]), value=maps.BLOCK_SOFTNESS),
        )

    def box(self, point: Tensor, probability: float) -> Tensor:
        """`[..., 4]`: left, top, right and bottom of the box around a point, in the frame's shape, with so much."""
        sizes = torch.arange(_BOX_SIZES + 1, device=point.device)
        log_half, growth = torch.full_like(point[..., :1], math.log(_SMALLEST_BOX)), -math.log(_SMALLEST_BOX)
        for is_last in (False, True):  # finds the two sizes that it lies between, and then looks between those
            growth /= _BOX_SIZES
            half = (log_half + growth * sizes).exp()[..., None, :]
            held = self._mass_in((point[..., None] - half).clamp_min(0), (point[..., None] + half).clamp_max(1))
            passed = ((probability - held[..., :-1]) / held.diff().clamp_min(1e-9)).clamp(0, 1).sum(-1, keepdim=True)
            log_half = log_half + growth * (passed if is_last else passed.floor())
        half = log_half.exp()
        return torch.cat([point - half, point + half], -1).clamp(0, 1)

    def _mass_in(self, low: Tensor, high: Tensor) -> Tensor:
        """`[..., boxes]`, of boxes with the corners `[..., 2, boxes]`."""
        cell = torch.arange(maps.SIZE, device=low.device)
        below_high, below_low = (((maps.SIZE * edge)[..., None] - cell).clamp_(0, 1) for edge in (high, low))
        across, down = below_high.sub_(below_low).unbind(-3)
        of_map = ((down @ self.map) * across).sum(-1)
        if self.bells is None:
            return of_map
        return self.bells.rest[..., None] * of_map + self.bells.mass_in(low, high)


class Sharpened(NamedTuple):
    """What a model with bells gives, before it is calibrated."""

    bells: Bells
    log_maps: Tensor | None  # for their rest, of any offset and temperature; without them, that is the prior's
