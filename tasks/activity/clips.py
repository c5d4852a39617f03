"""Clips that end at given steps, with the gaze of an arm, and what a classifier of clips makes of them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gazecast.core.batch import WindowSpec
from gazecast.core.devices import to_device
from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.data.batches import DeviceTrack, SplitReader
from gazecast.data.splits import Split
from gazecast.data.tracks import Track
from gazecast.data.windows import Windows
from gazecast.models.activity.classifier import Network, VideoClassifier
from gazecast.models.activity.gaze_maps import constant_maps, drawn_gaze
from gazecast.models.activity.interface import ActivityModel, Clips
from gazecast.models.augment import Augmentation
from gazecast.models.flops import gflop_of
from gazecast.models.layers import as_channels, as_clip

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
        group: ProcessGroup,
        place: tuple[float, float] | None = None,
    ) -> None:
        self.split, self.group, self._arm, self._place = split, group, arm, place
        self.reader = SplitReader(split, group.device, window)
        self._lags = window.frame_lags(split.store.fps)
        self._anticipated = DeviceTrack(anticipated, split.store, group.device) if anticipated else None
        self.tracks: list[Track | None] = [split.store.frames(window.frame_size)] if window.frames_s else []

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
            crowd = to_device(reader.store.crowd_at(positions), reader.device)
            return RawClips(batch.frames, drawn_gaze(crowd, _SIGMA), past_gaze)
        return RawClips(batch.frames, constant_maps(self._place, positions.shape, reader.device), None)

    @torch.no_grad()
    def probabilities(self, network: ActivityModel, role: str, ends: np.ndarray, sizes: list[int]) -> list[np.ndarray]:
        """`[clips, classes]` for each tier. The ranks share the work, and all get the whole result."""
        scored = []
        for part in self.group.own_batches(len(ends), 256 if self.group.device.type == "cuda" else 32):
            by_tier = logits_of(network, self.ending_at(ends[part]).seen()).split(sizes, 1)
            scored.append((part, torch.cat([logits.float().softmax(1) for logits in by_tier], 1).cpu().numpy()))
        return np.split(self.group.gathered(len(ends), sum(sizes), scored), np.cumsum(sizes)[:-1], 1)

    def gaze_maps(self, network: VideoClassifier, positions: np.ndarray, steps: Tensor) -> Tensor:
        """What its gaze head adds to the log prior."""
        features = network.heads(self.ending_at(positions).seen()).gaze_features
        return network.gaze_maps(features, steps)  # type: ignore[no-any-return]

    def gflop_a_step(self, network: ActivityModel, position: np.ndarray) -> float:
        clips = self.ending_at(position).seen()
        return gflop_of(lambda: network(clips))


def logits_of(network: ActivityModel, clips: Clips) -> Tensor:
    logits, size = network(clips), len(next(part for part in clips if part is not None))
    if not isinstance(logits, Tensor) or logits.shape != (size, network.spec.classes):
        found = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise GazecastError(f"{type(network).__name__} must return logits {[size, network.spec.classes]}, not {found}")
    return logits
