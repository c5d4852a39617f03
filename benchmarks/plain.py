"""The baseline: DFG and its training step in plain PyTorch."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


def _down(width: int, convolution: type, norm: type, activation: nn.Module) -> nn.Sequential:
    layers = nn.Sequential(convolution(3, width, 4, 2, 1), activation)
    for narrow, wide in pairwise((width, 2 * width, 4 * width, 8 * width)):
        layers.extend([convolution(narrow, wide, 4, 2, 1), norm(wide, eps=1e-3), activation])
    return layers


def _up(width: int, channels: int) -> nn.Sequential:
    layers = nn.Sequential(nn.ConvTranspose3d(8 * width, 8 * width, (2, 1, 1)), nn.BatchNorm3d(8 * width), nn.ReLU())
    for wide, narrow in pairwise((8 * width, 4 * width, 2 * width, width)):
        layers.extend([nn.ConvTranspose3d(wide, narrow, 4, 2, 1), nn.BatchNorm3d(narrow), nn.ReLU()])
    return layers.append(nn.ConvTranspose3d(width, channels, 4, 2, 1))


def plain_discriminator(width: int) -> nn.Sequential:
    layers = _down(width, nn.Conv3d, nn.BatchNorm3d, nn.LeakyReLU(0.2))
    return layers.extend([nn.Conv3d(8 * width, 2, (2, 4, 4)), nn.Flatten()])


class PlainDFG(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.encoder = _down(width, nn.Conv2d, nn.BatchNorm2d, nn.ReLU())
        self.foreground, self.background, self.prior = _up(width, 4), _up(width, 3), _up(width, 1)
        self.saliency = nn.Sequential(
            *(nn.Conv3d(3, width, 3, 1, 1), nn.ReLU(), nn.Conv3d(width, 2 * width, 4, 2, 1), nn.ReLU()),
            *(nn.Conv3d(2 * width, 2 * width, 3, 1, 1), nn.ReLU(), nn.Conv3d(2 * width, 2 * width, 3, 1, 1), nn.ReLU()),
            *(nn.ConvTranspose3d(2 * width, 1, 4, 2, 1), nn.ReLU()),
        )

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The generated clip, and the log densities `[batch, 32, 4096]` of DFG-G and DFG-P."""
        latent = self.encoder(frames)[:, :, None]
        foreground, mask = self.foreground(latent).split([3, 1], dim=1)
        mask = mask.sigmoid()
        video = mask * foreground.tanh() + (1 - mask) * self.background(latent).tanh()
        saliency, prior = (
            logits[:, 0].flatten(2).log_softmax(2) for logits in (self.saliency(video), self.prior(latent))
        )
        return video, saliency, prior


class Way(NamedTuple):
    """Of running it."""

    autocast: bool = False
    is_tuned: bool = False  # by cudnn.benchmark, which the caller sets
    is_compiled: bool = False

    def __str__(self) -> str:
        options = zip(("autocast", "cudnn.benchmark", "torch.compile"), self, strict=True)
        return ", ".join(["plain", *(name for name, is_on in options if is_on)])


class PlainPass:
    def __init__(self, width: int, batch: int, device: torch.device, way: Way) -> None:
        self.network, self.frames = PlainDFG(width).to(device).eval(), torch.rand(batch, 3, 64, 64, device=device)
        self.precision = torch.autocast(device.type, torch.bfloat16, way.autocast)
        if way.is_compiled:
            self.network.compile()

    def __call__(self) -> None:
        with torch.no_grad(), self.precision:
            self.network(self.frames)


class PlainStep:
    """One step on a fixed random batch that is already on the device."""

    def __init__(self, width: int, batch: int, device: torch.device, way: Way) -> None:
        self.network = PlainDFG(width).to(device)
        self.discriminator = plain_discriminator(width).to(device)
        self.optimisers = [
            torch.optim.Adam(part.parameters(), 5e-5, (0.5, 0.999)) for part in (self.discriminator, self.network)
        ]
        self.clips = 2 * torch.rand(batch, 3, 32, 64, 64, device=device) - 1
        self.targets = torch.randn(batch, 32, 4096, device=device).softmax(2)
        self.real = torch.zeros(batch, dtype=torch.long, device=device)
        self.precision = torch.autocast(device.type, torch.bfloat16, way.autocast)
        if way.is_compiled:
            self.network.compile()
            self.discriminator.compile()

    def __call__(self) -> None:
        discriminator, cross_entropy = self.discriminator, functional.cross_entropy
        with self.precision:
            video, *log_densities = self.network(self.clips[:, :, 0])
            loss = cross_entropy(discriminator(self.clips), self.real) + cross_entropy(
                discriminator(video.detach()), 1 - self.real
            )
        self._descend(self.optimisers[0], loss)
        with self.precision:
            loss = cross_entropy(discriminator(video), self.real) + 0.1 * functional.l1_loss(
                video[:, :, 0], self.clips[:, :, 0]
            )
            loss = loss + sum(
                functional.kl_div(maps, self.targets, reduction="batchmean") / 32 for maps in log_densities
            )
        self._descend(self.optimisers[1], loss)

    @staticmethod
    def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
