"""Deep Future Gaze (Zhang et al., TPAMI 2019), layer for layer. Width 128 is the published size."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core.devices import has_bfloat16
from gazecast.models.dfg.fusion import Fusion
from gazecast.models.dfg.losses import PublishedLoss
from gazecast.models.dfg.network import Anticipation, DFGNetwork, Generated, Pathways
from gazecast.models.dfg.quick_layers import Downsample, Norm, Upsample, as_blocks, rectified, rectified_as_blocks
from gazecast.models.interface import GazeLoss, GazeSpec, View
from gazecast.models.settings import FusionRule, GazeTrainSettings, InputKind, ModelSettings

_TIME_SCALE = 16  # four layers each double the frames; a length in between is cut from the next multiple


class DFG(DFGNetwork):
    kinds = ("frame",)
    generated_size = 64

    def __init__(self, spec: GazeSpec, settings: ModelSettings) -> None:
        super().__init__(spec, settings)
        width, length = settings.width, settings.output_length
        self.encoder = _downward(partial(nn.Conv2d, kernel_size=4, stride=2, padding=1), nn.BatchNorm2d, width, leak=0)
        self.foreground = _stream(width, length, 4)  # three colours and the mask
        self.background = _stream(width, length, 3) if settings.two_streams else _static_background(width)
        self.saliency = SaliencyNetwork(width)
        self.prior = _stream(width, length, 1)
        self.fusion = Fusion(length, initial_weight=0.5)
        _initialise(self, width)
        # The ReLU before the saliency softmax has no gradient once all its inputs are negative. A softmax ignores
        # an offset, so starting above zero costs nothing.
        nn.init.ones_(self.saliency.get_parameter("8.bias"))

    def anticipate(
        self, view: View, kinds: Sequence[InputKind], steps: Tensor, real: Tensor | None = None
    ) -> Anticipation:
        latent = self.encode(view)
        generated = self.generate(latent)
        saliency = self.saliency_of(generated.video if real is None else real)
        return Anticipation(generated, {"frame": Pathways(saliency[:, steps], self.prior_of(latent)[:, steps])})

    def encode(self, view: View) -> Tensor:
        assert view.frames is not None
        return self.encoder(view.frames[:, :3].to(next(self.encoder.parameters()).dtype))[:, :, None]

    def generate(self, latent: Tensor) -> Generated:
        length = self.settings.output_length
        foreground, mask = self.foreground(latent)[:, :, :length].split([3, 1], dim=1)
        foreground, mask = _packed(foreground, 1).tanh(), mask.contiguous().sigmoid()
        background = _packed(self.background(latent)[:, :, :length], 1).tanh().expand_as(foreground)
        video = torch.lerp(background, foreground, _packed(mask.expand_as(foreground), 1))
        return Generated(video, foreground, mask, background)

    def saliency_of(self, video: Tensor) -> Tensor:
        return self.saliency(_packed(video, 2))[:, 0].float().relu()

    def prior_of(self, latent: Tensor) -> Tensor:
        return self.prior(latent)[:, 0].float()

    def fuse(self, pathways: Pathways, kind: InputKind, steps: Tensor, rule: FusionRule) -> Tensor:
        return self.fusion(*pathways, steps, rule)

    def make_discriminator(self) -> nn.Module:
        return Discriminator(self.settings)

    def make_loss(self, train: GazeTrainSettings) -> GazeLoss:
        return PublishedLoss(self, train)

    def speed_up(self, device: torch.device, precision: str) -> None:
        super().speed_up(device, precision)
        if has_bfloat16(device) and precision != "fp32":
            self.bfloat16().fusion.float()

    def saliency_read_out(self) -> nn.Module:
        return self.saliency[-1]

    def first_saliency_filters(self) -> dict[str, Tensor]:
        weight = next(self.saliency.parameters())
        return {name: weight[:, :, time] for time, name in enumerate(("before", "now", "after"))}


class SaliencyNetwork(nn.Sequential):
    """Holds the published layers, and runs each convolution and its ReLU as one."""

    def __init__(self, width: int) -> None:
        super().__init__(
            *(nn.Conv3d(3, width, 3, 1, 1), nn.ReLU()),
            *(nn.Conv3d(width, 2 * width, 4, 2, 1), nn.ReLU()),
            *(nn.Conv3d(2 * width, 2 * width, 3, 1, 1), nn.ReLU()),
            *(nn.Conv3d(2 * width, 2 * width, 3, 1, 1), nn.ReLU()),
            Upsample(2 * width, 1),
        )

    def forward(self, video: Tensor) -> Tensor:
        x = video
        hidden: list[Any] = [layer for layer in self if isinstance(layer, nn.Conv3d)]
        if video.is_cuda:  # blocks cost more arithmetic, which only a GPU's matrix units repay
            first, halving, *hidden = hidden
            x = rectified(rectified_as_blocks(x, first.weight, first.bias), as_blocks(halving.weight), halving.bias)
        for layer in hidden:
            x = rectified(x, layer.weight, layer.bias, layer.stride[0], padding=1)
        return self[-1](x)


class Discriminator(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.layers = _downward(Downsample, Norm, settings.width, leak=0.2)
        self.layers.append(nn.Conv3d(8 * settings.width, 2, (math.ceil(settings.output_length / _TIME_SCALE), 4, 4)))
        _initialise(self, settings.width)

    def forward(self, video: Tensor) -> Tensor:
        real, fake = self.layers(_packed(video, _TIME_SCALE)).flatten(1).float().unbind(1)
        return real - fake


def _downward(
    halving: Callable[[int, int], nn.Module], norm: type[nn.Module], width: int, leak: float
) -> nn.Sequential:
    activation = nn.LeakyReLU(leak) if leak else nn.ReLU()
    layers = nn.Sequential(halving(3, width), activation)
    for narrow, wide in pairwise(width * factor for factor in (1, 2, 4, 8)):
        layers.extend([halving(narrow, wide), norm(wide, eps=1e-3), activation])
    return layers


def _stream(width: int, length: int, out_channels: int) -> nn.Sequential:
    spread_in_time = nn.ConvTranspose3d(8 * width, 8 * width, (math.ceil(length / _TIME_SCALE), 1, 1))
    layers = nn.Sequential(spread_in_time, Norm(8 * width), nn.ReLU())
    for wide, narrow in pairwise(width * factor for factor in (8, 4, 2, 1)):
        layers.extend([Upsample(wide, narrow), Norm(narrow), nn.ReLU()])
    return layers.append(Upsample(width, out_channels))


def _static_background(width: int) -> nn.Sequential:
    """The one-stream ablation: a single image stands behind every frame."""
    doubling = ((1, 4, 4), (1, 2, 2), (0, 1, 1))
    layers = nn.Sequential()
    for wide, narrow in pairwise(width * factor for factor in (8, 4, 2, 1)):
        layers.extend([nn.ConvTranspose3d(wide, narrow, *doubling), Norm(narrow), nn.ReLU()])
    return layers.append(nn.ConvTranspose3d(width, 3, *doubling))


def _packed(video: Tensor, multiple: int) -> Tensor:
    """Densely laid out with channels last, and padded to a multiple of frames."""
    if missing := -video.shape[2] % multiple:
        video = functional.pad(video, (0, 0, 0, 0, 0, missing))
    return video.contiguous(memory_format=torch.channels_last_3d)


def _initialise(module: nn.Module, width: int) -> None:
    """The authors' scheme at width 128. Narrower layers get larger weights, which keeps each layer's gain."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.normal_(layer.weight, 1, 0.02)
        elif isinstance(layer, nn.Conv2d | nn.Conv3d | nn.ConvTranspose3d) and layer.bias is not None:
            nn.init.normal_(layer.weight, 0, 0.01 * math.sqrt(128 / width))
            nn.init.zeros_(layer.bias)
