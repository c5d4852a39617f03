"""A frozen timm model as a few tokens a frame, which a classifier pools as it likes."""

import copy
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.models.backbones.pretrained import digest_of_weights, load_backbone, pixel_statistics

GRID = (6, 8)  # rows and columns; a finer one validates no better


class TokenEncoder:
    """uint8 frames `[batch, height, width, 3]` to `[batch, 1 + cells, channels]`: the whole frame, then the grid."""

    def __init__(self, name: str | Path) -> None:
        with torch.random.fork_rng(devices=[]):
            backbone: Any = load_backbone(str(name))
        self._backbone = backbone
        self._by_size: dict[tuple[int, int], nn.Module] = {}
        self.digest = digest_of_weights(backbone)
        last_stage = backbone.feature_info[-1]
        self.channels, self._patch = int(last_stage["num_chs"]), int(last_stage["reduction"])

    def frame_size(self, aspect: float, side: int) -> tuple[int, int]:
        """The width and height in whole patches that keep the aspect, with about as many pixels as `side` squared."""
        width, height = side * math.sqrt(aspect), side / math.sqrt(aspect)
        return self._patch * max(1, round(width / self._patch)), self._patch * max(1, round(height / self._patch))

    @torch.no_grad()
    def __call__(self, frames: Tensor) -> Tensor:
        backbone: Any = self._sized(frames.shape[1], frames.shape[2]).to(frames.device)
        mean, std = (each.to(frames.device) for each in pixel_statistics(backbone))
        last, (cells,) = backbone.forward_intermediates((frames.permute(0, 3, 1, 2) - mean) / std, indices=1, norm=True)
        whole = last[:, 0] if getattr(backbone, "num_prefix_tokens", 0) else cells.amax((2, 3))
        grid = functional.adaptive_avg_pool2d(cells, GRID).flatten(2).transpose(1, 2)
        return torch.cat([whole[:, None], grid], 1).half()

    def _sized(self, height: int, width: int) -> nn.Module:
        """A transformer's position embeddings are resampled for each size, always from the original ones."""
        if not hasattr(self._backbone, "set_input_size"):
            return self._backbone  # type: ignore[no-any-return]
        if (height, width) not in self._by_size:
            backbone = copy.deepcopy(self._backbone)
            backbone.set_input_size(img_size=(height, width))
            self._by_size = {(height, width): backbone}
        return self._by_size[height, width]
