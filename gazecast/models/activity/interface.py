"""What an activity model is to the rest of gazecast. A model of one's own needs `forward` only."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn

from gazecast.core.batch import WindowSpec

MAP_SIZE = 16


@dataclass(frozen=True)
class ActivitySpec:
    """What a model is built for."""

    classes: int  # of all tiers together
    fps: float
    window: WindowSpec  # the clip that the settings ask for; without frames where the data has no video
    has_gaze_maps: bool


class Clips(NamedTuple):
    """Clips that end at step 0, after any augmentation."""

    video: Tensor | None  # [batch, 3, frames, height, width] in -1 to 1, in the order of the model's `frames_s`
    gaze_maps: Tensor | None  # [batch, frames, MAP_SIZE, MAP_SIZE]: the arm's densities; None in the arm `none`
    past_gaze: Tensor | None  # [batch, history, 2], step 0 first; only in the arm `true`


class ActivityModel(nn.Module):
    is_static = False  # true if each pass uses all parameters and never waits for the device, as CUDA graphs need

    def __init__(self, spec: ActivitySpec) -> None:
        super().__init__()
        self.spec, self.window = spec, spec.window

    def forward(self, clips: Clips) -> Tensor:
        """Logits `[batch, classes]`."""
        raise NotImplementedError
