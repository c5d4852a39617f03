"""What the training loop needs from whatever it trains."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from torch import nn

from gazecast.core.batch import Loss
from gazecast.core.distributed import ProcessGroup
from gazecast.data.splits import Split
from gazecast.data.tracks import Track


class Objective(nn.Module, ABC):
    """A network with its batches, its losses and its validation."""

    network: nn.Module  # the part that is averaged, validated and kept
    score_name = "validation score"
    stage_count = 1
    is_static = False  # true if `forward` uses all parameters and never waits for the device, as CUDA graphs need
    data_is_remote = False  # then each rank keeps to its own part of the data, and fetches no more

    @abstractmethod
    def sample(self, random: np.random.Generator, size: int, part: slice) -> Any:
        """Draw a batch of `size` from `random` alone, and gather `part` of it as nested tuples of tensors."""

    @abstractmethod
    def forward(self, batch: Any) -> dict[str, Loss]:
        """Named losses, whose sum is minimised."""

    @abstractmethod
    def validate(self, network: Any) -> dict[str, float]:
        """Scores of a copy of `network`. The leading rank's `score` is maximised."""

    def stage_at(self, progress: float) -> int:
        """Which losses apply at this share of the training."""
        return 0

    def enter_stage(self, stage: int) -> float:
        """Get ready for a stage, and return its factor on the learning rate."""
        self.train()
        return 1.0


def draw_evenly(random: np.random.Generator, count: int, size: int) -> np.ndarray:
    """`size` of `count` indices, one from each equal part, so that a slice of a batch keeps to a slice of the data."""
    return ((np.arange(size) + random.random(size)) * count / size).astype(np.int64)


def fill_cache(track: Track, split: Split, group: ProcessGroup, roles: tuple[str, ...] = ("train", "val")) -> None:
    """Make a cached track before the clock starts, each stretch of the data on one rank."""
    firsts = np.unique([steps.start for role in roles for steps in split.stretches(role)])
    recordings = split.store.recording_at[firsts]
    for recording in np.array_split(np.unique(recordings), group.size)[group.rank]:
        track.take(firsts[recordings == recording])
    group.barrier()
