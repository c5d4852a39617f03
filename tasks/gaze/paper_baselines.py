"""The baselines of the DFG paper, uncalibrated."""

import logging
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core import maps
from gazecast.core.batch import SMALL_FRAME, Batch, Loss, WindowSpec
from gazecast.core.devices import to_device
from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.sections import AugmentedTrainSettings, TrainSettings
from gazecast.data.batches import SplitReader
from gazecast.data.splits import Split
from gazecast.data.windows import Windows, windows_of
from gazecast.models.augment import NOISE_SIZE, Augmentation
from gazecast.models.dfg.fusion import sum_of_scaled
from gazecast.models.dfg.network import DFGNetwork
from gazecast.models.forecaster import Forecaster
from gazecast.models.interface import Output, View
from gazecast.models.layers import as_channels, as_images
from gazecast.models.losses import gaze_loss
from gazecast.models.predictor import Predictor
from gazecast.models.saliency.contrast import gbvs, itti_koch
from gazecast.models.saliency.geometry import flow_magnitude, optical_flow
from gazecast.models.saliency.scaling import as_log_map
from gazecast.models.saliency.spectral import image_signature, spectral_residual
from gazecast.models.saliency.two_scale import TwoScaleNetwork
from gazecast.training.loop import Trainer
from gazecast.training.objective import Objective, draw_evenly
from tasks.gaze.scoring import Lineup

STILL_MODELS = {
    "itti-koch": itti_koch,
    "gbvs": gbvs,
    "spectral-residual": spectral_residual,
    "image-signature": image_signature,
}
_GENERATED_STRIDE = 8  # saliency is computed on every eighth generated frame, and held in between
_TWO_SCALE_ITERATIONS = 400

log = logging.getLogger(__name__)
StillModel = Callable[[Tensor], Tensor]  # uint8 frames [batch, 64, 64, 3] to log maps [batch, 64, 64]


def paper_baselines(lineup: Lineup, train: TrainSettings) -> Predictor:
    """On the current frame and, given a model that generates frames, on those."""
    reader, horizon, forecaster = lineup.evaluator.reader, lineup.evaluator.horizon, lineup.forecaster
    window = reader.gatherer.window
    if window.frame_size != SMALL_FRAME or window.frame_lags(reader.store.fps)[:2].tolist() != [0, 1]:
        raise GazecastError("--baselines needs the usual frames, and this model asks for others; leave out the run")
    settings = AugmentedTrainSettings(
        steps=min(_TWO_SCALE_ITERATIONS, train.steps), validate_every=100, seed=train.seed
    )
    log.info("Training the SALICON-style networks")
    trained = {
        step: _two_scale(reader.split, step, settings, reader.device) for step in sorted({0, horizon // 2, horizon - 1})
    }
    models = {name: _on_each(model) for name, model in STILL_MODELS.items()} | {"salicon-style": trained[0]}

    def held(model: StillModel) -> Callable[[Batch], Tensor]:
        return lambda batch: model(_frames(batch)[:, 0])[:, None].expand(-1, horizon, -1, -1)

    def moving(batch: Batch) -> Tensor:
        magnitudes = np.stack([flow_magnitude(frames[1], frames[0]) for frames in _frames(batch).cpu().numpy()])
        return torch.from_numpy(as_log_map(magnitudes)).to(reader.device)[:, None].expand(-1, horizon, -1, -1)

    functions = {name: held(model) for name, model in models.items()} | {"optical-flow": moving}
    functions |= {f"salicon-style/step-{step}": held(model) for step, model in trained.items() if step}
    if forecaster is None or not isinstance(forecaster.network, DFGNetwork) or "frame" not in forecaster.network.kinds:
        return Predictor.of(functions | {"optical-shift": _optical_shift(functions["salicon-style"], horizon)})

    dfg_g, log_prior = forecaster.uncalibrated({"": Output("frame", "dfg-g")}), lineup.evaluator.baselines.log_prior
    with_model = {
        "optical-shift": _optical_shift(lambda batch: forecaster(batch, "frame", 1), horizon),
        "prior+dfg-g": lambda batch: sum_of_scaled(dict(dfg_g(batch))[""], log_prior),
    }
    on_generated = _on_generated(models, forecaster, forecaster.network)
    if not forecaster.network.settings.generates:
        on_generated = Predictor.of({})
    return Predictor.of(functions) + on_generated + Predictor.of(with_model)


def _frames(batch: Batch) -> Tensor:
    assert batch.frames is not None
    return batch.frames


def _on_each(model: Callable[[np.ndarray], np.ndarray]) -> StillModel:
    def on_batch(frames: Tensor) -> Tensor:
        saliency = np.stack([model(frame) for frame in frames.cpu().numpy()])
        return torch.from_numpy(as_log_map(saliency)).to(frames.device)

    return on_batch


def _on_generated(models: dict[str, StillModel], forecaster: Forecaster, network: DFGNetwork) -> Predictor:
    horizon = forecaster.horizon
    middles = torch.arange(0, horizon, _GENERATED_STRIDE).add(_GENERATED_STRIDE // 2).clamp_max(horizon - 1)

    def predict(batch: Batch) -> Iterator[tuple[str, Tensor]]:
        video = network.generated_clip(View.of(batch, forecaster.baselines.log_prior), "frame")[:, :, middles]
        clips = as_images(functional.interpolate(video, (len(middles), maps.SIZE, maps.SIZE), mode="trilinear"))
        for name, model in models.items():
            log_maps = model(clips.flatten(0, 1)).unflatten(0, clips.shape[:2])
            yield f"{name}/generated", log_maps.repeat_interleave(_GENERATED_STRIDE, 1)[:, :horizon]

    return Predictor([f"{name}/generated" for name in models], predict)


def _optical_shift(current: Callable[[Batch], Tensor], horizon: int) -> Callable[[Batch], Tensor]:
    """The peak for the current frame, carried on by the flow at that place."""

    def predict(batch: Batch) -> Tensor:
        start = maps.peak(current(batch)[:, 0])
        pairs = zip(_frames(batch).cpu().numpy(), maps.cell_of(start).tolist(), strict=True)
        flow = np.stack([optical_flow(frames[1], frames[0])[row, column] for frames, (column, row) in pairs])
        ahead = torch.arange(horizon, device=start.device)[:, None]
        places = (start[:, None] + ahead * torch.from_numpy(flow).to(start.device)[:, None]).clamp(0, 1)
        across, down = maps.bell(places, 0.15).log().unbind(-2)
        return down[..., None] + across[..., None, :]

    return predict


class _TwoScaleObjective(Objective):
    """Learns, from the frame at step 0, where gaze is at `step`."""

    is_static = True
    _SIGMA_CELLS = (1.5, 1.5)

    def __init__(self, reader: SplitReader, step: int, settings: AugmentedTrainSettings) -> None:
        super().__init__()
        self.network, self._reader, self._step, self._settings = TwoScaleNetwork(), reader, step, settings
        self._windows = windows_of(reader.split, "train", step + 1)
        self._validation = windows_of(reader.split, "val", step + 1).scattered(settings.validation_windows)

    def sample(self, random: np.random.Generator, size: int, part: slice) -> tuple[Tensor, ...]:
        windows = self._windows[draw_evenly(random, len(self._windows), size)[part]]
        noise = random.random((size, NOISE_SIZE), np.float32)[part]
        return *self._gathered(windows), to_device(noise, self._reader.device)

    def forward(self, batch: tuple[Tensor, ...]) -> dict[str, Loss]:
        frames, crowd, noise = batch
        augmentation = Augmentation(noise, self._settings)
        log_maps = self.network(augmentation.frames(frames))
        return {"gaze": gaze_loss(log_maps, augmentation.targets(crowd), self._SIGMA_CELLS)}

    def validate(self, network: nn.Module) -> dict[str, float]:
        frames, crowd = self._gathered(self._validation)
        return {"score": -float(gaze_loss(network(frames), crowd, self._SIGMA_CELLS).mean)}

    def _gathered(self, windows: Windows) -> tuple[Tensor, Tensor]:
        frames = as_channels(_frames(self._reader.batch(windows)))
        return frames, self._reader.targets(windows, self._step + 1).crowd[:, -1:]


def _two_scale(split: Split, step: int, settings: AugmentedTrainSettings, device: torch.device) -> StillModel:
    torch.manual_seed(settings.seed)
    objective = _TwoScaleObjective(SplitReader(split, device, WindowSpec(frames_s=(0,))), step, settings)
    Trainer(objective, settings, ProcessGroup(device)).train()
    network = objective.network.eval()
    return lambda frames: network(as_channels(frames[:, None]))[:, 0]
