"""Deep Future Gaze (Zhang et al., TPAMI 2019), layer for layer. Width 128 is the published size."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.config import FusionRule, InputKind, ModelConfig
from gazecast.models.fusion import Fusion
from gazecast.models.network import Anticipation, Generated, Network, Pathways, View
from gazecast.models.thin_layers import Convolution, ThinDownsample, ThinUpsample

_TIME_SCALE = 16  # four layers each double the frames; a length in between is cut from the next multiple


class DFG(Network):
    kinds = ("frame",)
    generated_size = 64

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        width, length = config.width, config.output_length
        self.encoder = _downward(nn.Conv2d(3, width, 4, 2, 1), partial(nn.Conv2d, padding=1), nn.BatchNorm2d, leak=0)
        self.foreground = _stream(width, length, 4)  # three colours and the mask
        self.background = _stream(width, length, 3) if config.two_streams else _static_background(width)
        self.saliency = nn.Sequential(
            *(Convolution(3, width, 3, 1), nn.ReLU(inplace=True)),
            *(Convolution(width, 2 * width, 4, 2), nn.ReLU(inplace=True)),
            *(Convolution(2 * width, 2 * width, 3, 1), nn.ReLU(inplace=True)),
            *(Convolution(2 * width, 2 * width, 3, 1), nn.ReLU(inplace=True)),
            ThinUpsample(2 * width, 1),
        )
        self.prior = _stream(width, length, 1)
        self.fusion = Fusion(length, initial_weight=0.5)
        _initialise(self, width)
        # The ReLU before the saliency softmax has no gradient once all its inputs are negative. A softmax ignores
        # an offset, so starting above zero costs nothing.
        nn.init.ones_(self.saliency.get_parameter("8.bias"))

    def forward(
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
        length = self.config.output_length
        foreground, mask = self.foreground(latent)[:, :, :length].split([3, 1], dim=1)
        foreground, mask = _packed(foreground, 1).tanh(), mask.contiguous().sigmoid()
        background = _packed(self.background(latent)[:, :, :length], 1).tanh().expand_as(foreground)
        return Generated(torch.lerp(background, foreground, mask), foreground, mask, background)

    def saliency_of(self, video: Tensor) -> Tensor:
        return self.saliency(_packed(video, 2))[:, 0].float().relu()

    def prior_of(self, latent: Tensor) -> Tensor:
        return self.prior(latent)[:, 0].float()

    def fuse(self, pathways: Pathways, kind: InputKind, steps: Tensor, rule: FusionRule) -> Tensor:
        return self.fusion(*pathways, steps, rule)

    def make_discriminator(self) -> nn.Module:
        return Discriminator(self.config)


class Discriminator(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.layers = _downward(ThinDownsample(3, config.width), Convolution, nn.BatchNorm3d, leak=0.2)
        self.layers.append(nn.Conv3d(8 * config.width, 2, (math.ceil(config.output_length / _TIME_SCALE), 4, 4)))
        _initialise(self, config.width)

    def forward(self, video: Tensor) -> Tensor:
        real, fake = self.layers(_packed(video, _TIME_SCALE)).flatten(1).float().unbind(1)
        return real - fake


def _downward(first: nn.Conv2d | nn.Conv3d, convolution: Callable, norm: type[nn.Module], leak: float) -> nn.Sequential:
    activation = nn.LeakyReLU(leak, inplace=True) if leak else nn.ReLU(inplace=True)
    layers = nn.Sequential(first, activation)
    for narrow, wide in pairwise(first.out_channels * factor for factor in (1, 2, 4, 8)):
        layers.extend([convolution(narrow, wide, 4, 2), norm(wide, eps=1e-3), activation])
    return layers


def _stream(width: int, length: int, out_channels: int) -> nn.Sequential:
    spread_in_time = nn.ConvTranspose3d(8 * width, 8 * width, (math.ceil(length / _TIME_SCALE), 1, 1))
    layers = nn.Sequential(spread_in_time, nn.BatchNorm3d(8 * width), nn.ReLU(inplace=True))
    for wide, narrow in pairwise(width * factor for factor in (8, 4, 2, 1)):
        layers.extend([nn.ConvTranspose3d(wide, narrow, 4, 2, 1), nn.BatchNorm3d(narrow), nn.ReLU(inplace=True)])
    return layers.append(ThinUpsample(width, out_channels))


def _static_background(width: int) -> nn.Sequential:
    """The one-stream ablation: a single image stands behind every frame."""
    doubling = ((1, 4, 4), (1, 2, 2), (0, 1, 1))
    layers = nn.Sequential()
    for wide, narrow in pairwise(width * factor for factor in (8, 4, 2, 1)):
        layers.extend([nn.ConvTranspose3d(wide, narrow, *doubling), nn.BatchNorm3d(narrow), nn.ReLU(inplace=True)])
    return layers.append(nn.ConvTranspose3d(width, 3, *doubling))


def _packed(video: Tensor, multiple: int) -> Tensor:
    """Densely laid out with channels last, and padded to a multiple of frames."""
    if missing := -video.shape[2] % multiple:
        video = functional.pad(video, (0, 0, 0, 0, 0, missing))
    return video.contiguous(memory_format=torch.channels_last_3d)


def _initialise(module: nn.Module, width: int) -> None:
    """The authors' scheme at width 128. Narrower layers get larger weights, which keeps each layer's gain."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
            nn.init.normal_(layer.weight, 1, 0.02)
        elif isinstance(layer, nn.Conv2d | nn.Conv3d | nn.ConvTranspose3d) and layer.bias is not None:
            nn.init.normal_(layer.weight, 0, 0.01 * math.sqrt(128 / width))
            nn.init.zeros_(layer.bias)
