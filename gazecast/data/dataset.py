"""A split's clips as a torch Dataset, for one's own trainer."""

from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from gazecast.core.errors import GazecastError
from gazecast.data.labels import tiers_of
from gazecast.data.splits import Split


class Clips(Dataset):
    """Clips of `steps` steps that begin every `stride` steps, and never leave their stretch of the split.

    | Key | Value |
    | `frames` | uint8 `[steps, height, width, 3]`, if the data has video |
    | `gaze` | `[steps, observers, 2]`, in 0-1 of those frames; NaN where there is none |
    | `labels` | For each tier, `[steps]` indices into `classes[tier]`; -1 where nothing was coded |
    | `time_s`, `recording` | `[steps]`, and the recording's name |
    """

    def __init__(self, split: Split, role: str, steps: int, stride: int, size: int) -> None:
        if split.store.has_video:
            split = split.only(lambda shard: shard.has_video, "video")
        store, positions = split.store, split.stretches(role).positions()
        whole = (split.steps_before(positions) % stride == 0) & (split.steps_after(positions) >= steps - 1)
        self.store, self.steps, self._firsts = store, steps, positions[whole]
        if not len(self._firsts):
            raise GazecastError(f"the {role} split has no clip of {steps} steps. {split.description}")
        tiers = tiers_of(split, background=True) if any(shard.has_labels for shard in store.shards) else []
        self.classes = {tier.name: tier.classes for tier in tiers}
        self._class_at = {tier.name: tier.class_at for tier in tiers}
        self._sizes = [shard.size_with_aspect(size) if shard.has_video else (0, 0) for shard in store.shards]
        self._canvas = np.max(self._sizes, axis=0)
        self._tracks: dict[tuple[int, int], Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tracks": {}}

    def __len__(self) -> int:
        return len(self._firsts)

    def __getitem__(self, index: int) -> dict[str, Any]:
        store, positions = self.store, self._firsts[index] + np.arange(self.steps)
        recording = int(store.recording_at[positions[0]])
        gaze = store.crowd_at(positions)
        clip: dict[str, Any] = {
            "recording": store.shards[recording].name,
            "time_s": torch.from_numpy((positions - store.starts[recording]) / store.fps),
            "labels": {name: torch.from_numpy(classes[positions]).long() for name, classes in self._class_at.items()},
        }
        if store.has_video:
            size = self._sizes[recording]
            if size not in self._tracks:
                self._tracks[size] = store.frames(size)
            # A video of another shape than the rest gets black bars.
            before = (self._canvas - size) // 2
            (left, top), (right, bottom) = before, self._canvas - size - before
            frames = np.pad(self._tracks[size].take(positions), ((0, 0), (top, bottom), (left, right), (0, 0)))
            clip["frames"] = torch.from_numpy(frames)
            gaze = ((gaze * size + before) / self._canvas).astype(np.float32)
        return clip | {"gaze": torch.from_numpy(gaze)}
