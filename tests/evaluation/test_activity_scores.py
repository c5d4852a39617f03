from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gazecast.data.labels import tiers_of
from gazecast.data.next_actions import questions_of
from gazecast.evaluation.activity import Recognition, Tally, bouts_of, edit_score, hits, majority_tallies, tallies
from gazecast.evaluation.next_actions import answers_of, following, scores_of
from gazecast.models.activity.decoding import decoded
from tasks.activity.differences import difference_rows
from tests.data.generated import split_of, wander, write


def bouts(letters):
    """A letter a step; a dot is background."""
    return bouts_of(np.array(list(letters)), background=".")


@pytest.mark.parametrize(
    ("predicted", "true", "score"),
    [
        ("aaabbb", "abbbbb", 1),
        ("aa.abb", "aaaabb", 2 / 3),
        ("abcabc", "aabbcc", 3 / 6),
        ("bbbaaa", "aaabbb", 0),
        ("......", "aaabbb", 0),
        ("aaabbb", "......", 0),
        ("......", "......", 1),
    ],
)
def test_edit_by_hand(predicted, true, score):
    assert edit_score(bouts(predicted), bouts(true)) == pytest.approx(score)


@given(st.text("abc.", max_size=8), st.text("abc.", max_size=8))
def test_edit_follows_the_recursive_definition(predicted, true):
    def distance(first, second):
        if not first or not second:
            return len(first) + len(second)
        replaced = distance(first[1:], second[1:]) + (first[0].label != second[0].label)
        return min(replaced, distance(first[1:], second) + 1, distance(first, second[1:]) + 1)

    ours, theirs = bouts(predicted), bouts(true)
    assert edit_score(ours, theirs) == pytest.approx(1 - distance(ours, theirs) / max(len(ours), len(theirs), 1))


@pytest.mark.parametrize(
    ("predicted", "true", "overlap", "count"),
    [
        ("aa......", "aaaa....", 0.5, 1),
        ("aa......", "aaaaa...", 0.5, 0),
        ("aaa.aaa.", "aaaaaaa.", 0.25, 1),
        ("aaaaaaa.", "aaa.aaa.", 0.25, 1),
        ("bbbb....", "aaaa....", 0.1, 0),
        ("aaaa....", "........", 0.1, 0),
    ],
)
def test_hits_by_hand(predicted, true, overlap, count):
    assert hits(bouts(predicted), bouts(true), overlap) == count


def test_a_table_row_by_hand(gaze_only):
    """At a step a second, each recording is coded `a.a.bbbbbb`."""
    folder = gaze_only({name: wander(109, ord(name)) for name in "xyz"}, "name,split\nx,train\ny,val\nz,test")
    for name in "xyz":
        write(folder / f"{name}.labels.csv", "start_s,end_s,label", "0,1,a", "2,3,a", "4,10,b")
    split = split_of(folder, fps=1)
    (tier,) = tiers_of(split, background=True)
    timeline = np.array(["ab.".index(letter) for letter in "a.b.bbbbaa"])
    ((_, tally),) = tallies(Recognition(np.arange(20, 30), np.eye(3)[timeline], timeline), tier, split, "test")
    by_chance = (2 * 3 + 6 * 5 + 2 * 2) / 100
    assert tally.scores() == pytest.approx(
        {
            "top1": 2 / 3,
            "top5": 1,
            "mean_class_accuracy": 3 / 4,
            "frame_top1": 5 / 8,
            "timeline_accuracy": 7 / 10,
            "edit": 2 / 4,
            **dict.fromkeys(("f1_10", "f1_25", "f1_50"), 2 * 2 / (4 + 3)),
            "kappa": (0.7 - by_chance) / (1 - by_chance),
        }
    )
    ((_, majority),) = majority_tallies(tier, split, "test")
    scores = [majority.scores()[key] for key in ("top1", "frame_top1", "timeline_accuracy", "kappa")]
    assert scores == pytest.approx([2 / 3, 6 / 8, 6 / 10, 0])


@given(st.integers(0, 1000), st.integers(1, 6), st.sampled_from([0, 0.5, 2]))
def test_decoding_finds_the_best_of_all_paths(seed, steps, cost):
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(3), steps)

    def merit(path):
        return np.log(probabilities[np.arange(steps), path]).sum() - cost * np.count_nonzero(np.diff(path))

    assert merit(decoded(probabilities, cost)) == pytest.approx(max(map(merit, product(range(3), repeat=steps))))
    ends = [decoded(probabilities[: step + 1], cost)[-1] for step in range(steps)]
    assert decoded(probabilities, cost, causal=True).tolist() == ends


def test_a_paired_interval_sees_a_small_gain_that_all_subjects_share():
    def arm(gain):
        recordings = []
        for number, right in enumerate([10, 10, 50, 50, 90, 90]):
            counts = np.array([[right + gain, 100 - right - gain], [0, 0]])
            tally = Tally(counts, 100, np.array([1, 1]), counts, [1.0], np.ones(5))
            recordings.append((SimpleNamespace(name=str(number), subject=f"p{number // 2}"), tally))
        return [recordings]

    (row,) = difference_rows({"none": arm(0), "true": arm(2)}, "")
    assert (row["name"], row["top1"]) == ("true - none", pytest.approx(0.02))
    assert row["intervals"]["top1"] == pytest.approx([0.02, 0.02])


def test_questions_about_the_next_action_and_the_label_before_by_hand(gaze_only):
    folder = gaze_only({name: wander(109, ord(name)) for name in "xyz"}, "name,split\nx,train\ny,val\nz,test")
    for name, last in zip("xyz", "bbc", strict=True):
        labels = "0.5,2,a", "3,4.5,b", "4.9,7,a", f"8,10,{last}"
        write(folder / f"{name}.labels.csv", "start_s,end_s,label", *labels)
    split = split_of(folder, fps=1)
    (tier,) = tiers_of(split, background=True)
    asked, taught = (questions_of(tier, split, role, ahead_s=1) for role in ("test", "train"))
    assert (asked.positions - 20).tolist() == [2, 3, 7]  # the first segment has no video a second before it
    assert [tier.classes[number] for number in asked.classes_before] == ["a", "b", "a"]
    assert scores_of([answers_of(following(asked, taught, tier), asked, tier)]) == pytest.approx(
        dict.fromkeys(("ahead_top1", "ahead_top5", "ahead_mean_recall5"), 2 / 3)
    )
