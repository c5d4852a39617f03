"""A network with its baselines and calibration: all that it takes to give honest densities."""

import threading
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar, cast

import torch
from torch import Tensor, nn

from gazecast.config import FusionRule, InputKind, ModelConfig
from gazecast.data.batches import Inputs
from gazecast.errors import GazecastError
from gazecast.models.baselines import LastGaze, centre_gaussian
from gazecast.models.calibration import Anticipator, Calibration
from gazecast.models.dfg import DFG
from gazecast.models.fast import FastDFG
from gazecast.models.maps import LOG_UNIFORM, SIZE, is_valid
from gazecast.models.network import Network, Pathways, View, channels_last

Value = TypeVar("Value")
PATHWAYS: tuple[FusionRule, ...] = ("dfg-g", "dfg-p")


def build_network(config: ModelConfig, feature_channels: int = 0) -> Network:
    network = DFG(config) if config.network == "dfg" else FastDFG(config, feature_channels)
    channels_last(network)
    return network


def baseline_of(kind: InputKind) -> str:
    """The row that a model with these inputs has to beat, and falls back to."""
    return "last-gaze" if "gaze" in kind else "prior"


class PerBatch(Generic[Value]):
    """Remembers a function's value for a thread's latest batch, so that several rows share one computation."""

    def __init__(self, function: Callable[[Inputs], Value]) -> None:
        self._function = function
        self._latest = threading.local()

    def __call__(self, inputs: Inputs) -> Value:
        latest = self._latest
        if getattr(latest, "inputs", None) is not inputs:
            latest.value, latest.inputs = self._function(inputs), inputs
        return cast(Value, latest.value)


def once_a_step(function: Callable[[Inputs], Tensor], inputs: Inputs) -> Tensor:
    """Apply a function that ignores gaze to one window of each step, and repeat its result for the others."""
    positions, repeats, counts = inputs.position.unique_consecutive(return_inverse=True, return_counts=True)
    if len(positions) == len(repeats):
        return function(inputs)
    firsts = counts.cumsum(0) - counts
    return function(Inputs(*(None if part is None else part[firsts] for part in inputs)))[repeats]  # type: ignore[arg-type]


class Calibrated(nn.Module):
    """Holds a calibration for each named row."""

    def __init__(self, names: Iterable[str], horizon: int) -> None:
        super().__init__()
        self.calibration = nn.ModuleDict({name: Calibration(horizon) for name in names})

    def calibration_of(self, name: str) -> Calibration:
        return cast(Calibration, self.calibration[name])


class Baselines(Calibrated):
    log_prior: Tensor

    def __init__(self, horizon: int) -> None:
        super().__init__(("center", "last-gaze"), horizon)
        self.horizon = horizon
        self.register_buffer("log_prior", torch.full((SIZE, SIZE), LOG_UNIFORM))
        self.last_gaze = LastGaze(horizon)

    def raw_rows(self) -> dict[str, Anticipator]:
        centre = centre_gaussian(self.log_prior.device)
        return {
            "center": lambda inputs: centre.expand(inputs.past_gaze.shape[0], self.horizon, -1, -1),
            "last-gaze": lambda inputs: self.last_gaze(inputs, self.log_prior),
        }

    def rows(self) -> dict[str, Anticipator]:
        centre = self.calibration["center"](centre_gaussian(self.log_prior.device).expand(self.horizon, -1, -1))
        return {
            "center": lambda inputs: centre.expand(inputs.past_gaze.shape[0], -1, -1, -1),
            "prior": lambda inputs: self.log_prior.expand(inputs.past_gaze.shape[0], self.horizon, -1, -1),
            "last-gaze": PerBatch(self.around_last_gaze),
        }

    def around_last_gaze(self, inputs: Inputs) -> Tensor:
        return self.calibration["last-gaze"](self.last_gaze(inputs, self.log_prior), self.log_prior)


class Forecaster(Calibrated):
    """Has a row for each input setting, then each pathway alone for the richest setting without gaze."""

    def __init__(self, config: ModelConfig, network: Network, baselines: Baselines) -> None:
        recipes = {f"model/{kind}": (kind, config.fusion) for kind in network.kinds}
        for kind in [kind for kind in network.kinds if "gaze" not in kind][-1:]:
            recipes |= {f"{pathway}/{kind}": (kind, pathway) for pathway in PATHWAYS}
        super().__init__(recipes, config.horizon)
        self.config, self.network, self.baselines, self.recipes = config, network, baselines, recipes

    def keep_gaze_only(self) -> None:
        """Drop the rows that need frames, for data without video."""
        if "gaze" not in self.network.kinds:
            raise GazecastError("this model needs video, and the data has none")
        self.recipes = {"model/gaze": self.recipes["model/gaze"]}

    def floor_of(self, row: str) -> str | None:
        """The baseline under a row's floor. A pathway alone has a uniform floor, so that its losses show."""
        return baseline_of(self.recipes[row][0]) if row.startswith("model/") else None

    def forward(self, inputs: Inputs, kind: InputKind, horizon: int | None = None) -> Tensor:
        """Calibrated log densities `[batch, horizon, 64, 64]`. A shorter `horizon` than the model's saves work."""
        steps = self._steps()[:horizon]
        pathways = self._pathways(inputs, kind, steps)
        floor = self.baselines.around_last_gaze(inputs)[:, :horizon] if "gaze" in kind else self.baselines.log_prior
        return self._density(
            f"model/{kind}", self.network.fuse(pathways, kind, steps, self.config.fusion), floor, inputs
        )

    def raw_rows(self, recipes: dict[str, tuple[InputKind, FusionRule]] | None = None) -> dict[str, Anticipator]:
        """Uncalibrated rows. Those of one input setting share a pass through the network."""
        steps = self._steps()

        def passing(kind: InputKind) -> PerBatch[Pathways]:
            if "gaze" in kind:
                return PerBatch(lambda inputs: self._pathways(inputs, kind, steps))

            def stacked(inputs: Inputs) -> Tensor:
                return torch.stack([part for part in self._pathways(inputs, kind, steps) if part is not None], 1)

            return PerBatch(lambda inputs: Pathways(*once_a_step(stacked, inputs).unbind(1)))

        passes = {kind: passing(kind) for kind in self.network.kinds}

        def row(kind: InputKind, rule: FusionRule) -> Anticipator:
            return lambda inputs: self.network.fuse(passes[kind](inputs), kind, steps, rule)

        return {name: row(*recipe) for name, recipe in (recipes or self.recipes).items()}

    def rows(self) -> dict[str, Anticipator]:
        baselines = self.baselines.rows()

        def calibrated(name: str, raw: Anticipator) -> Anticipator:
            floor = self.floor_of(name)
            return lambda inputs: self._density(name, raw(inputs), baselines[floor](inputs) if floor else None, inputs)

        return {name: calibrated(name, raw) for name, raw in self.raw_rows().items()}

    def _density(self, row: str, log_maps: Tensor, log_floor: Tensor | None, inputs: Inputs) -> Tensor:
        log_densities = self.calibration[row](log_maps, log_floor)
        if "gaze" not in row or log_densities.shape[1] == 1:
            return log_densities
        # Step 0 is never trained where gaze is lost, as it has no target there, so step 1 stands in for it.
        now = torch.where(is_valid(inputs.past_gaze[:, :1, None, None]), log_densities[:, :1], log_densities[:, 1:2])
        return torch.cat([now, log_densities[:, 1:]], 1)

    def _steps(self) -> Tensor:
        return torch.arange(self.config.horizon, device=self.baselines.log_prior.device)

    def _pathways(self, inputs: Inputs, kind: InputKind, steps: Tensor) -> Pathways:
        return self.network(View.of(inputs, self.baselines.log_prior), [kind], steps).pathways[kind]
