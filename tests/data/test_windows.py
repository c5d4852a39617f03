import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gazecast import GazecastError
from gazecast.core.devices import CPU
from gazecast.core.sections import DataSettings
from gazecast.data.batches import SplitReader
from gazecast.data.holding_out import decide_split
from gazecast.data.tracks import Track, write_track
from gazecast.data.windows import Windows, windows_of
from tests.data.generated import split_of, wander


def test_windows_are_padded_at_the_ends_of_their_recording_and_lost_gaze_is_absent(gaze_only):
    first, second = wander(10), wander(10, 1)
    second[2] = np.nan
    folder = gaze_only({"a": first, "b": second, "c": wander(10, 2)}, "name,split\na,train\nb,train\nc,val")
    reader = SplitReader(split_of(folder), CPU)
    windows = Windows.at(np.array([7, 11]))
    targets, past = reader.targets(windows, 5), reader.batch(windows).past_gaze
    assert targets.present.tolist() == [[True] * 3 + [False] * 2, [True] * 5]
    np.testing.assert_allclose(targets.gaze[0], np.r_[first[7:], np.full((2, 2), np.nan)], rtol=1e-6)
    np.testing.assert_allclose(targets.gaze[1], second[1:6], rtol=1e-6)
    np.testing.assert_allclose(past[1, :2], second[1::-1], rtol=1e-6)
    assert past[1, 2:].isnan().all()


def test_too_little_data_is_named(gaze_only):
    split = split_of(gaze_only({"short": wander(3)}))
    with pytest.raises(GazecastError, match="too little data in short"):
        windows_of(split, "val", 32)


def test_spacing_windows_leaves_no_gaze_sample_unscored(store):
    windows = windows_of(decide_split(store, DataSettings()), "test", 8)
    assert np.diff(windows.spaced(2, max_stride=7).position).max() <= 8


@given(positions=st.lists(st.integers(0, 29), min_size=1, max_size=40))
def test_a_tracks_arrays_come_back_in_any_order_across_chunks_and_recordings(tmp_path_factory, positions):
    folder, values = tmp_path_factory.mktemp("track"), np.arange(60, dtype=np.int16).reshape(30, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gazecast.data.tracks._CHUNK_BYTES", 16)
        for index, part in enumerate(np.split(values, [13])):
            write_track(folder / str(index), part, (2,), np.int16)
    track = Track(np.array([0, 13]), lambda index: folder / str(index), (2,), np.int16)
    np.testing.assert_array_equal(track.take(np.array(positions)), values[positions])
