"""What a user could do with no model: `center`, `prior`, `last-gaze`, `hold` and `velocity`."""

from itertools import pairwise, product

import torch
from torch import Tensor, nn

from gazecast.core import maps
from gazecast.core.batch import Batch
from gazecast.core.density import Density
from gazecast.core.maps import CELLS, LOG_UNIFORM, SIZE
from gazecast.models.calibration import Calibrated
from gazecast.models.predictor import Predictor

_REACH = 2 * SIZE - 1  # displacements run from -63 to 63 cells
_VELOCITY_SPAN_S = 0.01  # over less, a fast tracker's noise would pass for motion


def centre_gaussian(device: torch.device) -> Tensor:
    offsets = (maps.centres(SIZE, device) - 0.5).square()
    return maps.normalised(-(offsets[:, None] + offsets) / (2 * 0.2**2))


def fit_prior(training: Tensor, validation: Tensor) -> Tensor:
    """The log density of the training counts under the blur, temperature and floor that validate best."""
    candidates = []
    for sigma in (1, 1.5, 2, 3, 4, 6, 9):
        log_blurred = maps.blurred(training / training.sum(), sigma).add(1e-9).log()
        for power, floor in product((0.7, 0.85, 1, 1.15), (0.002, 0.01, 0.03, 0.1, 0.3)):
            candidates.append(((1 - floor) * maps.normalised(power * log_blurred).exp() + floor / CELLS).log())
    stacked = torch.stack(candidates)
    return stacked[(stacked * validation).sum((1, 2)).argmax()].clone()


def latest_gaze(past_gaze: Tensor) -> tuple[Tensor, Tensor]:
    """The latest valid place `[batch, 2]` (NaN if there is none), and how many steps back it lies."""
    history = past_gaze.shape[1]
    age = torch.where(maps.is_valid(past_gaze), torch.arange(history, device=past_gaze.device), history - 1).amin(1)
    return past_gaze.gather(1, age[:, None, None].expand(-1, 1, 2))[:, 0], age


def gaze_velocity(past_gaze: Tensor, fps: float) -> Tensor:
    """`[batch, 2]`, a step, over the latest 10 ms or step. It is 0 where gaze was lost for longer than that."""
    span, back = max(1, round(_VELOCITY_SPAN_S * fps)), torch.arange(past_gaze.shape[1], device=past_gaze.device)
    latest, age = latest_gaze(past_gaze)
    earlier, earlier_age = latest_gaze(past_gaze.masked_fill((back < age[:, None] + span)[..., None], torch.nan))
    apart = (earlier_age - age)[:, None]
    return torch.where((age[:, None] <= span) & (apart <= 2 * span), (latest - earlier) / apart, 0).nan_to_num()


class LastGaze(nn.Module):
    """The latest gaze, spread by how far gaze moved in that many steps in training, times the prior."""

    log_spread: Tensor

    def __init__(self, horizon: int) -> None:
        super().__init__()
        self.register_buffer("log_spread", torch.zeros(horizon, _REACH, _REACH))

    def fit_step(self, step: int, start: Tensor, end: Tensor) -> None:
        """From pairs of places that lie `step` steps apart."""
        valid = maps.is_valid(start) & maps.is_valid(end)
        column, row = (maps.cell_of(end[valid]) - maps.cell_of(start[valid]) + SIZE - 1).unbind(-1)
        counts = (row * _REACH + column).bincount(minlength=_REACH**2).view(_REACH, _REACH).float()
        self.log_spread[step] = (_smoothed(counts) + 1 / _REACH**2).log()

    def forward(self, batch: Batch, log_prior: Tensor, steps: Tensor | None = None) -> Tensor:
        horizon, device = len(self.log_spread), log_prior.device
        place, age = latest_gaze(batch.past_gaze)
        steps = torch.arange(horizon, device=device) if steps is None else steps
        lead = (steps + age[:, None]).clamp_max(horizon - 1)
        column, row = (torch.arange(SIZE, device=device) + SIZE - 1 - maps.cell_of(place)[..., None]).unbind(1)
        rows = lead[..., None] * _REACH + row[:, None]
        spread = self.log_spread.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)
        spread = spread.gather(-1, column[:, None, None].expand(-1, steps.shape[0], SIZE, -1))
        return torch.addcmul(log_prior, spread, (age < horizon).float()[:, None, None, None])


class Baselines(Calibrated):
    log_prior: Tensor

    def __init__(self, horizon: int) -> None:
        super().__init__(("center", "last-gaze"), horizon)
        self.horizon = horizon
        self.register_buffer("log_prior", torch.full((SIZE, SIZE), LOG_UNIFORM))
        self.last_gaze = LastGaze(horizon)

    def uncalibrated(self) -> Predictor:
        centre = centre_gaussian(self.log_prior.device)
        return Predictor.of(
            {
                "center": lambda batch: self._for_all(centre, batch),
                "last-gaze": lambda batch: self.last_gaze(batch, self.log_prior),
            }
        )

    def predictor(self) -> Predictor:
        """The maps that serve every window are given, and so scored, once."""
        centre = self.calibration["center"](centre_gaussian(self.log_prior.device).expand(1, self.horizon, -1, -1))
        prior = Density(self.log_prior.exp()[None, None])
        return Predictor.of({"center": lambda _: centre, "prior": lambda _: prior, "last-gaze": self.around_last_gaze})

    def around_last_gaze(self, batch: Batch, steps: Tensor | None = None) -> Density:
        log_maps = self.last_gaze(batch, self.log_prior, steps)
        return self.calibration_of("last-gaze").forward(log_maps, self.log_prior.exp(), steps)

    def hold(self, batch: Batch) -> Tensor:
        """Places `[batch, horizon, 2]`, off the grid: the latest sample or, without one, the prior's median."""
        place = latest_gaze(batch.past_gaze)[0]
        place = torch.where(place.isnan(), maps.spatial_median(self.log_prior.exp()), place)
        return place[:, None].expand(-1, self.horizon, -1)

    def velocity(self, batch: Batch, fps: float) -> Tensor:
        """The same, carried on at its latest velocity up to the frame's edge."""
        ahead = torch.arange(self.horizon, device=self.log_prior.device) + latest_gaze(batch.past_gaze)[1][:, None]
        return (self.hold(batch) + ahead[..., None] * gaze_velocity(batch.past_gaze, fps)[:, None]).clamp(0, 1)

    def _for_all(self, log_map: Tensor, batch: Batch) -> Tensor:
        return log_map.expand(batch.past_gaze.shape[0], self.horizon, -1, -1)


def _smoothed(counts: Tensor) -> Tensor:
    """Blur far displacements, which are rare, more than near ones."""
    offsets = (torch.arange(_REACH) - SIZE + 1).square()
    radius = (offsets[:, None] + offsets).sqrt()
    rings = pairwise((0, 2, 5, 12, 2 * SIZE))
    return torch.stack(
        [maps.blurred(counts * ((radius >= near) & (radius < far)), 0.4 + near / 4) for near, far in rings]
    ).sum(0)
