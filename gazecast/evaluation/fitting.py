"""Fitting temperatures, floors and baselines on the validation split."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gazecast.core import maps
from gazecast.core.batch import Batch, Targets
from gazecast.core.density import Density, Sharpened
from gazecast.core.devices import map_in_threads, to_device
from gazecast.core.distributed import ProcessGroup
from gazecast.data.batches import SplitReader
from gazecast.data.splits import Split
from gazecast.data.windows import Windows, blocks_at, windows_of
from gazecast.evaluation.metrics import at_gaze
from gazecast.evaluation.scoring import batches_of, gaze_counts
from gazecast.models.baselines import Baselines, fit_prior
from gazecast.models.calibration import Calibration
from gazecast.models.forecaster import Forecaster
from gazecast.models.predictor import Predictor

_MAX_WINDOWS = 200_000  # for last-gaze's spread
_KNOTS = 4
_FACTS = 8  # of a sample, besides its map's values
_MIN_BLOCKS = 3
_STANDARD_ERRORS = 1.5
# A temperature needs only the spread of a map's values, so a map is kept as the means of groups of sorted cells.
_EDGES = np.unique(np.r_[np.geomspace(1, maps.CELLS, 48).round(), np.linspace(0, maps.CELLS, 33)].astype(np.int64))
_GROUP_SIZES = torch.from_numpy(np.diff(_EDGES)[::-1].copy())
_GROUP_MEANS = functional.one_hot(torch.repeat_interleave(_GROUP_SIZES)) / _GROUP_SIZES


@dataclass(frozen=True)
class Fit:
    temperature: Tensor  # by step
    floor: Tensor
    gain_bits: float  # over the prior, on future steps
    beats_baseline: bool  # by more than the differences between blocks explain

    def apply(self, calibration: Calibration, fall_back: bool = False) -> None:
        floor = torch.ones_like(self.floor) if fall_back and not self.beats_baseline else self.floor
        calibration.load_state_dict({"temperature": self.temperature, "floor": floor})


class CalibrationFit:
    """Gathers what a temperature and a floor depend on, then finds those of greatest likelihood."""

    def __init__(self, horizon: int, group: ProcessGroup) -> None:
        self.horizon, self._group, device = horizon, group, group.device
        self._samples = [torch.zeros(0, _FACTS + len(_GROUP_SIZES), device=device)]  # a rank may get no batch
        self._group_means = _GROUP_MEANS.to(device)

    def digest(
        self,
        output: Tensor | Sharpened,
        baseline_map: Tensor | None,
        log_prior: Tensor,
        gaze: Tensor,
        steps: Tensor,
        blocks: Tensor,
    ) -> Tensor:
        """A batch as `update` takes it. The baseline, by default uniform, is also the floor of maps without bells."""
        valid, prior = maps.is_valid(gaze), at_gaze(log_prior, gaze)
        baseline = torch.full_like(prior, maps.LOG_UNIFORM)
        if baseline_map is not None:
            baseline = at_gaze(baseline_map, gaze).log()
        # Besides a map's tempered share, the gazed cell may have mass that no temperature changes.
        log_maps: Any = output
        under, map_share, fixed = baseline, torch.ones_like(prior), torch.zeros_like(prior)
        if isinstance(output, Sharpened):
            corner = maps.cell_of(gaze)[..., None] / maps.SIZE
            under, fixed = prior, output.bells.mass_in(corner, corner + 1 / maps.SIZE)[..., 0]
            log_maps, map_share = output.log_maps, output.bells.rest
            if log_maps is None:
                log_maps, map_share, fixed = log_prior[None, None], 0 * map_share, fixed + map_share * prior.exp()
        distinct = (log_maps[:1] if log_maps.stride(0) == 0 else log_maps).float()
        groups = (maps.ascending(distinct.flatten(-2)) @ self._group_means).expand(*valid.shape, -1)
        facts = (
            at_gaze(distinct, gaze),
            map_share,
            fixed,
            under,
            baseline,
            prior,
            steps.float(),
            blocks[:, None].float(),
        )
        return torch.cat([torch.stack(torch.broadcast_tensors(*facts), -1), groups], -1)[valid]

    def update(self, digest: Tensor) -> None:
        self._samples.append(digest)

    def fit(self) -> Fit:
        samples = self._group.concatenated(torch.cat(self._samples))
        value, map_share, fixed, under, baseline, prior, step, block = samples[:, :_FACTS].unbind(1)
        value, groups = value - samples[:, -1], samples[:, _FACTS:] - samples[:, -1:]
        basis, step, log_sizes = maps.step_basis(self.horizon, _KNOTS), step.long(), _GROUP_SIZES.log()
        knots = torch.zeros(_KNOTS, 2, requires_grad=True)

        def by_step() -> tuple[Tensor, Tensor]:
            sharpness, odds = (basis @ knots).unbind(1)
            return sharpness.clamp(-5, 5).exp(), (odds - 3).clamp(-7, 7).sigmoid()

        def log_likelihoods() -> Tensor:
            sharpness, floor = (values[step] for values in by_step())
            own = sharpness * value - torch.addcmul(log_sizes, sharpness[:, None], groups).clamp_min(-60).logsumexp(1)
            return torch.lerp(fixed + map_share * own.clamp_min(-60).exp(), under.exp(), floor).log()

        def loss() -> Tensor:
            optimiser.zero_grad()
            total = (0.2 * knots.square().sum() - log_likelihoods().sum()) / max(1, len(samples))
            total.backward()
            return total

        optimiser = torch.optim.LBFGS([knots], max_iter=25, tolerance_change=1e-5, line_search_fn="strong_wolfe")
        with torch.enable_grad():
            optimiser.step(loss)
        with torch.no_grad():
            future = step >= min(1, self.horizon - 1)
            fitted, (sharpness, floor) = log_likelihoods()[future], by_step()
            gain_bits = (fitted - prior[future]).mean() / math.log(2)
            beats_baseline = _is_clear_gain(fitted - baseline[future], block[future])
            return Fit(1 / sharpness, floor, float(gain_bits), bool(beats_baseline))


def _is_clear_gain(gains: Tensor, blocks: Tensor) -> Tensor:
    index = blocks.unique(return_inverse=True)[1]
    residuals = torch.bincount(index, gains - gains.mean())
    if len(residuals) < _MIN_BLOCKS:
        return torch.tensor(False)
    standard_error = residuals.std() * math.sqrt(len(residuals)) / len(gains)
    return gains.mean() > _STANDARD_ERRORS * standard_error


@torch.no_grad()
def fit_calibrations(
    predictor: Predictor,
    floors: Mapping[str, Callable[[Batch], Tensor]],
    reader: SplitReader,
    windows: Windows,
    log_prior: Tensor,
    horizon: int,
    group: ProcessGroup,
) -> dict[str, Fit]:
    """For each uncalibrated prediction. One without an entry in `floors` gets a uniform floor."""
    device = group.device
    blocks, steps = blocks_at(reader.split, windows.position)[0], torch.arange(horizon, device=device)
    fits = {name: CalibrationFit(horizon, group) for name in predictor.names}

    def digest(part: slice, batch: Batch, targets: Targets) -> dict[str, Tensor]:
        truth = log_prior, targets.gaze, steps, to_device(blocks[part], device)
        computed = {floor: floor(batch) for floor in set(floors.values())}
        under = {name: computed[floor] for name, floor in floors.items()}
        return {name: fits[name].digest(output, under.get(name), *truth) for name, output in predictor(batch)}

    for digests in map_in_threads(digest, batches_of(reader, windows, horizon, group, "Calibrating"), device):
        for name, fit in fits.items():
            fit.update(digests[name])
    return {name: fit.fit() for name, fit in fits.items()}


def calibrated(
    predictor: Predictor, reader: SplitReader, windows: Windows, log_prior: Tensor, horizon: int, group: ProcessGroup
) -> Predictor:
    """Any maps as densities, each with a uniform floor."""
    calibrations = {name: Calibration(horizon).to(group.device) for name in predictor.names}
    for name, fit in fit_calibrations(predictor, {}, reader, windows, log_prior, horizon, group).items():
        fit.apply(calibrations[name])

    def predict(batch: Batch) -> Iterator[tuple[str, Density]]:
        return ((name, calibrations[name](log_maps)) for name, log_maps in predictor(batch))

    return Predictor(predictor.names, predict)


def fitted_prior(split: Split) -> Tensor:
    return fit_prior(gaze_counts(split, "train"), gaze_counts(split, "val"))


def fit_baselines(split: Split, horizon: int, calibration_windows: int, group: ProcessGroup) -> Baselines:
    baselines = Baselines(horizon)
    training = windows_of(split, "train", horizon).scattered(_MAX_WINDOWS)
    validation = windows_of(split, "val", horizon).scattered(calibration_windows)
    baselines.log_prior.copy_(fitted_prior(split))
    room = split.steps_after(training.position)
    for step in range(horizon):
        whole = training[step <= room]
        start, end = (split.store.gaze_at(whole.position + ahead, whole.observer) for ahead in (0, step))
        baselines.last_gaze.fit_step(step, torch.from_numpy(start), torch.from_numpy(end))
    baselines.to(group.device)

    reader, floors = SplitReader(split, group.device), {"last-gaze": lambda _: baselines.log_prior.exp()}
    fits = fit_calibrations(baselines.uncalibrated(), floors, reader, validation, baselines.log_prior, horizon, group)
    for name, fit in fits.items():
        fit.apply(baselines.calibration_of(name))
    return baselines


def calibrate(forecaster: Forecaster, reader: SplitReader, windows: Windows, group: ProcessGroup) -> None:
    """Calibrate every output. One that does not clearly beat its baseline is replaced by it."""
    baselines, predictor = forecaster.baselines, forecaster.uncalibrated()
    by_name: dict[str, Callable[[Batch], Tensor]] = {
        "prior": lambda _: baselines.log_prior.exp(),
        "last-gaze": lambda batch: baselines.around_last_gaze(batch).map,
    }
    floors = {name: by_name[floor] for name in predictor.names if (floor := forecaster.floor_of(name))}
    fits = fit_calibrations(predictor, floors, reader, windows, baselines.log_prior, forecaster.horizon, group)
    for name, fit in fits.items():
        fit.apply(forecaster.calibration_of(name), fall_back=name in floors)
