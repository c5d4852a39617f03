"""Stores at an S3 address."""

import threading

import numpy as np
import pytest

import gazecast
from gazecast import GazecastError
from gazecast.core.local_cache import cache_home
from gazecast.core.storage import Folder
from gazecast.data.store import Store
from gazecast.data.tracks import Track, write_track
from tasks.gaze.objective import GazeObjective
from tests import tiny


@pytest.fixture(scope="module")
def remote(s3, scene):
    """It is read-only, and this machine has fetched nothing of it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GAZECAST_CACHE", str(cache_home() / "of-another-machine"))
        store = gazecast.prepare(scene, "s3://lab/read-only")
    s3.read_only.append("/lab/read-only")
    return Store.open(store.folder)


def bytes_in(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


@pytest.mark.parametrize(("shape", "dtype"), [((3,), np.uint8), ((5, 7), np.float16), ((700,), np.int64)])
def test_parts_of_a_remote_track_are_those_of_the_whole(s3, shape, dtype, monkeypatch):
    monkeypatch.setattr("gazecast.data.tracks._CHUNK_BYTES", 1000)
    monkeypatch.setattr("gazecast.core.storage._BLOCK_BYTES", 2048)
    random, folder, count = np.random.default_rng(0), Folder(f"s3://lab/track-{shape[0]}"), 3000 // shape[0] + 1
    values = random.integers(200, size=(count, *shape)).astype(dtype)
    with folder.writing("track") as path:
        write_track(path, values, shape, dtype)
    track = Track(np.array([0]), lambda _: (folder, "track"), shape, dtype)
    for positions in (np.array([count - 1]), random.integers(count, size=(4, 5)), np.arange(count)):
        np.testing.assert_array_equal(track.take(positions), values[positions])


def test_a_remote_track_that_is_cut_short_is_named(s3, store):
    folder, name = Folder("s3://lab/cut short, é"), store.shards[0].frames_file()
    folder.write(name, store.folder.read(name)[:100_000])
    with pytest.raises(GazecastError, match="is cut short"):
        Track(np.array([0]), lambda _: (folder, name), (64, 64, 3), np.uint8).take(np.array([100]))


def test_copies_keep_to_their_limit(remote, store, tmp_path, monkeypatch):
    monkeypatch.setenv("GAZECAST_CACHE", str(tmp_path))
    monkeypatch.setenv("GAZECAST_CACHE_GB", "0.003")
    positions = np.arange(store.steps)
    np.testing.assert_array_equal(remote.frames().take(positions), store.frames().take(positions))
    assert 1e6 < bytes_in(tmp_path) <= 3e6 < bytes_in(store.folder.local("frames")) / 3


def test_a_passing_error_is_retried_and_a_refusal_is_not(remote, s3):
    s3.failures = 7  # pyarrow tries three times by itself
    assert remote.folder.read_json("store.json")["fps"] == 12 and s3.failures == 0
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        remote.folder.write("new", "")


def test_training_from_a_read_only_bucket_equals_training_from_disk(remote, store, tmp_path, monkeypatch):
    threads, sample = [], GazeObjective.sample

    def noting_the_thread(*arguments):
        threads.append(threading.current_thread())
        return sample(*arguments)

    monkeypatch.setattr(GazeObjective, "sample", noting_the_thread)
    from_s3 = tiny.train_gaze(remote, tmp_path / "s3")
    assert len(threads) > 6 and threading.current_thread() not in threads  # so fetching overlaps with training
    from_disk = tiny.train_gaze(store, tmp_path / "disk")
    assert from_s3.folder.digest("weights.safetensors") == from_disk.folder.digest("weights.safetensors")


def test_what_a_read_only_store_lacks_is_cached_on_this_machine(remote, store):
    positions, before = np.arange(0, store.steps, 50), remote.folder.names("caches")
    np.testing.assert_array_equal(*(each.frames((48, 24)).take(positions) for each in (remote, store)))
    assert remote.folder.names("caches") == before
    assert not Store.open(remote.folder).frames((48, 24)).missing(range(len(store.shards)))
