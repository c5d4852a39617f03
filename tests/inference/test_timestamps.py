"""Streams whose frames and gaze come on their own clocks, and replays of gaze."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gazecast
from gazecast import GazecastError, Stream
from gazecast.data.align import gaze_array
from gazecast.data.recording import Gaze
from gazecast.inference.memories import GazeMemory

FRAMES = np.random.default_rng(0).integers(256, size=(12, 48, 64, 3), dtype=np.uint8)
EPOCH_S = 1.8e9


def gaze_at(time_s):
    return 0.2 + 0.3 * time_s, 0.6 - 0.1 * time_s


@given(st.lists(st.sampled_from([0.25, 0.5, 1, 1.75, 9]), min_size=1, max_size=120))
def test_a_memory_gives_the_steps_that_a_store_would(intervals):
    times = np.cumsum(intervals)
    places, memory, now = np.random.default_rng(0).uniform(0.1, 0.9, (len(times), 2)), GazeMemory(8), int(times[-1]) + 1
    for time, place in zip(times, places, strict=True):
        memory.add(time, place)
    stored = gaze_array(Gaze.from_samples(times + 8, *places.T), now + 9, fps=1)[::-1, 0]
    np.testing.assert_allclose(memory.past(now, interval=0), stored[:8])


def test_a_slow_tracker_is_joined_up_but_not_across_a_blink():
    memory = GazeMemory(20)
    for time in (0, 2, 4, 6, 14, 16):
        memory.add(time, np.array([time, 0]))
    expected = [*[np.nan] * 3, *range(7), *[np.nan] * 7, 14, 15, 16]
    np.testing.assert_allclose(memory.past(16, memory.usual_interval())[::-1, 0], expected)


def test_frames_and_gaze_at_their_own_irregular_rates_give_the_forecast_of_regular_steps(run):
    regular, timed = Stream(run, compile=False), Stream(run, compile=False)
    for step, frame in enumerate(FRAMES):
        expected = regular.push(frame, gaze_at(step / 12))
    random = np.random.default_rng(0)
    gaze_times = np.r_[0, np.arange(1, 55) / 60 + random.uniform(-0.002, 0.002, 54), 11 / 12]
    pushes = [(time, None, gaze_at(time)) for time in gaze_times]
    pushes += [(max(0, step / 12 - random.uniform(0, 0.01)), frame, None) for step, frame in enumerate(FRAMES)]
    for time, frame, gaze in sorted(pushes, key=lambda push: push[0] + 0.03 * (push[1] is not None)):  # frames are late
        forecast = timed.push(frame, gaze, time_s=EPOCH_S + time)
    assert forecast.time_s == pytest.approx(EPOCH_S + 11 / 12, abs=1e-5, rel=0)
    np.testing.assert_allclose(forecast.points, expected.points, atol=2e-4)


def test_after_a_long_gap_the_past_is_forgotten(run):
    stream = Stream(run, "gaze", compile=False)
    for step in range(5):
        stream.push(None, (0.9, 0.1), time_s=step / 12)
    fresh = Stream(run, "gaze", compile=False).push(None, (0.3, 0.4))
    np.testing.assert_allclose(stream.push(None, (0.3, 0.4), time_s=600).points, fresh.points, atol=1e-6)


def test_a_forecast_answers_for_any_lead_that_it_reaches(run):
    forecast = Stream(run, "gaze", compile=False).push(None, (0.3, 0.4))
    np.testing.assert_allclose([forecast.at(step / 12) for step in range(8)], forecast.points, atol=1e-5)
    np.testing.assert_allclose(forecast.at(2.01 / 12), forecast.points[2], atol=1e-3)
    point, (left, top, right, bottom) = forecast.at(0.04), forecast.box(0.04, 0.5)
    assert left < point[0] < right and top < point[1] < bottom
    near, far, off = forecast.log_prob([point, (0.9, 0.9), (1.2, 0.5)], 0.04)
    assert near == forecast.log_prob(point, 0.04) > 0 > far > off == -np.inf
    assert forecast.region(0.5, size=256)[0].mean() < forecast.region(0.5)[0].mean()
    for lead in (-0.1, 0.6, "soon", np.nan):
        with pytest.raises(GazecastError, match=r"from 0 to 0\.5833 seconds"):
            forecast.at(lead)


@pytest.mark.parametrize(
    ("time_s", "message"), [(4.9, "earlier"), (None, "every push"), (np.inf, "seconds"), ("5", "seconds")]
)
def test_a_bad_time_is_refused_and_leaves_no_trace(time_s, message, run):
    streams = Stream(run, "gaze", compile=False), Stream(run, "gaze", compile=False)
    for stream in streams:
        stream.push(None, (0.3, 0.4), time_s=5)
    with pytest.raises(GazecastError, match=message):
        streams[0].push(None, (0.8, 0.8), time_s=time_s)
    np.testing.assert_array_equal(*(stream.push(None, (0.4, 0.4), time_s=5.1).points for stream in streams))


def test_milliseconds_do_not_pass_for_seconds(run):
    stream = Stream(run, "gaze", compile=False)
    with pytest.raises(GazecastError, match="not in seconds"):
        for sample in range(40):
            stream.push(None, (0.3, 0.4), time_s=5 * sample)


def test_a_replay_of_a_gaze_file_gives_what_a_stream_would(command, run, gaze_only, tmp_path):
    places = np.array([gaze_at(step / 12) for step in range(20)])
    places[9:12] = np.nan
    file, stream = gaze_only({"a": places}) / "a.gaze.csv", Stream(run, "gaze", compile=False)
    forecasts = [stream.push(None, place) for place in places]
    command("gazecast", "predict", run, file, "--out", "out", "--lead", 0.1)
    header, *rows = csv.reader((tmp_path / "out/gaze.csv").read_text().splitlines())
    assert header == ["time_s", "step", "target_time_s", "x_norm", "y_norm", "left", "top", "right", "bottom"]
    expected = [[each.time_s, 1.2, each.time_s + 0.1, *each.at(0.1), *each.box(0.1)] for each in forecasts]
    np.testing.assert_allclose(np.array(rows, float), expected, atol=2e-4)

    (written,) = gazecast.predict(run, file, tmp_path / "out")
    points = np.loadtxt(written, delimiter=",", skiprows=1)[:, 3:5].reshape(20, 8, 2)
    np.testing.assert_allclose(points, [each.points for each in forecasts], atol=2e-4)
    with pytest.raises(GazecastError, match="--maps is for a video"):
        gazecast.predict(run, file, tmp_path / "out", maps=True)
