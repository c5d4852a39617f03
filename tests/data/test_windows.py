import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gazecast import GazecastError
from gazecast.core.devices import CPU
from gazecast.core.sections import DataSettings
from gazecast.core.storage import Folder
from gazecast.data.batches import SplitReader
from gazecast.data.holding_out import decide_split
from gazecast.data.recording import Gaze, Recording
from gazecast.data.shard import write_shard
from gazecast.data.splits import Split
from gazecast.data.store import Store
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
    track = Track(np.array([0, 13]), lambda index: (Folder(folder), str(index)), (2,), np.int16)
    np.testing.assert_array_equal(track.take(np.array(positions)), values[positions])


@given(
    seed=st.integers(0, 99), observers=st.lists(st.integers(1, 3), min_size=2, max_size=3), horizon=st.integers(1, 6)
)
def test_the_index_numbers_exactly_the_windows_that_have_gaze_to_score(tmp_path_factory, seed, observers, horizon):
    random, folder = np.random.default_rng(seed), Folder(tmp_path_factory.mktemp("store"))
    shards = []
    for number, count in enumerate(observers):
        step, observer = np.nonzero(random.random((30, count)) < 0.3)
        gaze = Gaze.from_samples(step / 12, *random.random((2, len(step))), observer=observer.astype(str))
        shards.append(write_shard(Recording(str(number), gaze=gaze), folder, str(number), 12))
    store = Store(folder, 12, shards)
    split = Split.from_roles(store, np.repeat(random.integers(-2, 2, store.steps), 9)[: store.steps])
    expected = [
        (position, observer)
        for stretch in split.stretches("train")
        for position in stretch
        for observer in store.observers
        for ahead in [np.arange(position + min(1, horizon - 1), min(position + horizon, stretch.stop))]
        if not np.isnan(store.gaze_at(ahead, observer)).all()
    ]
    if expected:
        index = windows_of(split, "train", horizon)
        for windows in (index[np.arange(len(index))], index.spaced(0)):
            assert list(zip(windows.position, windows.observer, strict=True)) == expected
