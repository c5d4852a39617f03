"""The maps that each arm draws around a place."""

import numpy as np
import torch
from torch import Tensor

from gazecast.core import maps
from gazecast.core.devices import to_device
from gazecast.data.splits import Split
from gazecast.data.store import Store
from gazecast.models.activity.interface import MAP_SIZE

CENTRE = (0.5, 0.5)
_SIGMA_OF_A_CONSTANT = 0.15


def median_gaze(split: Split) -> tuple[float, float]:
    """Of the training steps: the place of the arm `fixed`."""
    x, y = np.nanmedian(split.store.crowd_at(np.flatnonzero(split.mask("train"))), axis=(0, 1)).tolist()
    return x, y


def tracked_maps(store: Store, positions: np.ndarray, sigma: float, device: torch.device) -> Tensor:
    return drawn_gaze(to_device(store.crowd_at(positions), device), sigma)


def constant_maps(place: tuple[float, float], positions: np.ndarray, device: torch.device) -> Tensor:
    one = drawn_gaze(to_device(np.array([place], np.float32), device), _SIGMA_OF_A_CONSTANT)
    return one.repeat(*positions.shape, 1, 1)


def drawn_gaze(crowd: Tensor, sigma: float) -> Tensor:
    """Densities `[..., MAP_SIZE, MAP_SIZE]` around places `[..., observers, 2]`. Lost gaze is uniform."""
    across, down = maps.bell(crowd.nan_to_num(), sigma, MAP_SIZE).unbind(-2)
    drawn = (down * maps.is_valid(crowd)[..., None]).transpose(-1, -2) @ across + 1e-5
    return drawn / drawn.sum((-2, -1), keepdim=True)
