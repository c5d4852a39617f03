"""The maps through which gaze enters a classifier, and the crop that they choose."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gazecast.core import maps
from gazecast.core.devices import to_device
from gazecast.models.activity.interface import MAP_SIZE

CENTRE = (0.5, 0.5)
SIGMA_ON_TOKENS = 0.1  # of tracked gaze
_SIGMA_OF_A_CONSTANT = 0.15
_CROP = 0.5  # of the frame's shorter side
_CROP_PLACES = 32  # on each axis; few enough that similar maps share their crops


def drawn_gaze(crowd: Tensor, sigma: float) -> Tensor:
    """Densities `[..., MAP_SIZE, MAP_SIZE]` around places `[..., observers, 2]`. Lost gaze is uniform."""
    across, down = maps.bell(crowd.nan_to_num(), sigma, MAP_SIZE).unbind(-2)
    drawn = (down * maps.is_valid(crowd)[..., None]).transpose(-1, -2) @ across + 1e-5
    return drawn / drawn.sum((-2, -1), keepdim=True)


def constant_maps(place: tuple[float, float] | None, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """By default at the centre."""
    one = drawn_gaze(to_device(np.array([place or CENTRE], np.float32), device), _SIGMA_OF_A_CONSTANT)
    return one.repeat(*shape, 1, 1)


def coarse(densities: Tensor) -> Tensor:
    """A gaze model's maps `[batch, steps, 64, 64]` as a classifier takes them."""
    return functional.avg_pool2d(densities, maps.SIZE // MAP_SIZE, divisor_override=1).half()


def gathering_places(gaze_maps: Tensor) -> Tensor:
    """`[batch, 2]`, in 0-1: the mean of each sharpened map."""
    weights = maps.normalised(3 * (gaze_maps + 1e-6).log()).exp()
    axis = maps.centres(weights.shape[-1], weights.device)
    return torch.stack([weights.sum(1) @ axis, weights.sum(2) @ axis], -1).float()


def crop_places(gaze_maps: Tensor) -> np.ndarray:
    return np.asarray((gathering_places(gaze_maps).cpu().numpy() * _CROP_PLACES).round() / _CROP_PLACES)


def size_to_crop(aspect: float, side: int) -> tuple[int, int]:
    """The width and height of the frames from which crops of `side` pixels are cut."""
    return round(side / _CROP * max(1, aspect)), round(side / _CROP * max(1, 1 / aspect))


def cropped(clip: np.ndarray, place: np.ndarray, side: int) -> np.ndarray:
    """The square of `[frames, height, width, 3]` that is nearest to being centred on a place."""
    size = np.array(clip.shape[2:0:-1])
    left, top = (place * size - side / 2).round().clip(0, size - side).astype(int)
    return clip[:, top : top + side, left : left + side]
