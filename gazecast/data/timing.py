"""When a recording's frames are shown, and whether its gaze fits them."""

import math
from typing import NamedTuple

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.align import CLOCK_TOLERANCE_S
from gazecast.data.recording import OFF_FRAME, OUTSIDE_VIDEO, Recording, Span
from gazecast.data.video.reader import probe

MAX_HOURS = 48
_LONGEST_FRAME_S = 0.5
_MISMATCH_S = 1.0
_MIN_SAMPLES_FOR_RATE = 20
_MAX_RATE_HZ, _USUAL_RATE_HZ, _SLOWEST_TRACKER_HZ = 2500, 100, 5
_MIN_RATE_HZ, _MIN_FIXATIONS_HZ = 0.55, 0.02  # without a video to compare with


class Timing(NamedTuple):
    frame_times_s: np.ndarray | None  # None without a video
    duration_s: float
    holes: list[Span]
    mismatches: list[str]  # between the video, its stamps, the gaze and the labels
    samples_outside: int


def timing_of(recording: Recording) -> Timing:
    """Gaze that cannot belong to it is refused."""
    frame_times, duration_s, mismatches = _frames(recording)
    if not recording.published:
        _refuse_wrong_unit(recording, duration_s)
    if not duration_s <= MAX_HOURS * 3600:
        raise GazecastError(
            f"{recording.origin}: lasts {duration_s / 3600:,.0f} hours, past the limit of {MAX_HOURS}; "
            "times must count from the start of the recording"
        )
    holes = list(recording.holes)
    if frame_times is not None and (gaps := _gaps(frame_times)):
        mismatches.append(f"the video stands still {len(gaps)} time(s), first at {gaps[0].start_s:.1f} s")
        holes += gaps if recording.frame_times_s is not None else []
    gaze = recording.gaze
    outside = int(((gaze.time_s + gaze.duration_s < -CLOCK_TOLERANCE_S) | (gaze.time_s >= duration_s)).sum())
    if not recording.published:
        _refuse_misread_gaze(recording, outside, duration_s)
    return Timing(frame_times, duration_s, holes, mismatches + _mismatches(recording, duration_s), outside)


def _frames(recording: Recording) -> tuple[np.ndarray | None, float, list[str]]:
    if recording.video is None:
        gaze = recording.gaze
        end_s = float(np.max(gaze.time_s + np.maximum(gaze.duration_s, 2 * CLOCK_TOLERANCE_S), initial=0))
        return None, recording.duration_s or end_s, []
    video, stamps = probe(recording.video), recording.frame_times_s
    if stamps is None:
        return video.frame_times_s, video.duration_s, []
    frames = len(video.frame_times_s)
    times = stamps[:frames]
    mismatches = [f"the video has {frames} frames, but {len(stamps)} frame stamps"] if frames != len(stamps) else []
    return times, end_of_frames(times), mismatches


def end_of_frames(frame_times_s: np.ndarray) -> float:
    """When the last frame ends, taking it to be as long as most."""
    lengths = np.diff(frame_times_s)
    return float(frame_times_s[-1] + (np.median(lengths) if len(lengths) else 2 * CLOCK_TOLERANCE_S))


def _gaps(frame_times_s: np.ndarray) -> list[Span]:
    lengths = np.diff(frame_times_s)
    usual = float(np.median(lengths)) if len(lengths) else 0
    before = np.flatnonzero(lengths > max(_LONGEST_FRAME_S, 3 * usual))
    return [Span(float(frame_times_s[frame] + usual), float(frame_times_s[frame + 1])) for frame in before]


def _refuse_wrong_unit(recording: Recording, duration_s: float) -> None:
    """Times in another unit than their column says give a rate that no tracker has, or miss the video's length."""
    gaze = recording.gaze
    times = gaze.times_of_busiest_observer()
    if len(times) < _MIN_SAMPLES_FOR_RATE:
        return
    span_s, intervals = float(times[-1] - times[0]), np.diff(times)
    if span_s == 0:
        raise GazecastError(f"{recording.origin}: all its gaze has one time; a spreadsheet may have rounded it")
    rate_hz = len(intervals) / span_s
    usual_hz = 1 / float(np.median(intervals[intervals > 0]))
    stretch = span_s / duration_s if recording.video else math.nan
    advice = ""
    if rate_hz > _MAX_RATE_HZ or (stretch < 1.5e-3 and rate_hz > 300):
        advice = "Its times are probably seconds that were read as milliseconds; name the column time_s"
    elif stretch > 5 and usual_hz < _SLOWEST_TRACKER_HZ:
        if stretch < 300 and np.allclose(times, times.round()):
            advice = "Its times are probably frame numbers; name the column frame"
        elif stretch > 100:
            advice = _advice_on_small_unit(stretch)
    elif usual_hz < _MIN_RATE_HZ and not recording.video and not gaze.duration_s.any():
        advice = _advice_on_small_unit(_USUAL_RATE_HZ / usual_hz)
    elif gaze.fixation_centres and not recording.video and usual_hz < _MIN_FIXATIONS_HZ:
        advice = _advice_on_small_unit(1 / usual_hz)
    if advice:
        video = f", and the video lasts {duration_s:.3g} s" if recording.video else ""
        raise GazecastError(f"{recording.origin}: its gaze spans {span_s:.3g} s at {rate_hz:.3g} Hz{video}. {advice}")


def _advice_on_small_unit(factor: float) -> str:
    if factor < 3e4:
        return "Its times are probably 1,000 times too large: name a column of milliseconds time_ms"
    return "Its times are probably microseconds or nanoseconds; convert them to seconds"


def _refuse_misread_gaze(recording: Recording, outside: int, duration_s: float) -> None:
    gaze, name = recording.gaze, recording.origin
    if gaze.dropped.get(OFF_FRAME, 0) > len(gaze.time_s):
        raise GazecastError(f"{name}: most gaze points are off the frame; check their unit and the video's size")
    if len(gaze.time_s) and outside == len(gaze.time_s):
        raise GazecastError(
            f"{name}: gaze runs from {gaze.time_s[0]:g} s to {gaze.time_s[-1]:g} s and misses the "
            f"recording, which lasts {duration_s:g} s; times count from the video's first frame"
        )
    if not len(gaze.time_s) and OUTSIDE_VIDEO in gaze.dropped:
        raise GazecastError(f"{name}: the gaze's frame numbers miss the video; they count from 0 at its first frame")
    if not len(gaze.time_s) and not duration_s:
        raise GazecastError(f"{name}: has neither a video nor any valid gaze")


def _mismatches(recording: Recording, duration_s: float) -> list[str]:
    gaze, found = recording.gaze, []
    if gaze.observers and not len(gaze.time_s):
        found.append("no gaze is valid")
    elif gaze.observers and recording.video:
        overhangs = {"starts": gaze.time_s[0], "ends": np.max(gaze.time_s + gaze.duration_s) - duration_s}
        for edge, late_s in overhangs.items():
            if abs(late_s) > _MISMATCH_S:
                found.append(f"gaze {edge} {abs(late_s):.1f} s {'after' if late_s > 0 else 'before'} the video does")
    if late := sum(span.end_s > duration_s + _MISMATCH_S for span in recording.segments):
        found.append(f"{late} segment(s) end after the recording")
    return found
