"""The frames that the study uses, and their gaze on its 20x20 grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gazecast.core import maps
from gazecast.core.errors import GazecastError
from gazecast.data.recording import SPLITS
from gazecast.data.splits import Split
from gazecast.data.video.reader import decode
from gazecast.data.windows import Windows, windows_of

GRID = 20
RUN = 12  # steps in a row, for motion and for the recurrent model
_SHARES = {"train": 0.55, "val": 0.15, "test": 0.3}


@dataclass(frozen=True)
class Sample:
    """Arrays over the sampled steps, in the store's order."""

    split: Split
    positions: np.ndarray
    depth: np.ndarray  # how many steps directly before it are sampled too
    gaze: Tensor  # [steps, observers, 2]

    @property
    def recordings(self) -> np.ndarray:
        return np.asarray(self.split.store.recording_at[self.positions])

    def indices(self, role: str) -> np.ndarray:
        """The steps of a role that have gaze."""
        return np.flatnonzero(
            self.split.stretches(role).holds(self.positions) & maps.is_valid(self.gaze).any(1).numpy()
        )

    def windows(self, role: str, indices: np.ndarray | None = None) -> Windows:
        return windows_of(self.split, role, 1).at(
            self.positions if indices is None else np.unique(self.positions[indices])
        )

    def attribute(self, name: str) -> np.ndarray:
        """A recording's field, such as its subject, at each step."""
        return np.array([getattr(shard, name) for shard in self.split.store.shards])[self.recordings]

    def grid_gaze(self, sigma_cells: float) -> Tensor:
        """`[steps, 400]`: the gazed cells, blurred; each row sums to 1, or to 0 without gaze."""
        return bells_on_grid(((self.gaze * GRID).floor().clamp_max(GRID - 1) + 0.5) / GRID, sigma_cells)

    def decoded(self, size: int, side_file: str | None = None) -> Iterator[np.ndarray]:
        """Each step's frame, from the recording's video or from a side video that has the same frames."""
        store = self.split.store
        for index in np.unique(self.recordings):
            shard, steps = store.shards[index], self.positions[self.recordings == index] - store.starts[index]
            if side_file is None:
                yield from shard.read_frames(store.folder, (size, size), steps)
            elif side_file in shard.side_files:
                shown = shard.read_frame_indices(store.folder)[steps]
                yield from decode(Path(shard.side_files[side_file]), shown, (size, size))
            else:
                yield from np.zeros((len(steps), size, size, 3), np.uint8)


def draw_sample(split: Split, frames: int) -> Sample:
    store, chosen = split.store, []
    if not store.has_video:
        raise GazecastError("the cue study needs video, and the data has none")
    for role in SPLITS:
        windows_of(split, role, 1)
        steps = split.gaze_steps(role)
        starts = np.linspace(0, max(0, len(steps) - RUN), max(1, round(_SHARES[role] * frames / RUN))).astype(int)
        chosen.append(steps[np.minimum(starts[:, None] + np.arange(RUN), len(steps) - 1)].ravel())
    positions = np.unique(np.concatenate(chosen))
    begins = (np.diff(positions, prepend=-2) > 1) | (split.steps_before(positions) == 0)
    order = np.arange(len(positions))
    gaze = store.crowd_at(positions)
    return Sample(split, positions, order - np.maximum.accumulate(order * begins), torch.from_numpy(gaze))


def bells_on_grid(places: Tensor, sigma_cells: float) -> Tensor:
    across, down = maps.bell(places.nan_to_num(), sigma_cells / GRID, GRID).unbind(-2)
    return functional.normalize(((down * maps.is_valid(places)[..., None]).transpose(1, 2) @ across).flatten(1), p=1)


def on_grid(full_maps: Tensor) -> Tensor:
    return functional.adaptive_avg_pool2d(full_maps, GRID).flatten(1)


def from_grid(values: Tensor) -> Tensor:
    return functional.interpolate(values.view(-1, 1, GRID, GRID), maps.SIZE, mode="bilinear")[:, 0]
