"""A model's labels as files, and what of them counts as a person's coding when they come back."""

import json
import re
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gazecast import GazecastError
from gazecast.core.csv_files import write_csv
from gazecast.data.drafts import Draft, DraftBout, comment_on, marks_in, unchanged
from gazecast.data.formats import survey
from gazecast.data.formats.boris_project import boris_project, read_boris_project
from gazecast.data.formats.elan import read_elan
from gazecast.data.formats.elan_writer import elan_file
from gazecast.data.recording import Span
from tests.data.generated import write, write_video

SUFFIXES = (".timeline.csv", ".eaf", ".boris")
NAMES = st.text("aZ é日<>&\"'=,;|\\", min_size=1, max_size=6).map(lambda text: f"x{text}x")


def draft_with(spans, video=None):
    bouts = sorted(DraftBout(*span[:4], 0.5, False) for span in spans)
    classes = {bout.tier: sorted({own.label for own in bouts if own.tier == bout.tier}) for bout in bouts}
    return Draft("a", video and str(video), 60, 12, classes or {"": ["cut"]}, bouts, [], None)


def save(draft, folder, suffix):
    path = folder / f"a{suffix}"
    if suffix == ".timeline.csv":
        rows = ((*bout[:4], mark) for bout, mark in draft.marked())
        write_csv(path, ("start_s", "end_s", "label", "tier", "mark"), rows)
    else:
        path.write_bytes(elan_file(draft, folder) if suffix == ".eaf" else boris_project(draft))
    return path


def read(folder, **options):
    (source,) = survey(folder, options).sources
    return source.read()


@pytest.fixture
def study(tmp_path):
    write_video(tmp_path / "a.mp4", frames=61, fps=1)
    return tmp_path


@pytest.fixture
def thirty(study):
    """A bout of a second in every two, each with a label of its own."""
    return draft_with([Span(2 * number + 1, 2 * number + 2, f"c{number:02}") for number in range(30)], study / "a.mp4")


@st.composite
def drafts(draw):
    spans = []
    for tier in draw(st.lists(st.one_of(st.just(""), NAMES, st.just("activity")), min_size=1, max_size=3, unique=True)):
        edges = sorted(draw(st.sets(st.integers(0, 700), min_size=2, max_size=8)))
        labels = draw(st.lists(NAMES, min_size=len(edges) - 1, max_size=len(edges) - 1))
        spans += [
            Span(round(a / 12, 4), round(b / 12, 4), name, tier)
            for a, b, name in zip(edges, edges[1:], labels, strict=False)
        ]
    return draft_with(spans)


@given(drafts())
def test_any_draft_reads_back_from_elan_and_boris_and_is_known_as_unchanged(draft):
    with tempfile.TemporaryDirectory() as scratch:
        elan, boris = (save(draft, Path(scratch), suffix) for suffix in SUFFIXES[1:])
        for path, coding in ((elan, read_elan(elan, None)), (boris, read_boris_project(boris, None, None, ["a"]))):
            assert [span[2:4] for span in coding.spans] == [bout[2:4] for bout in draft.bouts]
            assert [span[:2] for span in coding.spans] == [pytest.approx(bout[:2], abs=6e-4) for bout in draft.bouts]
            assert all(unchanged(coding.spans, marks_in(path)))


def test_an_elan_file_links_its_video_from_another_folder(thirty, study):
    media = ElementTree.fromstring(elan_file(thirty, study / "coded")).find("HEADER/MEDIA_DESCRIPTOR").attrib
    assert media == {"MEDIA_URL": f"file://{study}/a.mp4", "MIME_TYPE": "video/mp4", "RELATIVE_MEDIA_URL": "../a.mp4"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_uncorrected_draft_is_no_coding_until_it_is_said_to_be_checked(suffix, thirty, study):
    save(thirty, study, suffix)
    assert not read(study).segments and "no correction" in survey(study, {}).unused[f"a{suffix}"]
    write(study / "recordings.csv", "name,checked", "a,yes")
    assert [span.label for span in read(study).segments] == [bout.label for bout in thirty.bouts]
    write(study / "recordings.csv", "name,checked", "a,partly")
    with pytest.raises(GazecastError, match="use yes or no"):
        read(study)


@pytest.mark.parametrize("persons", ["a.labels.csv", "coding/a.csv"])
def test_uncorrected_drafts_give_way_to_a_persons_file(persons, thirty, study):
    for suffix in SUFFIXES:
        save(thirty, study, suffix)
    write(study / persons, "start_s,end_s,label", "1,2,mine")
    assert read(study).segments == (Span(1, 2, "mine"),)
    save(draft_with([]), study, ".eaf")
    assert read(study).segments == (Span(1, 2, "mine"),)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_only_the_stretch_that_was_corrected_counts(suffix, thirty, study):
    path = save(thirty, study, suffix)
    path.write_text(re.sub(r"c(02|07)(?=[\",<])", r"mended\1", path.read_text()))
    recording = read(study)
    labels = [span.label for span in recording.segments if span.label != "background"]
    assert labels == ["c00", "c01", "mended02", "c03", "c04", "c05", "c06", "mended07"]
    assert sum(span.end_s - span.start_s for span in recording.segments) == 16 and not recording.codes_gaps
    assert "22 of those do not count" in recording.remarks[-1] and "`checked`" in recording.notes[-1]


def test_deleting_bouts_is_a_correction_and_retyping_or_sorting_is_none(study):
    spans = [Span(round(number + 1 / 12, 4), round(number + 5 / 12, 4), "cut") for number in range(6)]
    path = save(draft_with(spans), study, ".timeline.csv")
    header, *rows = path.read_text().splitlines()
    write(path, header, *(re.sub(r"(\.\d\d)\d+,", r"\1,", row).upper() for row in reversed(rows)))
    assert not read(study).segments
    write(path, header, *rows[:-1])
    assert read(study).segments == tuple(spans[:-1])


def test_a_draft_is_still_known_in_the_exports_of_elan_and_boris(thirty, study):
    rows = [(bout, comment_on(bout, mark)) for bout, mark in thirty.marked()]
    tiers = [("activity", bout, bout.label) for bout, _ in rows] + [("activity confidence", *row) for row in rows]
    elan = write(study / "a.txt", *(f"{tier}\t\t{bout[0]:.3f}\t{bout[1]:.3f}\t{text}" for tier, bout, text in tiers))
    events = (f"{bout.label},{bout.start_s},{bout.end_s},{comment}" for bout, comment in rows)
    write(study / "a.csv", "Behavior,Start (s),Stop (s),Comment start", *events)
    assert not read(study).segments and survey(study, {}).unused.keys() == {"a.txt", "a.csv"}
    elan.write_text(re.sub(r"\tc(\d5)", r"\tmended\1", elan.read_text()))
    assert len(read(study).segments) == 30 and {span.tier for span in read(study).segments} == {""}


def test_a_labs_own_boris_project_is_read(study):
    events = [[time_s, "Ann", "cut", "knife", ""] for time_s in (112, 115)] + [[113, "Ann", "blink", "", ""]]
    events += [[time_s, subject, "cut", "", ""] for subject in ("Ann", "Bo") for time_s in (20, 30)]
    files = ["C:/films/earlier.mp4", "C:/films/a.mp4"]
    observation = {"type": "MEDIA", "file": {"1": files}, "time offset": 10, "events": events}
    observation["media_info"] = {"length": dict.fromkeys(files, 100)}
    ethogram = {"0": {"code": "cut", "type": "State event"}, "1": {"code": "blink", "type": "Point event"}}
    project = {"observations": {"first": observation}, "subjects_conf": {}, "behaviors_conf": ethogram}
    (study / "lab.boris").write_text(json.dumps(project))
    recording = read(study, subject="Ann")
    assert recording.segments == (Span(2, 5, "cut"), Span(2, 5, "knife", "modifier 1"))
    assert "left out 1 point event(s)" in recording.remarks
    with pytest.raises(GazecastError, match="has 2 subjects"):
        read(study)
    events.pop(0)
    (study / "lab.boris").write_text(json.dumps(project))
    with pytest.raises(GazecastError, match="do not pair up"):
        read(study, subject="Ann")
