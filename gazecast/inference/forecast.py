"""What a stream of a gaze run answers with."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Real

import numpy as np
import torch

from gazecast.core import maps
from gazecast.core.density import BOX_PROBABILITY, Density
from gazecast.core.errors import GazecastError

_LARGEST_REGION = 1024  # cells on a side


def step_ahead(seconds: float, fps: float, horizon: int) -> float:
    """The step, whole or not, that a lead falls on."""
    if not (isinstance(seconds, Real) and 0 <= seconds * fps <= horizon - 1 + 1e-6):
        raise GazecastError(
            f"this run sees from 0 to {(horizon - 1) / fps:.4g} seconds ahead, not {seconds}; "
            "for more, train with a larger model.horizon or a lower --fps"
        )
    return min(float(seconds * fps), horizon - 1)


class Forecast:
    """Where gaze will be from `time_s` on. Places are x, y in 0-1 from the top left of the frame at that time."""

    def __init__(self, density: Density, time_s: float, fps: float, horizon: int) -> None:
        self.time_s = time_s
        self._density, self._fps, self._horizon = density, fps, horizon

    @torch.inference_mode()
    def at(self, seconds: float) -> np.ndarray:
        """x and y so many seconds ahead: the spatial median, which has the least expected distance to the gaze."""
        return self._ahead(seconds).point()[0].numpy()

    @torch.inference_mode()
    def box(self, seconds: float, probability: float = BOX_PROBABILITY) -> np.ndarray:
        """Left, top, right and bottom of the box around that point which holds the gaze with that probability."""
        density = self._ahead(seconds)
        return density.box(density.point(), _checked_probability(probability))[0].numpy()

    def log_prob(self, xy: Sequence[float] | np.ndarray, seconds: float) -> np.ndarray:
        """The log density at places `[..., 2]`. A uniform one would give 0; off the frame it is minus infinity."""
        try:
            places = np.array(xy, np.float32)
            on_frame = ((places >= 0) & (places <= 1)).reshape(*places.shape[:-1], 2).all(-1)
        except (TypeError, ValueError) as error:
            raise GazecastError("places are x and y in 0-1, as an array [..., 2]") from error
        values = self._ahead(seconds).log_prob(torch.from_numpy(places).view(-1, 2)).view(on_frame.shape).numpy()
        return np.where(np.isnan(places).any(-1), np.nan, np.where(on_frame, values, -np.inf))[()]

    @cached_property
    def points(self) -> np.ndarray:
        """`[steps, 2]`: the point at each step."""
        return self._density.point()[0].numpy()

    @cached_property
    def log_density(self) -> np.ndarray:
        """`[steps, 64, 64]`: the log of the probability of each cell."""
        return np.asarray(np.log(self.density))

    @cached_property
    def density(self) -> np.ndarray:
        return self._density.grid()[0].numpy()

    @cached_property
    def peaks(self) -> np.ndarray:
        return maps.peak(torch.from_numpy(self.density)).numpy()

    def region(self, probability: float = 0.9, size: int = maps.SIZE) -> np.ndarray:
        """`[steps, size, size]`, true in the smallest region that holds the gaze with that probability."""
        probability = _checked_probability(probability)
        if size not in range(maps.SIZE, _LARGEST_REGION + 1, maps.SIZE):
            raise GazecastError(f"a region's size is a multiple of {maps.SIZE} up to {_LARGEST_REGION}, not {size}")
        cells = self._density.grid(int(size))[0]
        return (cells >= maps.region_threshold(cells, probability)[:, None, None]).numpy()

    def _ahead(self, seconds: float) -> Density:
        return self._density.at_step(step_ahead(seconds, self._fps, self._horizon))


def _checked_probability(probability: float) -> float:
    if not (isinstance(probability, Real) and 0 < probability < 1):
        raise GazecastError(f"a region's probability lies between 0 and 1, not at {probability}")
    return float(probability)
