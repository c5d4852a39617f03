"""Video backbones: clips `[batch, channels, frames, 64, 64]` to feature maps, from fine to coarse."""

import torch
from torch import Tensor, nn


class Stages(nn.ModuleList):
    """Returns the outputs of the last two stages."""

    def forward(self, clips: Tensor) -> list[Tensor]:
        outputs = [clips.contiguous(memory_format=torch.channels_last_3d)]
        for stage in self:
            outputs.append(stage(outputs[-1]))
        return outputs[-2:]


def build_backbone(name: str, channels: int, width: int, frames: int) -> Stages:
    if name == "c3d":
        return _c3d(channels, width, frames)
    # Fewer strides than at 224 pixels leave maps that are fine enough for gaze to choose from.
    if name == "x3d":
        from pytorchvideo.models.x3d import create_x3d

        return Stages(create_x3d(input_channel=channels, stage_spatial_stride=(2, 1, 2, 1)).blocks[:-1])
    from pytorchvideo.models.resnet import create_resnet

    strides = {"stage_spatial_h_stride": (1, 2, 1, 2), "stage_spatial_w_stride": (1, 2, 1, 2)}
    return Stages(create_resnet(input_channel=channels, model_depth=50, head=None, **strides).blocks)


def _c3d(channels: int, width: int, frames: int) -> Stages:
    """C3D's five convolutions, narrowed, with batch norm, and with strides in place of its pooling layers."""
    layers, channels_in = [], channels
    for factor, stride in ((1, 2), (2, 2), (2, 1), (4, 2), (4, 1)):
        merged = min(frames, 2)  # the first layers each merge two frames into one
        kernel = (merged + 2 * (frames > 2), 3, 3)
        convolution = nn.Conv3d(
            channels_in, factor * width, kernel, (merged, stride, stride), (int(frames > 2), 1, 1), bias=False
        )
        layers.append(nn.Sequential(convolution, nn.BatchNorm3d(factor * width), nn.ReLU(inplace=True)))
        channels_in, frames = factor * width, frames // merged
    return Stages([nn.Sequential(*layers[:3]), nn.Sequential(*layers[3:])])
