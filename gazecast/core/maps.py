"""Operations on maps `[..., 64, 64]` and on places `[..., 2]` (x, y in 0-1)."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

SIZE = 64
CELLS = SIZE * SIZE
LOG_UNIFORM = -math.log(CELLS)
BLOCK_SOFTNESS = SIZE**-2  # about the variance within a block
_IN_BLOCK = ((torch.arange(4) - 1.5) / SIZE).expand(4, 4)
_BLOCK_MOMENTS = torch.stack([torch.ones(4, 4), _IN_BLOCK, _IN_BLOCK.T])[:, None]  # mass; x and y from its centre
_BLOCK_CENTRES = (torch.cartesian_prod(torch.arange(16), torch.arange(16)).T.flip(0) + 0.5) / 16


def normalised(log_maps: Tensor) -> Tensor:
    """Log densities from log maps of any offset."""
    return log_maps.float().flatten(-2).log_softmax(-1).reshape(log_maps.shape)


def probabilities(log_maps: Tensor) -> Tensor:
    """Densities from log maps of any offset. No cell is 0."""
    return log_maps.float().flatten(-2).softmax(-1).clamp_min_(1e-26).reshape(log_maps.shape)


def min_max(maps: Tensor) -> Tensor:
    low, high = maps.amin((-2, -1), keepdim=True), maps.amax((-2, -1), keepdim=True)
    return (maps - low) / (high - low).clamp_min(1e-12)


def is_valid(places: Tensor) -> Tensor:
    return ~places[..., 0].isnan()


def cell_of(places: Tensor) -> Tensor:
    """Column and row `[..., 2]`. Absent places give cell 0, so mask them."""
    return (places.nan_to_num() * SIZE).long().clamp(0, SIZE - 1)


def flat_cell_of(places: Tensor) -> Tensor:
    column, row = cell_of(places).unbind(-1)
    return row * SIZE + column


def value_at(maps: Tensor, places: Tensor) -> Tensor:
    return maps.flatten(-2).gather(-1, flat_cell_of(places)[..., None])[..., 0]


def centres(size: int, device: torch.device) -> Tensor:
    return (torch.arange(size, device=device) + 0.5) / size


def bell(centre: Tensor, sigma: Tensor | float, size: int = SIZE) -> Tensor:
    """One axis `[..., size]` of a Gaussian that sums to 1 over the frame. Both arguments are in 0-1 units."""
    exponent = -0.5 * ((centres(size, centre.device) - centre[..., None]) / sigma).square()
    # Cutting the far tail keeps products clear of subnormal numbers, which are slow on CPUs.
    return exponent.log_softmax(-1).clamp_min(-30).exp()


def blurred(maps: Tensor, sigma_cells: float) -> Tensor:
    """Spread each cell's mass as a Gaussian, losing none at the border."""
    size = maps.shape[-1]
    spread = bell(centres(size, maps.device), sigma_cells / size, size)
    return spread.T @ maps @ spread


def peak(maps: Tensor) -> Tensor:
    index = maps.flatten(-2).argmax(-1)
    return (torch.stack([index % SIZE, index // SIZE], -1) + 0.5) / SIZE


def spatial_median(densities: Tensor) -> Tensor:
    """The place with the least expected distance."""
    return weighted_median(*blocks(densities), BLOCK_SOFTNESS)


def blocks(densities: Tensor) -> tuple[Tensor, Tensor]:
    """The mass `[..., 256]` and the centroid `[..., 2, 256]` of each block of 4x4 cells."""
    moments = functional.conv2d(densities.reshape(-1, 1, SIZE, SIZE), _BLOCK_MOMENTS.to(densities.device), stride=4)
    mass, offsets = moments.reshape(*densities.shape[:-2], 3, -1).split([1, 2], -2)
    mass = mass + 1e-12
    return mass[..., 0, :], offsets / mass + _BLOCK_CENTRES.to(densities.device)


def weighted_median(mass: Tensor, places: Tensor, softness: Tensor | float) -> Tensor:
    """Weiszfeld's iteration over places `[..., 2, n]`. `softness` `[..., n]` is added to each squared distance."""
    if places.is_cpu and not torch.compiler.is_exporting():  # NumPy's small calls are quicker
        return torch.from_numpy(_weiszfeld(mass.numpy(), places.numpy(), np.asarray(softness, np.float32)))
    return _weiszfeld(mass, places, softness)  # type: ignore[no-any-return]


def _weiszfeld(mass: Any, places: Any, softness: Any) -> Any:
    """For tensors or arrays."""
    weights = mass
    for _ in range(10):
        median = (places @ weights[..., None]) / weights.sum(-1)[..., None, None]
        squares = places - median
        squares *= squares
        weights = mass / (squares[..., 0, :] + squares[..., 1, :] + softness) ** 0.5
    return median[..., 0]


def ascending(flat_maps: Tensor) -> Tensor:
    """Each map's values in order. On a CPU, NumPy's vectorised sort is many times quicker than torch's."""
    if flat_maps.device.type == "cpu":
        return torch.from_numpy(np.sort(flat_maps.numpy(), axis=-1))
    return flat_maps.sort(-1).values


def region_threshold(densities: Tensor, probability: float) -> Tensor:
    """The lowest density inside the smallest region that holds `probability`."""
    ordered = ascending(densities.flatten(-2)).view(densities.shape)
    outside = torch.full_like(ordered[..., 0, :1], 1 - probability)

    def first_beyond(totals: Tensor) -> Tensor:
        return torch.searchsorted(totals, outside, right=True).clamp_max(totals.shape[-1] - 1)

    # By rows and then within one, as a running total of all cells is slow.
    row_masses = ordered.sum(-1)
    totals = row_masses.cumsum(-1)
    row = first_beyond(totals)
    cells = ordered.gather(-2, row[..., None].expand(*row.shape, ordered.shape[-1]))[..., 0, :]
    return cells.gather(-1, first_beyond((totals - row_masses).gather(-1, row) + cells.cumsum(-1)))[..., 0]


def step_basis(steps: int, knots: int) -> Tensor:
    """Weights `[steps, knots]` that interpolate values at knots over the log of the step. Step 0 has its own knot."""
    place = torch.arange(steps).clamp_min(1).log() / math.log(max(steps - 1, 2)) * (knots - 2) + 1
    place[0] = 0
    return (1 - (place[:, None] - torch.arange(knots)).abs()).clamp_min(0)
