"""The labelled steps that any classifier is trained and validated on, and its losses there."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from gazecast.core.batch import Loss
from gazecast.data.labels import NOT_CODED, Tier
from gazecast.data.splits import Split


def labelled_steps(tiers: list[Tier], number: int, training: np.ndarray, balance: float) -> tuple[np.ndarray, ...]:
    """Every step of one tier's training segments and background: its position, all tiers' classes, and its weight."""
    tier = tiers[number]
    segments, background = tier.segments["train"], np.flatnonzero(tier.background_at & training)
    positions = np.concatenate([*segments.positions, background])
    own = np.repeat([*segments.classes, tier.background or 0], [*map(len, segments.positions), len(background)])
    classes = np.stack([each.class_at[positions] for each in tiers], 1).astype(np.int64)
    classes[:, number] = own
    weights = np.bincount(own)[own] ** -balance
    return positions, classes, weights / weights.mean()


def draw_weighted(random: np.random.Generator, cumulative: np.ndarray, size: int) -> np.ndarray:
    """`size` indices, one from each equal part of the cumulative weights."""
    return np.asarray(cumulative[:-1].searchsorted((np.arange(size) + random.random(size)) / size))


def class_losses(logits: Tensor, classes: Tensor, tiers: list[Tier]) -> dict[str, Loss]:
    """For each tier, over the examples that it codes. `classes` is `[examples, tiers]`."""
    by_tier, losses = logits.split([tier.trained for tier in tiers], 1), {}
    for tier, own_logits, own in zip(tiers, by_tier, classes.unbind(1), strict=True):
        each = functional.cross_entropy(own_logits, own, ignore_index=NOT_CODED, reduction="none", label_smoothing=0.1)
        losses[tier.name if len(tiers) > 1 and tier.name else "activity"] = Loss.of(each, own != NOT_CODED)
    return losses


def validation_steps(tiers: list[Tier], split: Split, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spread coded positions, and their classes `[positions, tiers]`."""
    positions = np.flatnonzero(split.mask("val"))
    classes = np.stack([tier.class_at[positions] for tier in tiers], 1)
    coded = np.flatnonzero((classes != NOT_CODED).any(1))
    chosen = coded[np.linspace(0, len(coded) - 1, min(len(coded), most)).astype(int)]
    return positions[chosen], classes[chosen]


def top1(probabilities_by_tier: list[np.ndarray], classes: np.ndarray) -> float:
    is_right = np.stack([each.argmax(1) for each in probabilities_by_tier], 1) == classes
    return float(is_right[classes != NOT_CODED].mean())


def median_gaze(split: Split) -> tuple[float, float]:
    """Of the training steps: the place of the arm `fixed`."""
    x, y = np.nanmedian(split.store.crowd_at(np.flatnonzero(split.mask("train"))), axis=(0, 1)).tolist()
    return x, y
