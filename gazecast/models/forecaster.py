"""A gaze model with its baselines and calibration: all that it takes to give honest densities."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial

import torch
from torch import Tensor

from gazecast.core.batch import Batch, WindowSpec
from gazecast.core.density import Density, Sharpened
from gazecast.core.errors import GazecastError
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
        """Calibrated log densities `[batch, horizon, 64, 64]`."""
        return self.density(batch, kind, horizon).grid().log()

    def density(self, batch: Batch, kind: InputKind, horizon: int | None = None) -> Density:
        """`[batch, horizon]`, calibrated. A shorter `horizon` than the model's saves work."""
        view, steps = View.of(batch, self.baselines.log_prior), self._steps(horizon)
        ((name, output),) = self.network.outputs(view, {f"model/{kind}": Output(kind)}, steps)
        return self._calibrated(name, output, batch, partial(self.baselines.around_last_gaze, batch, steps))

    def uncalibrated(self, wanted: Mapping[str, Output] | None = None) -> Predictor:
        outputs, steps = wanted or self.outputs, self._steps()

        def predictor_of(chosen: Mapping[str, Output]) -> Predictor:
            def predict(batch: Batch) -> Iterator[tuple[str, Tensor | Sharpened]]:
                return self.network.outputs(View.of(batch, self.baselines.log_prior), chosen, steps)

            return Predictor(list(chosen), predict)

        together = predictor_of(outputs)
        apart = predictor_of({name: output for name, output in outputs.items() if not sees_gaze(output.kind)})
        apart = apart.once_a_step() + predictor_of(
            {name: each for name, each in outputs.items() if sees_gaze(each.kind)}
        )

        def predict(batch: Batch) -> Iterable[tuple[str, Tensor | Sharpened]]:
            has_several_observers = bool((batch.position.diff() == 0).any())
            return apart(batch) if has_several_observers else together(batch)

        return Predictor(list(outputs), predict)

    def predictor(self, names: Iterable[str] | None = None, with_baselines: bool = False) -> Predictor:
        """Calibrated outputs, by default all. The baselines are their floors, so those come at no further cost."""
        wanted = {name: self.outputs[name] for name in names or self.outputs}
        uncalibrated, baselines = self.uncalibrated(wanted), self.baselines.predictor()

        def predict(batch: Batch) -> Iterator[tuple[str, Density]]:
            last_gaze: Callable[[], Density] = cache(partial(self.baselines.around_last_gaze, batch))
            if with_baselines:
                shown = dict(baselines(batch))
                last_gaze = partial(shown.__getitem__, "last-gaze")
                yield from shown.items()
            for name, output in uncalibrated(batch):
                yield name, self._calibrated(name, output, batch, last_gaze)

        return Predictor([*baselines.names, *wanted] if with_baselines else list(wanted), predict)

    def _calibrated(
        self, name: str, output: Tensor | Sharpened, batch: Batch, last_gaze: Callable[[], Density]
    ) -> Density:
        calibration, prior, floor = self.calibration_of(name), self.baselines.log_prior.exp(), self.floor_of(name)
        if floor != "last-gaze":
            return calibration(output, prior if floor else None)  # type: ignore[no-any-return]
        if calibration.falls_back:
            density = last_gaze()
        elif isinstance(output, Sharpened):
            density = calibration.with_bells(*output, prior)
        else:
            density = calibration(output, last_gaze().map)
        return _with_step_1_in_blinks(density, batch.past_gaze)

    def _steps(self, horizon: int | None = None) -> Tensor:
        return torch.arange(min(horizon or self.horizon, self.horizon), device=self.baselines.log_prior.device)


def _with_step_1_in_blinks(density: Density, past_gaze: Tensor) -> Density:
    """Step 0 is never trained where gaze is lost, as it has no target there, so step 1 stands in for it."""
    is_lost = past_gaze[:, 0, :1].isnan()
    if past_gaze.is_cpu and not torch.compiler.is_exporting() and not is_lost.any():
        return density
    windows, steps = (density.bells.rest if density.bells else density.map).shape[:2]
    window = torch.arange(windows, device=past_gaze.device)[:, None]
    step = torch.arange(steps, device=past_gaze.device).maximum(is_lost.long())
    return density.each(lambda part: part if part.shape[1] == 1 else part[window, step])
