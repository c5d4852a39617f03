"""Quicker forms of DFG's 3D layers. Weights and results are those of torch's own.

cuDNN and oneDNN are slow at strides in 3D, at few channels, and at padding. So each 2x2x2 block of cells becomes one
cell with eight times the channels, on which a 4/2/1 convolution is a dense 2x2x2 one.
"""

from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_THIN = 8  # channels
_CORNERS = list(product((0, 1), repeat=3))
_SHUT = -1e4  # an input that no ReLU passes


class Downsample(nn.Conv3d):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 4, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv3d(as_blocks(x, 1), as_blocks(self.weight), self.bias)


class Upsample(nn.ConvTranspose3d):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 4, 2, 1)

    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        if self.out_channels >= _THIN and not torch.is_grad_enabled():  # only its gradients are slow
            return super().forward(x)
        assert self.bias is not None
        blocks = functional.conv_transpose3d(x, as_blocks(self.weight))  # oneDNN is slow at a bias's gradient
        return as_cells(blocks.add_(self.bias.repeat(8).to(blocks.dtype)[:, None, None, None]), 1)


class Norm(nn.BatchNorm2d):
    """Batch norm of clips. torch has its channels-last kernels for images only."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(2, 3)).unflatten(2, x.shape[2:4])


def rectified(x: Tensor, weight: Tensor, bias: Tensor, stride: int = 1, padding: int = 0) -> Tensor:
    """A convolution and a ReLU."""
    if torch.is_autocast_enabled(x.device.type):
        x, weight, bias = (part.to(torch.get_autocast_dtype(x.device.type)) for part in (x, weight, bias))
    return _Rectified.apply(x, weight, bias, [stride] * 3, [padding] * 3)


def rectified_as_blocks(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`as_blocks(rectified(x, weight, bias, padding=1), 1)` for a 3x3x3 kernel, without a copy of the large result.

    A further input channel marks the padding, where it shuts the ReLU.
    """
    border, cells = (0, 0, *[2] * 6), x.movedim(1, -1)
    outside = functional.pad(torch.zeros_like(cells[..., :1]), border, value=1)
    marked = torch.cat([functional.pad(cells, border), outside], -1).movedim(-1, 1)
    weight = torch.cat([weight, functional.pad(torch.full_like(weight[:, :1, :1, :1, :1], _SHUT), [1] * 6)], 1)
    at_corners = torch.cat([functional.pad(weight, (w, 1 - w, h, 1 - h, t, 1 - t)) for t, h, w in _CORNERS])
    return rectified(as_blocks(marked), as_blocks(at_corners), bias.repeat(8))


def as_blocks(x: Tensor, padding: int = 0) -> Tensor:
    return _AsBlocks.apply(x, padding)


def as_cells(x: Tensor, cropping: int) -> Tensor:
    return _AsCells.apply(x, cropping)


class _AsBlocks(torch.autograd.Function):
    """It and `_AsCells` are each other's gradient, and copy longer runs than autograd would."""

    @staticmethod
    def forward(context: Any, x: Tensor, padding: int) -> Tensor:
        context.padding = padding
        batch, channels, time, height, width = (x := _padded(x, padding)).shape
        pairs = x.movedim(1, -1).reshape(batch, time // 2, 2, height // 2, 2, width // 2, 2 * channels)
        return torch.cat([pairs[:, :, t, :, h] for t, h in product((0, 1), repeat=2)], -1).movedim(-1, 1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return as_cells(gradients[0], context.padding), None


class _AsCells(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, cropping: int) -> Tensor:
        context.cropping = cropping
        batch, _, time, height, width = x.shape
        pairs = x.movedim(1, -1).unflatten(4, (2, 2, -1)).permute(0, 1, 4, 2, 5, 3, 6)
        cells = pairs.reshape(batch, 2 * time, 2 * height, 2 * width, -1)
        return functional.pad(cells, (0, 0, *[-cropping] * 6)).movedim(-1, 1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return as_blocks(gradients[0], context.cropping), None


class _Rectified(torch.autograd.Function):
    """cuDNN has one kernel for it all, and oneDNN finds weight gradients twice as fast if the input comes padded."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, stride: list[int], padding: list[int]) -> Tensor:
        if x.is_cuda and x.dtype == torch.bfloat16 and not torch.compiler.is_compiling():
            output = torch.cudnn_convolution_relu(x, weight, bias, stride, padding, [1] * 3, 1)
        else:
            output = functional.conv3d(x, weight, bias, stride, padding).relu_()
        context.save_for_backward(x, weight, output)
        context.stride, context.padding = stride, padding
        return output

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, output = context.saved_tensors
        passed = torch.ops.aten.threshold_backward(gradients[0], output, 0)

        def gradients_of(wanted: list[bool], x: Tensor, padding: list[int]) -> tuple[Tensor, ...]:
            geometry = context.stride, padding, [1] * 3, False, [0] * 3, 1
            return torch.ops.aten.convolution_backward(passed, x, weight, [len(weight)], *geometry, wanted)

        of_input = gradients_of([True, False, False], x, context.padding)[0] if context.needs_input_grad[0] else None
        padded = (_padded(x, context.padding[0]), [0] * 3) if x.is_cpu else (x, context.padding)
        rows = passed.movedim(1, -1).flatten(3).sum((0, 1, 2), dtype=torch.promote_types(passed.dtype, torch.float32))
        of_bias = rows.view(-1, len(weight)).sum(0).to(passed.dtype)  # by whole rows, as short sums are slow
        return of_input, gradients_of([False, True, False], *padded)[1], of_bias, None, None


def _padded(x: Tensor, cells: int) -> Tensor:
    """Unlike torch's padding, it writes zeros to the border alone."""
    if not cells:
        return x
    batch, channels, *sides = x.shape
    padded, inside = (
        x.new_empty(batch, *(side + 2 * cells for side in sides), channels).movedim(-1, 1),
        slice(cells, -cells),
    )
    padded[..., inside, inside, inside] = x
    for axis, start in product((2, 3, 4), (0, -cells)):
        padded.narrow(axis, start, cells).zero_()
    return padded
