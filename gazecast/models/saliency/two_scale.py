"""A SALICON-style network (Huang et al., 2015): one CNN at two scales, trained from scratch as in the DFG paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core import maps
from gazecast.models.layers import ReadOut, block, channels_last, doubled


class TwoScaleNetwork(nn.Module):
    """Frames `[batch, 3, 64, 64]` in -1 to 1 to log maps `[batch, 1, 64, 64]`."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(block(3, 16, 4, 2), block(16, 32, 3, 2), block(32, 32), block(32, 32, dilation=2))
        self.read = ReadOut(64, 1)
        channels_last(self)

    def forward(self, frames: Tensor) -> Tensor:
        both = torch.cat([self.features(frames), doubled(self.features(functional.avg_pool2d(frames, 2)))], 1)
        return functional.interpolate(self.read(both).float(), maps.SIZE, mode="bilinear")
