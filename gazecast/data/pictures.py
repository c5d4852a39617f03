"""Finding the same pictures in other videos, whatever their container, encoding, size, rate or start.

Frames are compared as 8x8 thumbnails, and by how these change in a second. That tells apart two takes of one scene,
which look alike but move differently. Hashes of the changes propose matches, which are then checked second by second.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

VALUES = 8 * 8 * 3
_TABLES, _BITS = 4, 24
_PROJECTION = np.random.default_rng(0).standard_normal((VALUES, _TABLES * _BITS), np.float32)
_LAST_HASH = np.int32(_TABLES << _BITS)  # ends the index, and is no picture's
_MOST_IN_BUCKET = 8
_MOST_OFFSETS = 3  # that are checked for a pair

# In levels of 0-255.
_ALIKE = 6.0  # mean difference
_MOVING = 1.0  # root mean square of a second's change
_STILL = 2  # largest change, or difference, in pictures that stand still

_SAME_MOTION, _SAME_BRIEF_MOTION = 0.5, 0.25  # difference between two changes, as a share of the larger
_LONG_S = 10  # a shorter match must cover half of one side


class Match(NamedTuple):
    clip: int
    offset: int  # the video's step at the clip's start; it may be negative
    steps: slice  # of the video, where both show the same


def whole_seconds(steps: int, fps: float) -> np.ndarray:
    """Of so many steps, those that are nearest to each whole second."""
    nearest = np.round(np.arange(steps / fps) * fps).astype(np.int64)
    return nearest[nearest < steps]


def each_second(thumbnails: np.ndarray, fps: float) -> np.ndarray:
    """A clip: the thumbnails `[steps, VALUES]` at whole seconds."""
    return np.asarray(thumbnails[whole_seconds(len(thumbnails), fps)])


class ClipIndex:
    def __init__(self, clips: Sequence[np.ndarray]) -> None:
        self._clips = clips
        lengths = np.array([len(clip) for clip in clips], np.int64)
        starts = lengths.cumsum() - lengths
        self._thumbnails = np.concatenate([np.empty((0, VALUES), np.uint8), *clips])
        self._clip_at = np.repeat(np.arange(len(clips)), lengths)
        self._second_at = np.arange(lengths.sum()) - np.repeat(starts, lengths)
        hashed = [_hashes(clip, 1) for clip in clips]
        hashes = np.concatenate([np.empty(0, np.int32), *(hashes for hashes, _ in hashed)])
        owners = [start + seconds for start, (_, seconds) in zip(starts, hashed, strict=True)]
        order = hashes.argsort(kind="stable")
        self._hashes = np.append(hashes[order], _LAST_HASH)
        self._owners = np.concatenate([np.empty(0, np.int64), *owners])[order]

    def matches(self, video: np.ndarray, fps: float, other_than: int = -1) -> Iterator[Match]:
        """Where the thumbnails `[steps, VALUES]` of a video show one of the clips."""
        hashes, steps = _hashes(video, max(1, round(fps)))
        order = hashes.argsort()  # a large index is searched far more quickly in order
        hashes, steps = hashes[order], steps[order]
        first = self._hashes.searchsorted(hashes)
        bucket = self._hashes.take(first[:, None] + np.arange(_MOST_IN_BUCKET), mode="clip")
        counts = (bucket == hashes[:, None]).sum(1)
        places = np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        owners, steps = self._owners[places], np.repeat(steps, counts)
        wanted = self._clip_at[owners] != other_than
        owners, steps = owners[wanted], steps[wanted]
        alike = abs(self._thumbnails[owners].astype(np.int16) - video[steps]).mean(1) <= _ALIKE
        owners, steps = owners[alike], steps[alike]

        offsets = np.round(steps - self._second_at[owners] * fps).astype(np.int64)
        proposals, votes = np.unique(np.c_[self._clip_at[owners], offsets], axis=0, return_counts=True)
        tried: dict[int, int] = {}
        for clip, offset in proposals[np.argsort(-votes, kind="stable")].tolist():
            if tried.setdefault(clip, 0) < _MOST_OFFSETS:
                shared = _shared_steps(self._clips[clip], video, offset, fps)
                tried[clip] += _MOST_OFFSETS if shared else 1
                yield from (Match(clip, offset, steps) for steps in shared)


def _is_still(thumbnails: np.ndarray) -> bool:
    return bool(np.ptp(thumbnails, axis=0).max() <= _STILL)


def _hashes(thumbnails: np.ndarray, lag: int) -> tuple[np.ndarray, np.ndarray]:
    """Hashes of each change over `lag` thumbnails, or of a picture that never changes, and the thumbnail of each."""
    if len(thumbnails) and _is_still(thumbnails):
        signal = thumbnails[:1] - thumbnails[0].mean(dtype=np.float32)
    else:
        signal = thumbnails[lag:].astype(np.float32) - thumbnails[:-lag]
    telling = np.flatnonzero(_size(signal) > _MOVING)
    bits = (signal[telling] @ _PROJECTION > 0).reshape(-1, _TABLES, _BITS)
    hashes = bits @ (1 << np.arange(_BITS)) + (np.arange(_TABLES) << _BITS)
    return hashes.ravel().astype(np.int32), np.repeat(telling, _TABLES)


def _size(changes: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.square(changes).mean(1)))


def _shared_steps(clip: np.ndarray, video: np.ndarray, offset: int, fps: float) -> list[slice]:
    steps = offset + np.round(np.arange(len(clip)) * fps).astype(np.int64)
    inside = (steps >= 0) & (steps < len(video))
    ours, theirs, steps = clip[inside].astype(np.float32), video[steps[inside]].astype(np.float32), steps[inside]
    if _is_still(clip) and _is_still(video):
        return [slice(0, len(video))] if abs(ours - theirs).max() <= _STILL else []

    our_change, their_change = np.diff(ours, axis=0), np.diff(theirs, axis=0)
    motion = np.maximum(_size(our_change), _size(their_change))
    mismatch, moving = _size(our_change - their_change) / np.maximum(motion, _MOVING), motion > _MOVING
    fits = (abs(ours - theirs).mean(1)[1:] <= _ALIKE) & ~(moving & (mismatch > _SAME_MOTION))

    # A frame that falls on the other side of a cut spoils two seconds, so it takes three to end a match.
    fitting, shared = np.flatnonzero(fits), []
    for seconds in np.split(fitting, np.flatnonzero(np.diff(fitting) > 3) + 1):
        evidence = seconds[moving[seconds]]
        if len(evidence) < 2 or len(seconds) < 0.6 * (seconds[-1] + 1 - seconds[0]):
            continue
        covers_half = 2 * (len(seconds) + 1) >= min(len(clip), len(video) / fps)
        if len(evidence) >= _LONG_S or (covers_half and np.median(mismatch[evidence]) <= _SAME_BRIEF_MOTION):
            first, end = steps[seconds[0]] - round(fps), steps[seconds[-1] + 1] + round(fps) + 1
            shared.append(slice(int(max(first, offset, 0)), int(min(end, offset + len(clip) * fps, len(video)))))
    return shared
