"""What the training loop needs from whatever it trains."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from torch import nn

from gazecast.core.batch import Loss


class Objective(nn.Module, ABC):
    """A network with its batches, its losses and its validation."""

    network: nn.Module  # the part that is averaged, validated and kept
    score_name = "score"
    stage_count = 1
    is_static = False  # true if `forward` uses all parameters and never waits for the device, as CUDA graphs need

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
    """`size` of `count` indices, one from each equal part."""
    return ((np.arange(size) + random.random(size)) * count / size).astype(np.int64)
