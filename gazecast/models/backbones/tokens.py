"""A frozen pretrained network as a few tokens a step, which a classifier pools as it likes."""

import math
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core.batch import WindowSpec
from gazecast.core.devices import autocast, to_device
from gazecast.core.errors import GazecastError
from gazecast.models.flops import gflop_of

GRID = (6, 8)  # rows and columns; a finer one validates no better
TOKENS, CROP_TOKENS = 1 + math.prod(GRID), 2


class TokenEncoder(ABC):
    name: str
    digest: str  # of its weights
    channels: int
    patch: int  # pixels a cell of its last features
    window = WindowSpec((0.0,))  # the frames that it reads

    @abstractmethod
    def features(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """Of the whole, `[batch, channels]`, and of its cells, `[batch, channels, rows, columns]`."""

    def rounded_features(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """The same, in whatever precision the device runs quickly."""
        with autocast(clips.device):
            return self.features(clips)

    def cut(self, blocks: int) -> tuple["TokenEncoder", nn.Module]:
        """An encoder that stops short of its last blocks, and those."""
        raise GazecastError(f"activity.tuned_blocks needs one of timm's plain vision transformers, not {self.name}")

    def frame_size(self, aspect: float, side: int) -> tuple[int, int]:
        """The width and height in whole patches that keep the aspect, with about as many pixels as `side` squared."""
        width, height = side * math.sqrt(aspect), side / math.sqrt(aspect)
        return self.patch * max(1, round(width / self.patch)), self.patch * max(1, round(height / self.patch))

    def gflop(self, aspect: float, side: int, device: torch.device) -> float:
        width, height = self.frame_size(aspect, side)
        clip = np.zeros((1, len(self.window.frames_s), height, width, 3), np.uint8)
        return gflop_of(lambda: self(clip, device, is_exact=True))

    @torch.no_grad()
    def __call__(self, clips: np.ndarray, device: torch.device, is_exact: bool = False) -> np.ndarray:
        """uint8 `[batch, frames, height, width, 3]` to `[batch, TOKENS, channels]`: the whole, then the grid."""
        whole, cells = (self.features if is_exact else self.rounded_features)(to_device(clips, device))
        cells = cells.float() if device.type == "cuda" else cells.float().cpu()  # MPS pools only by whole factors
        grid = functional.adaptive_avg_pool2d(cells, GRID).flatten(2).transpose(1, 2)
        return torch.cat([whole[:, None].to(grid), grid], 1).half().cpu().numpy()


def summarised(tokens: np.ndarray) -> np.ndarray:
    """What is kept of a crop: the token of the whole, and the mean of the grid."""
    return np.stack([tokens[:, 0], tokens[:, 1:].mean(1, np.float32)], 1, dtype=np.float16)
