"""Flips, shifts, zooms and colour changes, applied alike to frames, gaze and the prior, on the device."""

import torch
from torch import Tensor
from torch.nn import functional

from gazecast.core.sections import AugmentedTrainSettings

NOISE_SIZE = 10


class Augmentation:
    """One random change for each window, drawn from uniform `noise` `[batch, NOISE_SIZE]`."""

    def __init__(self, noise: Tensor, settings: AugmentedTrainSettings) -> None:
        self._moves, self._recolours = bool(settings.flip or settings.shift or settings.zoom), settings.colour > 0
        signed = 2 * noise - 1
        mirrored = torch.stack([noise[:, 0] < 0.5 * settings.flip, torch.zeros_like(noise[:, 0], dtype=torch.bool)], 1)
        self._scale = (1 - 2 * mirrored.float()) * (settings.zoom * signed[:, 8:10]).exp()
        self._offset = 2 * settings.shift * signed[:, 1:3]
        self._gain = 1 + settings.colour * (signed[:, 3:4] + 0.5 * signed[:, 4:7])
        self._bias = 0.5 * settings.colour * signed[:, 7:8]

    def frames(self, frames: Tensor) -> Tensor:
        """`[batch, 3 x frames, height, width]`"""
        if self._recolours:
            gain = self._gain.repeat(1, frames.shape[1] // 3)
            frames = torch.addcmul(self._bias[..., None, None], frames, gain[..., None, None])
        return self.moved(frames)

    def moved(self, images: Tensor, padding: str = "zeros") -> Tensor:
        if not self._moves:
            return images
        across, down = (
            self._scale[:, axis, None] * _centres(size, images.device) + self._offset[:, axis, None]
            for axis, size in enumerate((images.shape[-1], images.shape[-2]))
        )
        grid = torch.stack(torch.broadcast_tensors(across[:, None], down[..., None]), -1)
        return functional.grid_sample(images, grid, padding_mode=padding, align_corners=False)

    def places(self, places: Tensor) -> Tensor:
        shape = (-1, *[1] * (places.ndim - 2), 2)
        return ((2 * places - 1 - self._offset.view(shape)) / self._scale.view(shape) + 1) / 2

    def targets(self, places: Tensor) -> Tensor:
        """Places, with those that leave the frame made absent."""
        moved = self.places(places)
        return moved.masked_fill(((moved - 0.5).abs() > 0.5).any(-1, keepdim=True), torch.nan)


def _centres(size: int, device: torch.device) -> Tensor:
    """Of the cells along one axis, from -1 to 1."""
    return (2 * torch.arange(size, device=device) + 1) / size - 1
