"""The labelled steps that any classifier is trained and validated on, and its losses there."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from gazecast.core.batch import Loss
from gazecast.data.labels import NOT_CODED, Tier
from gazecast.data.ranges import Ranges
from gazecast.data.splits import Split

_MEDIAN_STEPS = 1_000_000


class Examples:
    """Every step of each tier's training segments and background, and any `unlabelled` ones, to be drawn by weight."""

    def __init__(self, tiers: list[Tier], training: Ranges, balance: float, unlabelled: Ranges | None = None) -> None:
        self._class_at = [tier.class_at for tier in tiers]
        parts = [_weighted_pieces(tier, number, training, balance) for number, tier in enumerate(tiers)]
        if unlabelled is not None:
            others = unlabelled - Ranges.union(Ranges(firsts, ends) for firsts, ends, *_ in parts)
            none = np.full(len(others.firsts), NOT_CODED, np.int16)
            parts.append((others.firsts, others.ends, none, none, np.ones(len(none))))
        self._firsts, self._ends, self._tier, self._class, self._weight = map(np.concatenate, zip(*parts, strict=True))
        self._weight_before = np.append(0, (self._weight * (self._ends - self._firsts)).cumsum())

    def draw(self, random: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Positions, one from each equal part of the weights, and their classes `[size, tiers]`."""
        drawn = (np.arange(size) + random.random(size)) / size * self._weight_before[-1]
        pieces = self._weight_before[1:-1].searchsorted(drawn)
        offsets = ((drawn - self._weight_before[pieces]) / self._weight[pieces]).astype(np.int64)
        positions = np.minimum(self._firsts[pieces] + offsets, self._ends[pieces] - 1)
        classes, tier = np.stack([each[positions] for each in self._class_at], 1), self._tier[pieces]
        classes[tier == NOT_CODED] = NOT_CODED
        is_own = tier[:, None] == np.arange(len(self._class_at))  # where segments overlap, each teaches its own class
        return positions, np.where(is_own, self._class[pieces, None], classes)


def _weighted_pieces(tier: Tier, number: int, training: Ranges, balance: float) -> tuple[np.ndarray, ...]:
    """The first position, the end, the tier, the class and a step's weight of each."""
    background = tier.background_steps & training
    gaps = background.firsts, background.ends, np.full(len(background.firsts), tier.background or 0)
    firsts, ends, classes = map(np.concatenate, zip(tier.segments["train"].pieces(), gaps, strict=True))
    weights = np.bincount(classes, ends - firsts)[classes] ** -balance
    return (
        firsts,
        ends,
        np.full(len(firsts), number, np.int16),
        classes.astype(np.int32),
        weights / np.average(weights, weights=ends - firsts),
    )


def classes_at(tiers: list[Tier], positions: np.ndarray) -> np.ndarray:
    """`[..., tiers]`"""
    return np.stack([tier.class_at[positions] for tier in tiers], -1)


def class_losses(logits: Tensor, classes: Tensor, tiers: list[Tier]) -> dict[str, Loss]:
    """For each tier, over the examples that it codes. `classes` is `[examples, tiers]`."""
    by_tier, losses = logits.split([tier.trained for tier in tiers], 1), {}
    for tier, own_logits, own in zip(tiers, by_tier, classes.unbind(1), strict=True):
        each = functional.cross_entropy(own_logits, own, ignore_index=NOT_CODED, reduction="none", label_smoothing=0.1)
        losses[tier.name if len(tiers) > 1 and tier.name else "activity"] = Loss.of(each, own != NOT_CODED)
    return losses


def validation_steps(tiers: list[Tier], split: Split, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spread coded positions, and their classes `[positions, tiers]`."""
    positions = (split.stretches("val") & Ranges.union(tier.coded_steps for tier in tiers)).spread(most)
    return positions, classes_at(tiers, positions)


def top1(probabilities_by_tier: list[np.ndarray], classes: np.ndarray) -> float:
    is_right = np.stack([each.argmax(1) for each in probabilities_by_tier], 1) == classes
    return float(is_right[classes != NOT_CODED].mean())


def median_gaze(split: Split) -> tuple[float, float]:
    """Of the training steps: the place of the arm `fixed`."""
    x, y = np.nanmedian(split.store.crowd_at(split.stretches("train").spread(_MEDIAN_STEPS)), axis=(0, 1)).tolist()
    return x, y
