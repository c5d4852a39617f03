import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import gazecast
from gazecast import GazecastError
from gazecast.core.sections import DataSettings
from gazecast.data.holding_out import decide_split
from gazecast.data.recording import SPLITS
from gazecast.data.saved_split import SavedSplit
from gazecast.data.splits import Split
from gazecast.data.video.reader import decode, probe
from tests.data.generated import split_of, wander, write, write_video
from tests.tiny import names_in, subjects_in


@pytest.fixture(scope="module")
def viewings(scene, tmp_path_factory):
    """A store in which each of four videos is watched four times, each time with other gaze."""
    folder = tmp_path_factory.mktemp("viewings")
    for number in range(16):
        shutil.copy(scene / f"sim0{1 + number % 4}-dim.mp4", folder / f"r{number:02}.mp4")
        rows = (f"{step / 12},{x},{y}" for step, (x, y) in enumerate(wander(120, number)))
        write(folder / f"r{number:02}.gaze.csv", "time_s,x_norm,y_norm", *rows)
    return gazecast.prepare(folder)


def with_subjects(store, subjects):
    return store.subset([replace(store.shards[number], subject=subject) for number, subject in subjects.items()])


def frames_in(split, role):
    store, positions = split.store, np.flatnonzero(split.mask(role))
    recordings = store.recording_at[positions]
    videos = [store.shards[index].video_key for index in recordings]
    return set(zip(videos, positions - store.starts[recordings], strict=True))


studies = st.dictionaries(st.integers(0, 15), st.sampled_from(["", "ann", "bo", "cy", "di"]), min_size=1)


@given(subjects=studies, by=st.sampled_from(["given", "subject", "recording"]))
def test_no_frame_is_on_two_sides_and_no_person_is_in_silence(subjects, by, viewings):
    try:
        split = decide_split(with_subjects(viewings, subjects), DataSettings(split=by))
    except GazecastError as error:
        assert by == "subject" and "subject" in str(error)
        return
    train, val, test = (frames_in(split, role) for role in SPLITS)
    assert not (train & val or train & test or val & test)
    on_both_sides = (subjects_in(split, "train") | subjects_in(split, "val")) & subjects_in(split, "test") - {""}
    assert bool(on_both_sides) == ("not people" in split.description)
    assert not (on_both_sides and by == "subject")


@given(subjects=studies, folds=st.integers(2, 3))
def test_folds_test_on_each_recording_once(subjects, folds, viewings):
    store = with_subjects(viewings, subjects)
    try:
        splits = [decide_split(store, DataSettings(folds=folds, fold=fold + 1)) for fold in range(folds)]
    except GazecastError as error:
        assert "folds need" in str(error)
        return
    assert (sum(split.mask("test").astype(int) for split in splits) == 1).all()
    assert not any(frames_in(split, "train") & frames_in(split, "test") for split in splits)


@given(subjects=studies, data=st.data())
def test_a_saved_split_survives_renaming_reordering_and_additions(subjects, data, viewings):
    assume(len(subjects) < 16)
    store = with_subjects(viewings, subjects)
    split = decide_split(store, DataSettings())
    added = [shard for number, shard in enumerate(viewings.shards) if number not in subjects]
    renamed = [replace(shard, name=f"moved/{shard.name}") for shard in store.shards]
    reunion = SavedSplit.of(split).on(store.subset(data.draw(st.permutations(renamed + added))))
    assert reunion.split.intervals == split.intervals and not reunion.changed
    assert sorted(reunion.added) == [shard.name for shard in added]


def test_whole_subjects_are_held_out(scene):
    split = split_of(scene)
    train, val, test = (subjects_in(split, role) for role in SPLITS)
    assert (len(train), len(val), len(test), len(train | val | test)) == (2, 1, 1, 4)
    assert f"test is subject {test.pop()}" in split.description


def test_a_blank_subject_keeps_the_others_apart(gaze_only):
    sheet = "name,subject\n" + "".join(f"r{number},{f'p{number % 5}' if number else ''}\n" for number in range(20))
    split = split_of(gaze_only({f"r{number}": wander(60, number) for number in range(20)}, sheet))
    train, val, test = (subjects_in(split, role) - {""} for role in SPLITS)
    assert test and len(train | val | test) == len(train) + len(val) + len(test) == 5
    assert "1 recording without a subject" in split.description


def test_people_who_all_watched_the_same_videos_cannot_be_kept_apart(viewings):
    store = with_subjects(viewings, {number: f"p{number // 4}" for number in range(16)})
    assert "videos are kept apart, but not people" in decide_split(store, DataSettings()).description
    for settings in ({"split": "subject"}, {"test_subject": "p0"}):
        with pytest.raises(GazecastError, match="subjects cannot be kept apart"):
            decide_split(store, DataSettings(**settings))


def test_validation_is_carved_from_training_where_only_test_is_given(gaze_only):
    folder = gaze_only({name: wander(100, ord(name)) for name in "abcd"}, "name,split\nd,test")
    split = split_of(folder)
    assert names_in(split, "test") == {"d"}
    assert len(names_in(split, "val") - names_in(split, "train")) == 1
    assert names_in(split_of(folder, validation="train"), "train") == set("abc")


def test_a_lone_recording_is_cut_into_separated_stretches(gaze_only):
    split = split_of(gaze_only({"only": wander(1200)}))
    train, val, test = (np.flatnonzero(split.mask(role)) for role in SPLITS)
    assert val[0] - train[-1] > 12 and test[0] - val[-1] > 12


def test_training_reads_no_held_out_step_as_context(gaze_only):
    in_order = split_of(gaze_only({"only": wander(600)}))
    split = Split.from_roles(in_order.store, in_order.role_at.dense()[::-1])
    positions = np.flatnonzero(split.mask("train"))
    earliest = (positions - split.context_before(positions)).min()
    assert earliest == np.flatnonzero(split.mask("val"))[-1] + 1 < positions[0]


def test_coded_recordings_are_held_out_among_uncoded_ones(gaze_only):
    folder = gaze_only({f"r{number}": wander(60, number) for number in range(12)})
    coded = {"r2", "r5", "r7"}
    for name in coded:
        write(folder / f"{name}.labels.csv", "start_s,end_s,label", "0,2,cut")
    split = split_of(folder)
    assert [len(names_in(split, role) & coded) for role in SPLITS] == [1, 1, 1]


def copy_of(video, path, kind):
    frames = np.stack(list(decode(video, np.arange(len(probe(video).frame_times_s)))))
    if kind == "the same bytes":
        shutil.copy(video, path.with_suffix(".mp4"))
    elif kind == "another codec":
        write_video(path.with_suffix(".avi"), frames, 15, codec="mpeg4")
    elif kind == "smaller and slower":
        write_video(path.with_suffix(".mkv"), np.ascontiguousarray(frames[::3, ::2, ::2]), 5)
    else:
        write_video(path.with_suffix(".mp4"), frames[22:], 15)


@pytest.mark.parametrize("kind", ["the same bytes", "another codec", "smaller and slower", "a cut"])
def test_a_copy_of_a_test_video_stays_out_of_training(kind, scene, tmp_path):
    for name, source in {"a": "sim01-bright", "b": "sim02-bright", "c": "sim03-bright"}.items():
        shutil.copy(scene / f"{source}.mp4", tmp_path / f"{name}.mp4")
    copy_of(tmp_path / "a.mp4", tmp_path / "copy", kind)
    write(tmp_path / "recordings.csv", "name,split", "a,test", "copy,train", "b,train", "c,val")
    split = split_of(tmp_path)
    steps = split.store.count_in_each(split.mask("train"))
    assert steps[1] == split.store.shards[1].steps and steps[3] < 6  # a slower copy holds its last frame longer
    assert "of copy left out" in split.description


def test_copied_gaze_is_held_out_with_its_original(gaze_only):
    folder = gaze_only({f"{name}{suffix}": wander(120, ord(name)) for name in "abc" for suffix in ("", " (1)")})
    split = split_of(folder)
    assert [len({name[0] for name in names_in(split, role)}) for role in SPLITS] == [1, 1, 1]
    assert [len(names_in(split, role)) for role in SPLITS] == [2, 2, 2]
