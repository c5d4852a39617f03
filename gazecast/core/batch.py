"""What a model asks to see, what it is given, and what its losses are made of."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gazecast.core.errors import GazecastError

SMALL_FRAME = (64, 64)  # the size that every store holds
MIN_GAZE_HISTORY = 256  # steps, which the baselines need


@dataclass(frozen=True)
class WindowSpec:
    """The past that a model reads around step 0."""

    frames_s: tuple[float, ...] = ()  # when each frame was shown: 0 is now, and -0.5 half a second ago
    frame_size: tuple[int, int] = SMALL_FRAME  # width and height
    gaze_s: float = 0  # how far back gaze is needed; it comes for at least MIN_GAZE_HISTORY steps

    def __post_init__(self) -> None:
        if max(self.frames_s, default=0) > 0:
            raise GazecastError("a model may see nothing later than step 0, so its frames_s are 0 or negative")

    def frame_lags(self, fps: float) -> np.ndarray:
        """How many steps back each frame lies."""
        return np.round(-np.array(self.frames_s) * fps).astype(np.int64)

    def gaze_history(self, fps: float) -> int:
        return max(MIN_GAZE_HISTORY, round(self.gaze_s * fps) + 1)


class Batch(NamedTuple):
    """All that a model may see of some windows: nothing later than step 0."""

    position: Tensor  # [batch], in the store
    past_gaze: Tensor  # [batch, history, 2], step 0 first; NaN where there is none
    frames: Tensor | None  # [batch, len(frames_s), height, width, 3], uint8
    features: Tensor | None  # [batch, channels, height, width], from a pretrained encoder


class Targets(NamedTuple):
    """What followed those windows."""

    gaze: Tensor  # [batch, steps, 2]; NaN where lost or padded
    crowd: Tensor  # [batch, steps, observers, 2]: every observer's gaze
    present: Tensor  # [batch, steps]; false where padded
    frames: Tensor | None  # [batch, steps, height, width, 3], uint8


class Loss(NamedTuple):
    """A mean with its number of terms, by which ranks weigh their gradients to get that of the whole batch."""

    mean: Tensor
    terms: Tensor

    @classmethod
    def of(cls, values: Tensor, mask: Tensor | None = None) -> "Loss":
        """The mean of `values`, or of those where `mask` is true."""
        if mask is None:
            return cls(values.mean(), torch.full((), values.numel(), device=values.device))
        terms = mask.sum()
        return cls((values * mask).sum() / terms.clamp_min(1), terms)

    def times(self, weight: float) -> "Loss":
        return Loss(weight * self.mean, self.terms)
