import tarfile

import pytest

from gazecast.data.labels import NOT_CODED, tiers_of
from tests.data.generated import split_of, wander, write


@pytest.fixture
def tier_of(gaze_only):
    """Three recordings of 12 steps at a step a second. The test recording may have further labels."""

    def make(lines, in_test=(), coded=","):
        sheet = f"name,split,coded_from_s,coded_to_s\na,train,{coded}\nb,val,{coded}\nc,test,{coded}"
        folder = gaze_only({name: wander(133, ord(name)) for name in "abc"}, sheet)
        for name in "abc":
            write(folder / f"{name}.labels.csv", "start_s,end_s,label", *lines, *(in_test if name == "c" else ()))
        (tier,) = tiers_of(split_of(folder, fps=1), background=True)
        return tier

    return make


def spelt(tier):
    """The test recording, a letter a step: a dot is background, and a question mark is not coded."""
    letters = {NOT_CODED: "?", tier.background: "."}
    return "".join(letters.get(number) or tier.classes[number][0] for number in tier.class_at[range(24, 36)])


@pytest.mark.parametrize(
    ("lines", "coded", "expected"),
    [
        (["2,4,a", "6,10,b"], ",", "..aa..bbbb.."),
        (["1,3,a", "4,6,b"], ",", ".aa.bb??????"),
        (["4,6,a", "6,8,b"], ",", "????aabb????"),
        (["4,6,a", "6,8,b"], "2,11", "??..aabb...?"),
        (["4,6,a", "6,8,b", "8,10,Background"], ",", "????aabb..??"),
        (["0,6,a", "2,3,b"], ",", "aabaaa??????"),
    ],
    ids=["short ends", "a long end", "no gaps", "stated", "labelled background", "an overlap"],
)
def test_gaps_are_background_and_long_ends_are_not_coded(lines, coded, expected, tier_of):
    assert spelt(tier_of(lines, coded=coded)) == expected


def test_blips_and_classes_that_training_lacks_are_noted(tier_of):
    tier = tier_of(["0,2,long", "2,3,inner", "2.1,2.2,blip"], in_test=["3,4,new"])
    assert (tier.classes, tier.trained) == (["inner", "long", "new"], 2)
    assert "3 segments left out" in tier.notes[0] and "count as errors: new" in tier.notes[1]


def test_egteas_splits_are_those_of_its_lists(real_data, tmp_path):
    with tarfile.open(real_data / "egtea.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    split = split_of(tmp_path, validation="train")
    names = tuple(shard.name for shard in split.store.shards)
    tier, nouns, verbs = tiers_of(split, background=True)
    assert len(verbs.classes) <= 19 < len(nouns.classes) <= 53 and len(verbs.segments["test"].classes) == 655
    listed = {
        role: sum(
            line.startswith(names) for line in next(tmp_path.rglob(f"{role}_split1.txt")).read_text().splitlines()
        )
        for role in ("train", "test")
    }
    assert len(tier.segments["test"].classes) == listed["test"] == 655 and tier.background is None
    # 67 training clips begin after their gaze file has ended, and 10 lie wholly inside test clips.
    assert len(tier.segments["train"].classes) == listed["train"] - 77 and "77 segments left out" in tier.notes[0]
