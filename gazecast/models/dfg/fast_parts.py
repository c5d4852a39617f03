"""The image networks of `dfg-fast`. All are 2D, with time in channels."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core import maps
from gazecast.models.dfg.network import Generated
from gazecast.models.interface import FRAME_LAGS
from gazecast.models.layers import ReadOut, Residual, as_clip, block, doubled

GENERATED_SIZE = 16
_FRAME_CHANNELS = 3 * len(FRAME_LAGS)
_WHOLE_DROPOUT = 2.5  # times the usual: the whole frame best tells which moment of the training data it is
_CROP_SIDE = 32  # pixels
_TRAIL = (0, 2, 5, 10, 20, 40)  # steps back at which past gaze is drawn


class Scene(NamedTuple):
    fine: Tensor  # [batch, width, 32, 32]
    middle: Tensor  # [batch, 2 x width, 16, 16]
    coarse: Tensor  # [batch, 4 x width, 8, 8]


class Encoder(nn.Module):
    """A small U-Net over the frame, its differences to earlier frames, and the prior."""

    def __init__(self, width: int, feature_channels: int, frame_size: int, dropout: float) -> None:
        super().__init__()
        stride = frame_size // 32
        self.to_32 = nn.Sequential(block(_FRAME_CHANNELS + 2, width, stride + 2, stride, padding=1), Residual(width))
        self.to_16 = nn.Sequential(block(width, 2 * width, 3, 2), Residual(2 * width), nn.Dropout2d(dropout))
        self.to_8 = nn.Sequential(block(2 * width, 4 * width, 3, 2), Residual(4 * width), nn.Dropout2d(dropout))
        self.whole = nn.Sequential(
            block(4 * width, 4 * width, 3, 2), Residual(4 * width), nn.Dropout2d(_WHOLE_DROPOUT * dropout)
        )
        self.back_to_16 = block(4 * width, 2 * width, 1)
        self.pretrained = block(feature_channels, 2 * width, 1) if feature_channels else None

    def forward(self, frames: Tensor, log_prior: Tensor, sees_past: Tensor, features: Tensor | None) -> Scene:
        """`sees_past`, `[batch, 1, 1, 1]`, is 0 for windows that get one frame only."""
        log_prior = functional.interpolate(log_prior, frames.shape[-2:])
        pixels, flag = frames.permute(0, 2, 3, 1), sees_past.expand_as(log_prior)
        now = pixels[..., :3]
        motion = (pixels[..., 3:] - now.repeat(1, 1, 1, len(FRAME_LAGS) - 1)) * (2 * sees_past)
        context = torch.stack([0.2 * (log_prior - maps.LOG_UNIFORM)[:, 0], 0.5 * flag[:, 0]], -1)
        fine = self.to_32(torch.cat([now, motion, context], -1).permute(0, 3, 1, 2))
        middle = self.to_16(fine)
        if self.pretrained is not None and features is not None:
            middle = middle + self.pretrained(features)
        coarse = self.to_8(middle)
        whole = self.whole(coarse)
        coarse = coarse + doubled(whole + whole.mean((2, 3), keepdim=True))
        return Scene(fine, middle + doubled(self.back_to_16(coarse)), coarse)


class Generator(nn.Module):
    """Two streams at 16x16, each a change to the current frame, blended by a mask."""

    def __init__(self, width: int, output_length: int, two_streams: bool) -> None:
        super().__init__()
        self.foreground = nn.Conv2d(2 * width, 3 * output_length, 1)
        self.mask = nn.Conv2d(2 * width, output_length, 1)
        self.background = ReadOut(4 * width, 3 * output_length if two_streams else 3)

    def forward(self, scene: Scene, now: Tensor) -> Generated:
        """`now` is the current frame at the generated size."""
        foreground = now[:, :, None] + 0.1 * as_clip(self.foreground(scene.middle))
        background = now[:, :, None] + 0.1 * as_clip(doubled(self.background(scene.coarse)))
        mask = self.mask(scene.middle).sigmoid()[:, None].to(foreground.dtype)
        return Generated(torch.lerp(background, foreground, mask), foreground, mask, background.expand_as(foreground))


def change_in(video: Tensor, now: Tensor) -> Tensor:
    """A clip's differences to a frame, with time in channels."""
    return (video - now[:, :, None]).transpose(1, 2).flatten(1, 2).contiguous(memory_format=torch.channels_last)


class SaliencyFeatures(nn.Module):
    """Features for DFG-G: read off the encoder and any generated clip."""

    def __init__(self, width: int, clip_length: int) -> None:
        super().__init__()
        self.clip = nn.Conv2d(3 * clip_length, 2 * width, 1) if clip_length else None
        self.middle = Residual(2 * width)
        self.to_32 = block(2 * width, width, 1)
        self.fine = Residual(width)

    def forward(self, scene: Scene, change: Tensor | None) -> tuple[Tensor, Tensor]:
        middle = self.middle(scene.middle + self.clip(change) if self.clip else scene.middle)
        return self.fine(scene.fine + doubled(self.to_32(middle))), middle


class GazeSaliency(nn.Module):
    """What the scene offers from where the observer has been looking."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.merge = block(2 * width + len(_TRAIL) + 2, 32, 1)
        self.state = nn.Linear(hidden, 32)
        self.spread = nn.Sequential(Residual(32), Residual(32, 2), Residual(32, 4))

    def forward(self, middle: Tensor, past_gaze: Tensor, latest: Tensor, state: Tensor) -> Tensor:
        size = middle.shape[-1]
        places = torch.stack([past_gaze[:, back] for back in _TRAIL], 1)
        across, down = maps.bell(places.nan_to_num(), 1 / size, size).unbind(2)
        trail = 12 * (down * maps.is_valid(places)[..., None])[..., None] * across[:, :, None]
        right, below = (6 * (maps.centres(size, latest.device) - latest[..., None])).tanh().unbind(1)
        bearing = torch.stack(torch.broadcast_tensors(right[:, None], below[..., None]), 1)
        drawn = torch.cat([trail, bearing], 1).to(middle.dtype).contiguous(memory_format=torch.channels_last)
        return self.spread(self.merge(torch.cat([middle, drawn], 1)) + self.state(state)[..., None, None])


class GazeCrop(nn.Module):
    """Describes the frames around a place, at their full sharpness."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        halvings = block(_FRAME_CHANNELS, 16, 4, 2), block(16, 32, 3, 2), block(32, 32, 3, 2)
        self.layers = nn.Sequential(*halvings, nn.Flatten(), nn.Linear(32 * (_CROP_SIDE // 8) ** 2, channels))

    def forward(self, frames: Tensor, place: Tensor) -> Tensor:
        offsets = (maps.centres(_CROP_SIDE, place.device) - 0.5) * _CROP_SIDE / frames.shape[-1]
        across, down = (2 * (place[..., None] + offsets) - 1).unbind(1)
        grid = torch.stack(torch.broadcast_tensors(across[:, None], down[..., None]), -1)
        return self.layers(functional.grid_sample(frames, grid, align_corners=False))


class FastDiscriminator(nn.Module):
    """Judges patches of a clip by how it departs from its first frame."""

    def __init__(self, output_length: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(3 * output_length, 16, 1), nn.LeakyReLU(0.2, inplace=True)),
            *(nn.Conv2d(16, 32, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)),
            *(nn.Conv2d(32, 32, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)),
            nn.Conv2d(32, 1, 1),
        )

    def forward(self, video: Tensor) -> Tensor:
        return self.layers(change_in(video, video[:, :, 0])).float().mean((1, 2, 3))
