from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import gazecast
from gazecast.core.sections import DataSettings
from gazecast.data.holding_out import decide_split
from gazecast.data.labels import tiers_of
from gazecast.data.recording import SPLITS, Span
from tests.data.generated import read_all, write, write_plain, write_video

CLIPS = {"cut": 15, "pour": 5, "stir": 4}


def write_clips(folder, *names):
    for name in names:
        write_video(folder / f"{name}.mp4", 5)
    return folder


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("classes"), np.random.default_rng(0)
    for label, count in CLIPS.items():
        for number in range(count):
            write_video(folder / label / f"{number}.mp4", random.integers(0, 256, (3 + number, 48, 64, 3), np.uint8))
    return gazecast.prepare(folder)


def classes_in(split, role):
    return Counter(shard.folder_class for shard in split.shards_in(role))


def test_each_clip_is_one_segment_of_its_folders_class(tmp_path):
    car, loose, train = read_all(write_clips(tmp_path, "car/a", "loose", "train/a")).values()
    assert (car.segments, train.segments, train.split) == ((Span(0, 0.5, "car"),), (Span(0, 0.5, "train"),), "")
    assert "folders were read as classes" in car.notes[0]
    assert not loose.segments and "no class's folder" in loose.remarks[0]


def test_folders_above_the_classes_give_the_split(tmp_path):
    recordings = read_all(write_clips(tmp_path, "Validation/cut/a", "test/pour/a", "train/cut/a")).values()
    assert [(each.split, each.folder_class) for each in recordings] == [
        ("val", "cut"),
        ("test", "pour"),
        ("train", "cut"),
    ]


@pytest.mark.parametrize("other", ["one folder", "only splits", "gaze", "labels"])
def test_other_folders_are_no_classes(tmp_path, other):
    names = {"one folder": ("day/a", "day/b"), "only splits": ("train/a", "test/b")}.get(other, ("one/a", "two/b"))
    write_clips(tmp_path, *names)
    if other == "gaze":
        write_plain(tmp_path / "one")
    if other == "labels":
        write(tmp_path / "one/a.labels.csv", "start_s,end_s,label", "0,0.2,cut")
    assert not read_all(tmp_path)[names[1]].segments


def test_every_class_is_in_every_split(clips):
    split = decide_split(clips, DataSettings())
    assert [list(classes_in(split, role).values()) for role in SPLITS] == [[10, 3, 2], [2, 1, 1], [3, 1, 1]]
    assert tiers_of(split, background=True)[0].classes == list(CLIPS)


def test_every_class_is_in_every_split_of_every_fold(clips):
    splits = [decide_split(clips, DataSettings(folds=3, fold=fold)) for fold in (1, 2, 3)]
    assert all(classes_in(split, role).keys() == CLIPS.keys() for split in splits for role in SPLITS)
    assert sum((classes_in(split, "test") for split in splits), Counter()) == CLIPS


def test_people_stay_apart_while_the_classes_are_spread(clips):
    store = clips.subset([replace(shard, subject=shard.name.partition("/")[2]) for shard in clips.shards])
    split = decide_split(store, DataSettings())
    assert all(classes_in(split, role).keys() == CLIPS.keys() for role in SPLITS)
    assert sum(len({shard.subject for shard in split.shards_in(role)}) for role in SPLITS) == 15
