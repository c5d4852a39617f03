"""Whether footage looks like any that a model has learnt from. Looks are unit vectors, one for a frame."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

_MARGIN = 0.2  # of cosine distance, beyond that of most held-out frames
_SMOOTHED_LOOKS = 3  # a glance aside is no new scene
_COLOUR_LEVELS = 8


class Familiarity(NamedTuple):
    known: np.ndarray
    limit: float

    @classmethod
    def of(cls, training: np.ndarray, held_out: np.ndarray) -> "Familiarity":
        median, high = np.quantile(_distances(held_out, training), (0.5, 0.95))
        return cls(np.concatenate([training, held_out]), float(max(median + _MARGIN, high)))

    def is_unfamiliar(self, looks: np.ndarray) -> np.ndarray:
        """For looks that follow one another."""
        return np.asarray(median_filter(_distances(looks, self.known), _SMOOTHED_LOOKS, mode="mirror") > self.limit)


def looks_of_tokens(tokens: np.ndarray) -> np.ndarray:
    tokens = tokens.astype(np.float32)
    return np.asarray(tokens / np.linalg.norm(tokens, axis=1, keepdims=True).clip(1e-9))


def looks_of_colours(frames: np.ndarray) -> np.ndarray:
    """For a model without a pretrained backbone: the roots of each frame's shares of 512 colours."""
    colours = (frames // (256 // _COLOUR_LEVELS)).astype(int) @ _COLOUR_LEVELS ** np.arange(3)
    counts = np.stack([np.bincount(frame.ravel(), minlength=_COLOUR_LEVELS**3) for frame in colours])
    return looks_of_tokens(np.sqrt(counts))


def _distances(looks: np.ndarray, known: np.ndarray) -> np.ndarray:
    return np.asarray(1 - (looks @ known.T).max(1))
