"""A gaze model with its baselines and calibration: all that it takes to give honest densities."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from gazecast.core.batch import Batch, WindowSpec
from gazecast.core.errors import GazecastError
from gazecast.core.maps import is_valid
from gazecast.models.baselines import Baselines
from gazecast.models.calibration import Calibrated
from gazecast.models.interface import GazeModel, Output, View
from gazecast.models.predictor import Predictor
from gazecast.models.settings import InputKind, sees_frames, sees_gaze


def baseline_of(kind: InputKind) -> str:
    """What a model with these inputs has to beat, and falls back to."""
    return "last-gaze" if sees_gaze(kind) else "prior"


def window_for(model: GazeModel, kinds: Iterable[InputKind]) -> WindowSpec:
    return model.window if any(map(sees_frames, kinds)) else replace(model.window, frames_s=())


class Forecaster(Calibrated):
    """Has an output `model/KIND` for each input setting, then the model's parts."""

    def __init__(self, network: GazeModel, baselines: Baselines) -> None:
        outputs = {f"model/{kind}": Output(kind) for kind in network.kinds} | network.parts()
        super().__init__(outputs, baselines.horizon)
        self.network, self.baselines, self.outputs, self.horizon = network, baselines, outputs, baselines.horizon

    def floor_of(self, name: str) -> str | None:
        """The baseline under an output's floor. A part has a uniform floor, so that its losses show."""
        kind, variant = self.outputs[name]
        return None if variant else baseline_of(kind)

    def kind_without_tracker(self, run: object) -> InputKind:
        """The richest one."""
        kinds = [kind for kind in self.network.kinds if not sees_gaze(kind)]
        if not kinds:
            raise GazecastError(f"{run} needs the tracker's gaze; anticipated maps need a run that does without")
        return kinds[-1]

    def fallback_note(self, name: str) -> str | None:
        if not self.calibration_of(name).falls_back:
            return None
        return f"{name} did not clearly beat {self.floor_of(name)} on validation data, and falls back to it."

    def forward(self, batch: Batch, kind: InputKind, horizon: int | None = None) -> Tensor:
        """Calibrated log densities `[batch, horizon, 64, 64]`. A shorter `horizon` than the model's saves work."""
        view, wanted = View.of(batch, self.baselines.log_prior), {f"model/{kind}": Output(kind)}
        ((name, log_maps),) = self.network.outputs(view, wanted, self._steps()[:horizon])
        floor = self.baselines.around_last_gaze(batch)[:, :horizon] if sees_gaze(kind) else self.baselines.log_prior
        return self._density(name, log_maps, floor, batch)

    def uncalibrated(self, wanted: Mapping[str, Output] | None = None) -> Predictor:
        outputs, steps = wanted or self.outputs, self._steps()

        def predictor_of(chosen: Mapping[str, Output]) -> Predictor:
            def predict(batch: Batch) -> Iterator[tuple[str, Tensor]]:
                return self.network.outputs(View.of(batch, self.baselines.log_prior), chosen, steps)

            return Predictor(list(chosen), predict)

        together = predictor_of(outputs)
        apart = predictor_of({name: output for name, output in outputs.items() if not sees_gaze(output.kind)})
        apart = apart.once_a_step() + predictor_of(
            {name: each for name, each in outputs.items() if sees_gaze(each.kind)}
        )

        def predict(batch: Batch) -> Iterable[tuple[str, Tensor]]:
            has_several_observers = bool((batch.position.diff() == 0).any())
            return apart(batch) if has_several_observers else together(batch)

        return Predictor(list(outputs), predict)

    def predictor(self, names: Iterable[str] | None = None, with_baselines: bool = False) -> Predictor:
        """Calibrated outputs, by default all. The baselines are their floors, so those come at no further cost."""
        wanted = {name: self.outputs[name] for name in names or self.outputs}
        uncalibrated, baselines = self.uncalibrated(wanted), self.baselines.predictor()
        floor_names = [self.floor_of(name) for name in wanted]

        def predict(batch: Batch) -> Iterator[tuple[str, Tensor]]:
            floors: dict[str | None, Tensor] = {"prior": self.baselines.log_prior}
            if with_baselines:
                for name, log_densities in baselines(batch):
                    floors[name] = log_densities
                    yield name, log_densities
            elif "last-gaze" in floor_names:
                floors["last-gaze"] = self.baselines.around_last_gaze(batch)
            for name, log_maps in uncalibrated(batch):
                yield name, self._density(name, log_maps, floors.get(self.floor_of(name)), batch)

        return Predictor([*baselines.names, *wanted] if with_baselines else list(wanted), predict)

    def _density(self, name: str, log_maps: Tensor, log_floor: Tensor | None, batch: Batch) -> Tensor:
        log_densities = self.calibration[name](log_maps, log_floor)
        if not sees_gaze(self.outputs[name].kind) or log_densities.shape[1] == 1:
            return log_densities
        # Step 0 is never trained where gaze is lost, as it has no target there, so step 1 stands in for it.
        now = torch.where(is_valid(batch.past_gaze[:, :1, None, None]), log_densities[:, :1], log_densities[:, 1:2])
        return torch.cat([now, log_densities[:, 1:]], 1)

    def _steps(self) -> Tensor:
        return torch.arange(self.horizon, device=self.baselines.log_prior.device)
