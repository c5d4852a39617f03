"""What a gaze model is to the rest of gazecast. A model of one's own needs `kinds` and `forward` only."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gazecast.core import maps
from gazecast.core.batch import Batch, Loss, Targets, WindowSpec
from gazecast.core.errors import GazecastError
from gazecast.models.augment import Augmentation
from gazecast.models.layers import as_channels, as_clip
from gazecast.models.losses import gaze_loss, spread_steps
from gazecast.models.settings import GazeTrainSettings, InputKind, sees_frames, sees_gaze

FRAME_LAGS = (0, 1, 3, 8)  # how many steps back each frame lies, unless a model asks for others


@dataclass(frozen=True)
class GazeSpec:
    """What a model is built for."""

    steps: int  # it is asked for steps 0 to this less one
    fps: float
    feature_channels: int = 0  # of a pretrained encoder, if the run has one


class View(NamedTuple):
    """A batch as a model takes it, after any augmentation."""

    log_prior: Tensor  # [batch, 1, 64, 64]: where gaze was in training
    past_gaze: Tensor  # [batch, history, 2], step 0 first; NaN where there is none
    frames: Tensor | None  # [batch, 3 x frames, height, width] in -1 to 1, in the order of the model's `frames_s`
    features: Tensor | None  # [batch, feature_channels, 16, 16]

    @classmethod
    def of(cls, batch: Batch, log_prior: Tensor) -> "View":
        return cls(
            log_prior.expand(batch.past_gaze.shape[0], 1, -1, -1),
            batch.past_gaze,
            None if batch.frames is None else as_channels(batch.frames),
            None if batch.features is None else batch.features.float(),
        )

    def augmented(self, augmentation: Augmentation) -> "View":
        return View(
            augmentation.moved(self.log_prior, "border"),
            augmentation.places(self.past_gaze),
            None if self.frames is None else augmentation.frames(self.frames),
            None if self.features is None else augmentation.moved(self.features),
        )


class Example(NamedTuple):
    """A view with what followed it, all under one augmentation."""

    view: View
    steps: Tensor  # those that get a gaze loss
    gaze: Tensor  # [batch, len(steps), 1, 2]: the window's own observer
    crowd: Tensor  # [batch, len(steps), observers, 2]
    clip: Tensor | None  # [batch, 3, all steps, size, size], if the loss asks for one
    present: Tensor  # [batch, all steps]; false where the clip is padded
    chance: Tensor  # [batch], uniform in 0-1

    @classmethod
    def of(cls, view: View, targets: Targets, steps: Tensor, augmentation: Augmentation, chance: Tensor) -> "Example":
        clip = None if targets.frames is None else as_clip(augmentation.frames(as_channels(targets.frames)))
        gaze, crowd = (augmentation.targets(places[:, steps]) for places in (targets.gaze[:, :, None], targets.crowd))
        return cls(view.augmented(augmentation), steps, gaze, crowd, clip, targets.present, chance)


class Output(NamedTuple):
    """One map of a model: for an input setting, and read out in its usual way or in a named other one."""

    kind: InputKind
    variant: str | None = None


class GazeModel(nn.Module):
    kinds: tuple[InputKind, ...] = ("frame",)  # the input settings that it serves, the poorest first
    is_static = False  # true if each pass uses all parameters and never waits for the device, as CUDA graphs need
    is_small = False  # true if a CPU takes longer to call its layers than to run them, and ONNX has them all

    def __init__(self, spec: GazeSpec) -> None:
        super().__init__()
        self.spec = spec
        self.window = WindowSpec(frames_s=tuple(-lag / spec.fps for lag in FRAME_LAGS))

    def forward(self, view: View, kind: InputKind, steps: Tensor) -> Tensor:
        """Log maps `[batch, len(steps), 64, 64]`, of any offset and temperature."""
        raise NotImplementedError

    def outputs(self, view: View, wanted: Mapping[str, Output], steps: Tensor) -> Iterator[tuple[str, Any]]:
        """Several maps by name; with past gaze, they may be `Sharpened`. Override it where they share work."""
        for name, output in wanted.items():
            log_maps = self(self._limited(view, output.kind), output.kind, steps)
            expected = (view.log_prior.shape[0], steps.shape[0], maps.SIZE, maps.SIZE)
            if not isinstance(log_maps, Tensor) or log_maps.shape != expected:
                found = list(log_maps.shape) if isinstance(log_maps, Tensor) else type(log_maps).__name__
                raise GazecastError(f"{type(self).__name__} must return log maps {list(expected)}, not {found}")
            yield name, log_maps

    def parts(self) -> dict[str, Output]:
        """Further maps that tables show beside the model's own."""
        return {}

    def make_loss(self, train: GazeTrainSettings) -> "GazeLoss":
        return GazeLoss(self)

    def illustration(self, view: View, kind: InputKind, steps: Tensor) -> dict[str, Tensor]:
        """For the report, by name: uint8 images `[steps, height, width, 3]`, or log maps, of a view's first window."""
        return {}

    def speed_up(self, device: torch.device, precision: str) -> None:
        """Get ready for inference. The model need not be fit to train or save afterwards."""

    def _limited(self, view: View, kind: InputKind) -> View:
        """Without what the input setting does not allow."""
        if not sees_gaze(kind):
            view = view._replace(past_gaze=torch.full_like(view.past_gaze, torch.nan))
        if not sees_frames(kind):
            view = view._replace(frames=None, features=None)
        if kind == "frame" and view.frames is not None:
            frames_s = self.window.frames_s
            now = 3 * frames_s.index(max(frames_s))
            view = view._replace(frames=view.frames[:, now : now + 3].repeat(1, len(frames_s), 1, 1))
        return view


class GazeLoss(nn.Module):
    """How a model is trained: by default, by the cross-entropy of each input setting. Its own weights are not kept."""

    clip_size: int | None = None  # of the future frames that it needs
    reads_prior = True  # if not, it is spared augmenting that
    stage_count = 1

    def __init__(self, model: GazeModel) -> None:
        super().__init__()
        self.step_count = model.spec.steps

    def steps_to_train(self, random: np.random.Generator) -> np.ndarray:
        return spread_steps(0, self.step_count, random)

    def forward(self, model: GazeModel, example: Example) -> dict[str, Loss]:
        wanted: dict[str, Output] = {kind: Output(kind) for kind in model.kinds}
        return {
            name: loss_of_kind(log_maps, wanted[name].kind, example)
            for name, log_maps in model.outputs(example.view, wanted, example.steps)
        }

    def stage_at(self, progress: float) -> int:
        return 0

    def enter_stage(self, model: GazeModel, stage: int) -> float:
        """Get ready for a stage, and return its factor on the learning rate."""
        return 1.0


def loss_of_kind(log_maps: Tensor, kind: InputKind, example: Example) -> Loss:
    """Past gaze says where this observer looks next, and sharply; frames say where anyone does."""
    if sees_gaze(kind):
        return gaze_loss(log_maps, example.gaze, (0.2, 0.2))
    return gaze_loss(log_maps, example.crowd)
