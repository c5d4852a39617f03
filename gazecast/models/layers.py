"""Layers and tensor layouts that several networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core import maps


class ReadOut(nn.Conv2d):
    """A 1x1 convolution that starts at zero, and so at first adds nothing to a baseline."""

    is_read_out = True  # Muon leaves it to Adam

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 1)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)


def as_channels(frames: Tensor) -> Tensor:
    """uint8 `[batch, frames, height, width, 3]` as floats `[batch, 3 x frames, height, width]`, channels last."""
    return frames.permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2).to(torch.float32) / 127.5 - 1


def as_clip(channels: Tensor, colours: int = 3) -> Tensor:
    """`[batch, frames x colours, height, width]` as `[batch, colours, frames, height, width]`."""
    return channels.unflatten(1, (-1, colours)).transpose(1, 2)


def as_images(clips: Tensor) -> Tensor:
    """`[batch, 3, frames, height, width]` in -1 to 1 as uint8 `[batch, frames, height, width, 3]`."""
    return (127.5 * (clips.movedim(1, -1).clamp(-1, 1) + 1)).byte().contiguous()


def channels_last(module: nn.Module) -> None:
    """Lay out convolution weights as oneDNN and cuDNN run them fastest."""
    for parameter in module.parameters():
        if parameter.ndim in (4, 5):
            layout = torch.channels_last if parameter.ndim == 4 else torch.channels_last_3d
            parameter.data = parameter.data.contiguous(memory_format=layout)


def block(
    in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1, dilation: int = 1, padding: int | None = None
) -> nn.Sequential:
    padding = dilation * (kernel - 1) // 2 if padding is None else padding
    convolution = nn.Conv2d(in_channels, out_channels, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


def doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


class Residual(nn.Module):
    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__()
        self.block = block(channels, channels, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.block(x)


class StepMaps(nn.Module):
    """Reads one 64x64 log map a step off a feature map, starting from zero."""

    upsample: Tensor
    basis: Tensor

    def __init__(self, channels: int, size: int, output_length: int, knots: int = 8) -> None:
        super().__init__()
        self.read = ReadOut(channels, knots)
        upsample = functional.interpolate(torch.eye(size)[None], maps.SIZE, mode="linear")[0]
        self.register_buffer("upsample", upsample, persistent=False)
        self.register_buffer("basis", maps.step_basis(output_length, knots), persistent=False)

    def forward(self, features: Tensor, steps: Tensor) -> Tensor:
        at_knots = self.read(features).float()
        with torch.autocast(features.device.type, enabled=False):
            if len(steps) > at_knots.shape[1]:  # the two commute, so the fewer maps are enlarged
                return self._at(steps, self._enlarged(at_knots))
            return self._enlarged(self._at(steps, at_knots))

    def _at(self, steps: Tensor, at_knots: Tensor) -> Tensor:
        return (self.basis[steps] @ at_knots.flatten(2).contiguous()).unflatten(2, at_knots.shape[2:])

    def _enlarged(self, small: Tensor) -> Tensor:
        return self.upsample.T @ (small @ self.upsample)
