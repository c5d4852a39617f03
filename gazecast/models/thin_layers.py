"""Quicker forms of torch's 3D convolutions. Weights and results are those of torch's own."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Convolution(nn.Conv3d):
    """A convolution with a padding of 1."""

    def __init__(self, in_channels: int, out_channels: int, kernel: int, stride: int) -> None:
        super().__init__(in_channels, out_channels, kernel, stride, 1)

    def forward(self, x: Tensor) -> Tensor:
        return _convolved(x, self.weight, self.bias, self.stride)


class ThinDownsample(nn.Conv3d):
    """A 4/2/1 convolution from few channels, run as a pixel unshuffle and a 2x2x2 convolution."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 4, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv3d(_unshuffled(_padded(x, 1)), _unshuffled(self.weight), self.bias)


class ThinUpsample(nn.ConvTranspose3d):
    """A 4/2/1 transposed convolution to few channels, run as a 2x2x2 convolution and a pixel shuffle."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 4, 2, 1)

    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        assert self.bias is not None
        weight = _unshuffled(self.weight).flip(2, 3, 4).transpose(0, 1).contiguous(memory_format=torch.channels_last_3d)
        return _padded(_shuffled(_convolved(x, weight, self.bias.repeat(8))), -1)


def _convolved(x: Tensor, weight: Tensor, bias: Tensor | None, stride: tuple[int, ...] = (1, 1, 1)) -> Tensor:
    """With a padding of 1. On a CPU, oneDNN finds weight gradients twice as fast if the input comes padded."""
    if x.device.type == "cpu" and torch.is_grad_enabled():
        return functional.conv3d(_padded(x, 1), weight, bias, stride)
    return functional.conv3d(x, weight, bias, stride, 1)


def _padded(x: Tensor, cells: int) -> Tensor:
    return functional.pad(x.permute(0, 2, 3, 4, 1), (0, 0, *[cells] * 6)).permute(0, 4, 1, 2, 3)


def _unshuffled(x: Tensor) -> Tensor:
    """Each 2x2x2 block of cells as one cell with eight times the channels."""
    batch, channels, time, height, width = x.shape
    blocks = x.permute(0, 2, 3, 4, 1).reshape(batch, time // 2, 2, height // 2, 2, width // 2, 2 * channels)
    return blocks.permute(0, 1, 3, 5, 2, 4, 6).flatten(4).permute(0, 4, 1, 2, 3)


def _shuffled(x: Tensor) -> Tensor:
    batch, _, time, height, width = x.shape
    blocks = x.permute(0, 2, 3, 4, 1).unflatten(4, (2, 2, -1)).permute(0, 1, 4, 2, 5, 3, 6)
    return blocks.reshape(batch, 2 * time, 2 * height, 2 * width, -1).permute(0, 4, 1, 2, 3)
