"""What every reader yields. Times are seconds from the video's first frame; places are 0-1 from the top left."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

SPLITS = ("train", "val", "test")
MIN_CONFIDENCE = 0.6
OUTSIDE_VIDEO = "outside the video"
OFF_FRAME = "off the frame"


class Event(IntEnum):
    """The tracker's own classification of a sample."""

    UNKNOWN = 0
    FIXATION = 1
    SACCADE = 2


class Span(NamedTuple):
    """The times from `start_s` up to, but without, `end_s`."""

    start_s: float
    end_s: float
    label: str = ""
    tier: str = ""  # of a segment, where a recording is coded in several ways, such as verb and noun
    split: str = ""  # of a segment that a published split lists


@dataclass(frozen=True)
class Gaze:
    """Valid gaze samples in time order. Build it with `from_samples`."""

    time_s: np.ndarray
    xy: np.ndarray
    observer: np.ndarray  # indexes `observers`
    observers: tuple[str, ...]
    duration_s: np.ndarray  # 0 for an instant
    event: np.ndarray
    dropped: dict[str, int]  # samples left out, by reason
    fixation_centres: bool = False  # such places were computed partly from later samples

    def times_of_busiest_observer(self) -> np.ndarray:
        return np.asarray(self.time_s[self.observer == np.bincount(self.observer, minlength=1).argmax()])

    @classmethod
    def absent(cls) -> "Gaze":
        """Of a recording that was made without a tracker."""
        return replace(cls.from_samples([], [], []), observers=())

    @classmethod
    def from_samples(
        cls,
        time_s: ArrayLike,
        x: ArrayLike,
        y: ArrayLike,
        *,
        observer: ArrayLike | None = None,
        duration_s: ArrayLike = 0.0,
        event: ArrayLike = Event.UNKNOWN,
        invalid: Mapping[str, ArrayLike] | None = None,
        fixation_centres: bool = False,
    ) -> "Gaze":
        """Sort raw samples and drop those that are NaN, off the frame or flagged in `invalid` (reason to mask)."""
        times = np.asarray(time_s, np.float64)
        xy = np.stack([np.asarray(x, np.float64), np.asarray(y, np.float64)], axis=-1)
        reasons = {
            **(invalid or {}),
            "lost": ~np.isfinite(xy).all(axis=1) | ~np.isfinite(times) | (xy == 0).all(axis=1),
            OFF_FRAME: ((xy < 0) | (xy > 1)).any(axis=1),
        }
        keep, dropped = np.ones(len(times), bool), {}
        for reason, mask in reasons.items():
            flagged = keep & np.asarray(mask, bool)
            if flagged.any():
                dropped[reason] = int(flagged.sum())
            keep &= ~flagged

        order = np.flatnonzero(keep)[np.argsort(times[keep], kind="stable")]
        names: np.ndarray = np.array([""])
        index: np.ndarray = np.zeros(len(order), np.int32)
        if observer is not None and len(order):
            observers = np.asarray(observer, str)[order]
            names = np.unique(observers)
            index = np.searchsorted(names, observers)
        return cls(
            time_s=times[order],
            xy=xy[order].astype(np.float32),
            observer=index.astype(np.int32),
            observers=tuple(names.tolist()),
            duration_s=np.nan_to_num(np.broadcast_to(np.asarray(duration_s, np.float64), times.shape)[order]),
            event=np.broadcast_to(np.asarray(event, np.uint8), times.shape)[order],
            dropped=dropped,
            fixation_centres=fixation_centres,
        )


@dataclass(frozen=True)
class Recording:
    name: str
    gaze: Gaze = field(default_factory=Gaze.absent)
    video: Path | None = None
    frame_times_s: np.ndarray | None = None  # the tracker's stamps, where they replace the video's own
    duration_s: float | None = None  # for a recording without video; by default it ends with its gaze
    aspect: float | None = None  # width over height; by default the video's
    fov_deg: tuple[float, float] | None = None
    subject: str = ""
    task: str = ""
    split: str = ""
    split_spans: tuple[Span, ...] = ()  # labelled with a split; if given, time outside them is in none
    segments: tuple[Span, ...] = ()  # actions; an empty label marks a stretch that is only listed
    coded: Span | None = None  # the time that was coded, where the user has said
    codes_gaps: bool = True  # false in a data set that lists only some of the actions
    folder_class: str = ""  # of a clip that its folder labels
    holes: tuple[Span, ...] = ()  # when nothing was recorded
    side_files: Mapping[str, Path] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # caveats that every table on this data repeats
    remarks: tuple[str, ...] = ()  # what the reader left out or assumed, for `inspect`
    published: bool = False  # a data set's units and clock are known, so poor gaze is no sign of a misread file
    main_file: Path | None = None  # the gaze file, else the video

    @property
    def origin(self) -> str:
        """What an error about this recording names."""
        return str(self.main_file or self.name)
