"""Resample frames, gaze and spans onto steps, never looking ahead."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gazecast.data.recording import Gaze, Span

CLOCK_TOLERANCE_S = 1e-3  # containers and exports round their stamps to the millisecond
_MOST_TOLERANCE_STEPS = 0.25  # or a fast tracker's samples would fall on the edges between steps
_FAR_S = 1e12  # outside any recording, and still an integer number of steps


class AlignedGaze(NamedTuple):
    """At most one sample for each observer and step, ordered by observer and then step."""

    step: np.ndarray
    observer: np.ndarray
    xy: np.ndarray
    event: np.ndarray


def first_step_from(time_s: ArrayLike, fps: float) -> np.ndarray:
    """The first step that is not earlier than each time."""
    times = np.asarray(time_s, np.float64).clip(-_FAR_S, _FAR_S)
    return np.ceil((times - min(CLOCK_TOLERANCE_S, _MOST_TOLERANCE_STEPS / fps)) * fps).astype(np.int64)


def frames_at_steps(frame_times_s: np.ndarray, steps: int, fps: float) -> np.ndarray:
    """The index of the frame on show at each step."""
    shown_from = first_step_from(frame_times_s, fps)
    return np.maximum(np.searchsorted(shown_from, np.arange(steps), side="right") - 1, 0)


def gaze_at_steps(gaze: Gaze, steps: int, fps: float) -> AlignedGaze:
    """Each step takes an observer's latest sample since the step before, or one whose duration covers it."""
    first = first_step_from(gaze.time_s, fps)
    end = np.where(gaze.duration_s > 0, first_step_from(gaze.time_s + gaze.duration_s, fps), first + 1)
    first, end = first.clip(0, steps), end.clip(0, steps)
    counts = end - first
    sample = np.repeat(np.arange(len(first)), counts)
    step = first[sample] + np.arange(len(sample)) - np.repeat(counts.cumsum() - counts, counts)

    slot = gaze.observer[sample].astype(np.int64) * steps + step
    _, from_end = np.unique(slot[::-1], return_index=True)
    latest = len(slot) - 1 - from_end
    chosen = sample[latest]
    return AlignedGaze(step[latest], gaze.observer[chosen], gaze.xy[chosen], gaze.event[chosen])


def gaze_array(gaze: Gaze, steps: int, fps: float) -> np.ndarray:
    """`[steps, observers, 2]`, with NaN where there is none, and at least one observer."""
    aligned = gaze_at_steps(gaze, steps, fps)
    places = np.full((steps, max(1, len(gaze.observers)), 2), np.nan, np.float32)
    places[aligned.step, aligned.observer] = aligned.xy
    return places


def steps_in(span: Span, fps: float) -> slice:
    first, end = first_step_from([span.start_s, span.end_s], fps).clip(0).tolist()
    return slice(first, end)


def covered_steps(spans: Iterable[Span], steps: int, fps: float) -> np.ndarray:
    covered = np.zeros(steps, bool)
    for span in spans:
        covered[steps_in(span, fps)] = True
    return covered
