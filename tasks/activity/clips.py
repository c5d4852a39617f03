"""Clips that end at given steps, with the gaze of an arm."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gazecast.core.batch import WindowSpec
from gazecast.core.devices import to_device
from gazecast.data.batches import DeviceTrack, SplitReader
from gazecast.data.splits import Split
from gazecast.data.tracks import Track
from gazecast.data.windows import Windows
from gazecast.models.activity.classifier import Network
from gazecast.models.activity.interface import ActivityModel, Clips
from gazecast.models.augment import Augmentation
from gazecast.models.layers import as_channels, as_clip
from tasks.activity.gaze_maps import CENTRE, constant_maps, tracked_maps

_SIGMA = 0.06


class RawClips(NamedTuple):
    frames: Tensor | None  # [batch, frames, height, width, 3], uint8
    gaze_maps: Tensor | None
    past_gaze: Tensor | None

    def seen(self, augmentation: Augmentation | None = None) -> Clips:
        """As a model takes them."""
        if self.frames is None:
            return Clips(None, None, self.past_gaze)
        frames, gaze_maps, past_gaze = as_channels(self.frames), self.gaze_maps, self.past_gaze
        if augmentation:
            frames = augmentation.frames(frames)
            gaze_maps = None if gaze_maps is None else augmentation.moved(gaze_maps, "border")
            past_gaze = None if past_gaze is None else augmentation.places(past_gaze)
        return Clips(as_clip(frames), gaze_maps, past_gaze)


def span_of(network: Network, fps: float) -> int:
    """For how many steps ahead it takes anticipated maps: those of a clip, or only the present one."""
    if isinstance(network, ActivityModel):
        return int(network.window.frame_lags(fps).max(initial=0)) + 1
    return 1


class ClipSource:
    def __init__(
        self,
        split: Split,
        window: WindowSpec,
        arm: str | None,
        anticipated: Track | None,
        device: torch.device,
        place: tuple[float, float] | None = None,
    ) -> None:
        self.reader, self._arm, self._place = SplitReader(split, device, window), arm, place or CENTRE
        self._lags = window.frame_lags(split.store.fps)
        self._anticipated = DeviceTrack(anticipated, split.store, device) if anticipated else None

    def ending_at(self, ends: np.ndarray) -> RawClips:
        """A clip with less room before its end repeats its first frame."""
        reader, room = self.reader, self.reader.split.context_before(ends)
        batch = reader.gatherer.gather(Windows.at(ends), room)
        past_gaze = batch.past_gaze if self._arm == "true" else None
        if batch.frames is None or self._arm == "none":
            return RawClips(batch.frames, None, past_gaze)
        positions = ends[:, None] - np.minimum(self._lags, room[:, None])
        if self._anticipated:
            firsts = positions.min(1)
            ahead = to_device(positions - firsts[:, None], reader.device)
            return RawClips(
                batch.frames, self._anticipated(firsts).take_along_dim(ahead[..., None, None], 1).float(), None
            )
        if self._arm == "true":
            return RawClips(batch.frames, tracked_maps(reader.store, positions, _SIGMA, reader.device), past_gaze)
        return RawClips(batch.frames, constant_maps(self._place, positions, reader.device), None)
