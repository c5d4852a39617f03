import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gazecast.core.errors import GazecastError
from gazecast.data.formats.pupil_events import paired_events
from gazecast.data.recording import Span
from tests.data.generated import read_all, read_one, write, write_plain

AGGREGATED = "Observation id,Media file,Total length,Subject,Behavior,Behavior type,Start (s),Stop (s),Duration (s)"
ELAN = """<ANNOTATION_DOCUMENT><HEADER><MEDIA_DESCRIPTOR MIME_TYPE="video/mp4" TIME_ORIGIN="250"/></HEADER>
<TIME_ORDER><TIME_SLOT TIME_SLOT_ID="t1" TIME_VALUE="0"/><TIME_SLOT TIME_SLOT_ID="t2" TIME_VALUE="500"/>
<TIME_SLOT TIME_SLOT_ID="t3"/></TIME_ORDER><TIER TIER_ID="verb">
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" TIME_SLOT_REF1="t1" TIME_SLOT_REF2="t2">
<ANNOTATION_VALUE>pour</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a2" TIME_SLOT_REF1="t2" TIME_SLOT_REF2="t3"/></ANNOTATION></TIER>
<TIER TIER_ID="noun"><ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a3" ANNOTATION_REF="a1">
<ANNOTATION_VALUE>milk</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION></TIER></ANNOTATION_DOCUMENT>"""


@pytest.fixture
def folder(tmp_path):
    return write_plain(tmp_path).parent


@pytest.mark.parametrize(
    "lines",
    [
        ["start_s,end_s,label", "0.25,0.75,pour"],
        [AGGREGATED, "o,a.mp4,1,Ann,pour,STATE,0.25,0.75,0.5", "o,a.mp4,1,Ann,clap,POINT,0.5,0.5,NA"],
        ["Observation id,o", "", "Time,Behavior,Status", "0.25,pour,START", "0.5,clap,POINT", "0.75,pour,STOP"],
        ["Media file name,Behavior,Behavior type,Time", r"C:\films\a.mp4,pour,START,0.25", "a.mp4,pour,STOP,0.75"],
        ["<pour><> (6-15) [1]", "<milk> (1-20)"],
    ],
    ids=["plain", "BORIS aggregated", "BORIS tabular", "BORIS 8 tabular", "GTEA text"],
)
def test_label_files_are_recognised_by_their_content(folder, lines):
    write(folder / "a.labels.csv", *lines)
    assert read_one(folder, label_fps="20").segments == (Span(0.25, 0.75, "pour"),)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["start_s,end_s,label", "2,1,pour"], "runs from 2.0 s to 1.0 s"),
        (["<pour><milk> (1-5)"], "label_fps"),
        (["Time,Behavior,Status", "1,pour,START"], "do not pair up"),
        ([AGGREGATED, "o,a.mp4,1,Ann,pour,STATE,0,1,1", "o,a.mp4,1,Bo,pour,STATE,0,1,1"], "subject= from Ann, Bo"),
        ([AGGREGATED, "o,z.mp4,9,Ann,pour,STATE,0,1,1", "o,a.mp4,9,Ann,pour,STATE,8,9,1"], "across several videos"),
    ],
)
def test_ambiguous_labels_are_refused(folder, lines, cause):
    write(folder / "a.labels.csv", *lines)
    with pytest.raises(GazecastError, match=cause):
        read_one(folder)


def test_one_boris_export_labels_every_video_and_its_times_run_on(folder):
    write_plain(folder, "b")
    write_plain(folder, "c")
    rows = ["o,a.mp4,2,,pour,STATE,0.5,1.25,", "o,b.mp4,2,,stir,STATE,1.5,2,", "p,c.mp4,1,,cut,STATE,0,1,"]
    write(folder / "export.csv", AGGREGATED, *rows)
    assert {name: recording.segments for name, recording in read_all(folder).items()} == {
        "a": (Span(0.5, 1, "pour"),),
        "b": (Span(0, 0.25, "pour"), Span(0.5, 1, "stir")),
        "c": (Span(0, 1, "cut"),),
    }


def test_boris_modifiers_are_further_tiers(folder):
    rows = ["0,take,cup,None,START", "0.25,take,lid,left,START", "0.5,take,cup,None,STOP", "1,take,lid,left,STOP"]
    write(folder / "a.labels.csv", "Time,Behavior,Modifier #1,Modifier #2,Behavior type", *rows)
    recording = read_one(folder)
    assert set(recording.segments) == {
        Span(0, 0.5, "take"),
        Span(0, 0.5, "cup", "modifier 1"),
        Span(0.25, 1, "take"),
        Span(0.25, 1, "lid", "modifier 1"),
        Span(0.25, 1, "left", "modifier 2"),
    }
    assert recording.remarks == ("modifiers were read as further tiers: modifier 1, modifier 2",)


def test_elans_only_tier_is_unnamed_and_empty_annotations_are_no_class(folder):
    write(
        folder / "a.eaf", ELAN.partition('<TIER TIER_ID="noun">')[0], '<TIER TIER_ID="default"/></ANNOTATION_DOCUMENT>'
    )
    assert read_one(folder).segments == (Span(0.25, 0.75, "pour"),)
    write(folder / "a.eaf", ELAN.replace("pour", " "))
    recording = read_one(folder)
    assert recording.segments == (Span(0.25, 0.75, "milk", "noun"),) and "without a value" in recording.remarks[0]


def test_elan_gives_every_tier_or_the_chosen_one_and_follows_references(folder):
    write(folder / "a.eaf", ELAN)
    assert read_one(folder).segments == (Span(0.25, 0.75, "milk", "noun"), Span(0.25, 0.75, "pour", "verb"))
    with pytest.raises(GazecastError, match="tier= from verb, noun"):
        read_one(folder, tier="hand")
    verbs = read_one(folder, tier="verb")
    assert (verbs.segments, verbs.remarks) == (
        (Span(0.25, 0.75, "pour"),),
        ("left out 1 annotation(s) without a time",),
    )
    assert read_one(folder, tier="noun").segments == (Span(0.25, 0.75, "milk"),)


@pytest.mark.parametrize("content", [ELAN[:200], ELAN.replace('ANNOTATION_REF="a1"', 'ANNOTATION_REF="a3"')])
def test_a_broken_elan_file_is_named(folder, content):
    write(folder / "a.eaf", content)
    with pytest.raises(GazecastError, match=r"a\.eaf: cannot be read as an ELAN file"):
        read_one(folder, tier="noun")


@given(st.data(), st.sampled_from([("{}.begin", "{}.end"), ("{}_Start", "{}_Stop"), ("start {}", "end {}")]))
def test_events_pair_by_name_in_any_order(data, spellings):
    labels = data.draw(st.lists(st.sampled_from(["pour", "cut bread", "weekend"]), unique=True))
    spans = [Span(index, 10 - 2 * index, label) for index, label in enumerate(labels)]
    events = [(span[edge], spellings[edge].format(span.label)) for span in spans for edge in (0, 1)]
    shuffled = data.draw(st.permutations(events))
    assert paired_events(np.array([time for time, _ in shuffled]), [name for _, name in shuffled]) == (tuple(spans), ())
