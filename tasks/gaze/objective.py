"""Training a gaze model: its batches and its validation. The losses are the model's own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from gazecast.core.batch import Batch, Loss, Targets
from gazecast.core.devices import to_device
from gazecast.core.distributed import ProcessGroup
from gazecast.data.batches import DeviceTrack, SplitReader
from gazecast.data.windows import blocks_at, windows_of
from gazecast.evaluation.fitting import CalibrationFit
from gazecast.models.augment import NOISE_SIZE, Augmentation
from gazecast.models.baselines import Baselines
from gazecast.models.interface import Example, GazeModel, Output, View
from gazecast.models.losses import spread_steps
from gazecast.models.settings import sees_gaze
from gazecast.training.objective import Objective, draw_evenly
from tasks.gaze.settings import GazeSettings


class GazeBatch(NamedTuple):
    batch: Batch
    targets: Targets
    noise: Tensor  # [batch, NOISE_SIZE + 1]
    steps: Tensor  # those that get a gaze loss


class GazeObjective(Objective):
    """`variants` are ways to read the model out, such as fusion rules, of which validation takes the best."""

    score_name = "bits over prior"
    network: GazeModel
    log_prior: Tensor

    def __init__(
        self,
        settings: GazeSettings,
        network: GazeModel,
        baselines: Baselines,
        reader: SplitReader,
        group: ProcessGroup,
        variants: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.settings, self.network, self.reader, self.group = settings, network, reader, group
        self.loss = network.make_loss(settings.train)
        self.stage_count, self.is_static = self.loss.stage_count, network.is_static
        self._variants: Sequence[str | None] = variants or [None]
        self._baselines = [baselines]  # in a list, so that they stay out of checkpoints
        self.register_buffer("log_prior", baselines.log_prior, persistent=False)
        split, store, horizon = reader.split, reader.store, settings.model.horizon
        self.windows = windows_of(split, "train", horizon)
        self._validation = windows_of(split, "val", horizon).scattered(settings.train.validation_windows)
        self._blocks = blocks_at(split, self._validation.position)[0]
        self._future = None
        if self.loss.clip_size:
            size = (self.loss.clip_size, self.loss.clip_size)
            is_read_anyway = reader.frames and size == network.window.frame_size
            self._future = reader.frames if is_read_anyway else DeviceTrack(store.frames(size), store, group.device)

    @property
    def baselines(self) -> Baselines:
        return self._baselines[0]

    def sample(self, random: np.random.Generator, size: int, part: slice) -> GazeBatch:
        windows = self.windows[draw_evenly(random, len(self.windows), size)[part]]
        noise = random.random((size, NOISE_SIZE + 1), np.float32)[part]
        return GazeBatch(
            self.reader.batch(windows),
            self.reader.targets(windows, self.settings.model.output_length, self._future),
            to_device(noise, self.group.device),
            to_device(self.loss.steps_to_train(random), self.group.device),
        )

    def forward(self, batch: GazeBatch) -> dict[str, Loss]:
        log_prior = self.log_prior if self.loss.reads_prior else self.log_prior[:1, :1]
        view, augmentation = View.of(batch.batch, log_prior), Augmentation(batch.noise, self.settings.train)
        example = Example.of(view, batch.targets, batch.steps, augmentation, chance=batch.noise[:, -1])
        return self.loss(self.network, example)  # type: ignore[no-any-return]

    def stage_at(self, progress: float) -> int:
        return self.loss.stage_at(progress)

    def enter_stage(self, stage: int) -> float:
        self.train()
        return self.loss.enter_stage(self.network, stage)

    def validate(self, network: GazeModel) -> dict[str, float]:
        """Calibrated information gain for each input setting. The score is their mean."""
        horizon, device = self.settings.model.horizon, self.group.device
        steps = to_device(np.unique(spread_steps(min(1, horizon - 1), horizon)), device)
        wanted = {f"{kind} {variant}": Output(kind, variant) for kind in network.kinds for variant in self._variants}
        fits = {output: CalibrationFit(horizon, self.group) for output in wanted.values()}
        for part in self.group.own_batches(len(self._validation), 64 if device.type == "cuda" else 16):
            windows, blocks = self._validation[part], to_device(self._blocks[part], device)
            batch, gaze = self.reader.batch(windows), self.reader.targets(windows, horizon).gaze[:, steps]
            last_gaze = (
                self.baselines.around_last_gaze(batch, steps).map if any(map(sees_gaze, network.kinds)) else None
            )
            for name, output in network.outputs(View.of(batch, self.log_prior), wanted, steps):
                floor = last_gaze if sees_gaze(wanted[name].kind) else self.log_prior.exp()
                fit = fits[wanted[name]]
                fit.update(fit.digest(output, floor, self.log_prior, gaze, steps, blocks))

        gains = {output: fit.fit().gain_bits for output, fit in fits.items()}
        means = {
            variant: sum(gains[Output(kind, variant)] for kind in network.kinds) / len(network.kinds)
            for variant in self._variants
        }
        best = max(means, key=lambda variant: means[variant])
        scores = {"score": means[best]} | {f"model/{kind}": gains[Output(kind, best)] for kind in network.kinds}
        return scores | {f"fusion/{variant}": mean for variant, mean in means.items() if variant}
