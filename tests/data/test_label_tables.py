import datetime

import pytest

from gazecast.core.errors import GazecastError
from gazecast.data.formats import survey
from gazecast.data.recording import Span
from tests.data.exported import boris_rows, tabbed, write_rows, write_workbook
from tests.data.generated import read_all, write, write_video
from tests.data.test_labels import ELAN

BOTH = {"a": (Span(0.2, 0.5, "pour"),), "b": (Span(1, 2, "stir"),)}


@pytest.fixture
def folder(tmp_path):
    for name in "ab":
        write_video(tmp_path / f"{name}.mp4", 20)
    return tmp_path


def segments_in(folder, **options):
    return {
        name: tuple(span._replace(start_s=round(span.start_s, 6), end_s=round(span.end_s, 6)) for span in each.segments)
        for name, each in read_all(folder, **options).items()
    }


@pytest.mark.parametrize(
    "lines",
    [
        ["recording,start_s,end_s,label", "b,1,2,stir", "a,0.2,0.5,pour"],
        ["Video;Start time (ms);End time (ms);Action", r"C:\films\A.MOV;200;500;pour", "b.mp4;1000;2000;stir"],
        ["file,start_frame,end_frame,activity", "a,2,4,pour", "b,10,19,stir"],
        ["Participant,Start,End,Behaviour", "a,0:00.2,0:00.5,pour", "b,00:00:01,00:00:02,stir"],
        ["video,onset,duration,code", "a,0.2,0.3,pour", "b,1,1,stir"],
        ["video,Start (s),Stop (s),Behavior", "a,0.2,0.5,pour", "b,1,2,stir"],
        tabbed("Begin Time - ss.msec|End Time - ss.msec|Hands|File", "0.2|0.5|pour|a.eaf", "1|2|stir|b.eaf"),
    ],
    ids=["seconds", "milliseconds", "frames", "clock times", "durations", "like BORIS", "ELAN's columns"],
)
def test_one_table_labels_many_videos(folder, lines):
    write(folder / "coding" / "all.csv", *lines)
    assert segments_in(folder) == BOTH


def test_epic_kitchens_has_actions_verbs_and_nouns(folder):
    header = "narration_id,participant_id,video_id,start_timestamp,stop_timestamp,start_frame,stop_frame,verb,noun"
    rows = ("a_0,P1,a,00:00:00.20,00:00:00.50,12,30,open,box:tea", "z_0,P1,z,00:00:01.00,00:00:02.00,60,120,cut,leek")
    write(folder / "EPIC_100_train.csv", header, *rows)
    labels = {span.tier: span[:3] for span in segments_in(folder)["a"]}
    assert labels == {"": (0.2, 0.5, "open box:tea"), "verb": (0.2, 0.5, "open"), "noun": (0.2, 0.5, "box:tea")}
    assert "also labels z" in survey(folder, {}).remarks[0]
    assert segments_in(folder, tier="verb")["a"] == (Span(0.2, 0.5, "open"),)


def test_a_workbook_may_have_a_sheet_for_each_video_and_cells_of_time(folder):
    header = ["start", "end", "label"]
    a = [["Coded by Ann"], header, [datetime.time(0, 0, 0, 200_000), datetime.time(0, 0, 0, 500_000), "pour"]]
    b = [header, [datetime.timedelta(seconds=1), datetime.timedelta(seconds=2), "stir"]]
    write_workbook(folder / "coding.xlsx", notes=[["none"]], a=a, b=b)
    assert segments_in(folder) == BOTH


def test_users_describe_their_own_labels(folder):
    write(folder / "c.csv", "film,von,bis,was,hand,coder", "a,3,5,pour,left,Ann", "a,1,9,cut,,Bo")
    keys = "{recording: film, start: von, end: bis, label: was, tiers: hand, time_unit: frame, first_frame: 1"
    write(folder / "columns.yaml", f"labels: {keys}, keep: coder=Ann}}")
    assert segments_in(folder)["a"] == (Span(0.2, 0.5, "left", "hand"), Span(0.2, 0.5, "pour"))
    with pytest.raises(GazecastError, match="no table fits the description of labels"):
        read_all(folder, labels_start="from")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["video,start,end,label", "a,200,500,pour"], "labels_time_unit"),
        (["video,start_s,end_s,label", "a,0,1,pour", ",1,2,stir"], "some rows have no video"),
        (["video,start,end,label", "a,00:00:00:05,00:00:01:10,pour"], "not H:MM:SS"),
    ],
)
def test_ambiguous_tables_are_refused(folder, lines, cause):
    write(folder / "labels.csv", *lines)
    with pytest.raises(GazecastError, match=rf"labels\.csv: .*{cause}"):
        read_all(folder)


def test_a_copy_of_a_table_for_many_gives_a_recording_only_its_own_rows(folder):
    write(folder / "a.labels.csv", "video,start_s,end_s,label", "b,1,2,stir", "a,0.2,0.5,pour")
    assert segments_in(folder) == BOTH | {"b": ()}
    write(folder / "a.labels.csv", "video,start_s,end_s,label", "b,1,2,stir", "c,0.2,0.5,pour")
    with pytest.raises(GazecastError, match="none is this recording"):
        read_all(folder)


def test_a_name_that_fits_two_videos_labels_neither(tmp_path):
    for day in "12":
        write_video(tmp_path / day / "a.mp4")
    write(tmp_path / "labels.csv", "video,start_s,end_s,label", "a,0,1,pour")
    assert not any(segments_in(tmp_path).values()) and "or several" in survey(tmp_path, {}).unused["labels.csv"]
    write(tmp_path / "labels.csv", "video,start_s,end_s,label", "D:/study/2/a.mp4,0,1,pour")
    assert segments_in(tmp_path) == {"1/a": (), "2/a": (Span(0, 1, "pour"),)}


def test_of_two_coders_files_neither_is_chosen_in_silence(folder):
    for coder in ("ann", "bo"):
        write(folder / f"{coder}.csv", "video,start_s,end_s,label", "a,0,1,pour")
    assert not segments_in(folder)["a"] and "ann.csv, bo.csv could each label a" in survey(folder, {}).unused["bo.csv"]


def test_an_elan_file_labels_the_video_that_it_names(folder):
    video = (folder / "b.mp4").rename(folder / "day 2.mp4")
    write(folder / "elan" / "final.eaf", ELAN.replace("MIME_TYPE", 'MEDIA_URL="file:///C:/day%202.mp4" MIME_TYPE'))
    assert segments_in(folder, tier="verb") == {"a": (), video.stem: (Span(0.25, 0.75, "pour"),)}


@pytest.mark.parametrize(
    "times",
    [
        "|00:00:00.200|0.2|00:00:00.500|0.5|00:00:00.300|0.3",
        "Ann|00:00:00.200|00:00:00.500",
        "0.2|0.5|0.3",
        "7|200|500|300",
    ],
)
def test_elans_text_export_is_read_with_whichever_columns_were_ticked(folder, times):
    write(folder / "a.txt", *tabbed(f"hands|{times}|pour", f"count|{times}|3", f"marks|{times}|"))
    write(
        folder / "c.txt", '"#file:///C:/b.mp4 -- offset: 0, duration: 00:00:02.000"', "", *tabbed("hands||1.0|2.0|stir")
    )
    assert segments_in(folder) == BOTH | {"a": (Span(0.2, 0.5, "3", "count"), Span(0.2, 0.5, "pour", "hands"))}


def test_one_label_a_frame_comes_with_its_split_lists(folder):
    write(folder / "groundTruth" / "a.txt", *["background"] * 5, *["pour"] * 15)
    write(folder / "groundTruth" / "b.txt", *["stir"] * 20)
    for number, (train, test) in enumerate(("ab", "ba"), 1):
        write(folder / "splits" / f"train.split{number}.bundle", f"{train}.txt")
        write(folder / "splits" / f"test.split{number}.bundle", f"./data/groundTruth/{test}.txt")
    assert segments_in(folder)["a"] == (Span(0, 0.5, "background"), Span(0.5, 2, "pour"))
    assert [read_all(folder, **options)["a"].split for options in ({}, {"split": "2"})] == ["train", "test"]
    write(folder / "groundTruth" / "b.txt", *["stir"] * 10)
    with pytest.raises(GazecastError, match=r"b\.txt: has 10 lines .*label_fps"):
        read_all(folder)
    assert segments_in(folder, label_fps="5")["b"] == (Span(0, 2, "stir"),)


def test_breakfasts_labels_are_named_after_their_videos_folders(tmp_path):
    write_video(tmp_path / "P03" / "cam01" / "P03_tea.avi", codec="mpeg4")
    write(tmp_path / "groundTruth" / "P03_cam01_P03_tea.txt", *["SIL"] * 10)
    assert segments_in(tmp_path) == {"P03/cam01/P03_tea": (Span(0, 1, "SIL"),)}


@pytest.mark.parametrize("offset_s", [0, 5400, -2.5])
@pytest.mark.parametrize("suffix", [".tsv", ".xlsx"])
def test_boris_takes_its_offset_off_and_knows_where_each_video_starts(folder, offset_s, suffix):
    source = "player #1:C:/x/gone.mp4;C:/x/b.mp4|player #2:side.mp4"
    first = boris_rows([("pour", 0.2, 0.5)], offset_s=offset_s)
    second = boris_rows([("stir", 181, 182)], source, "180.000;2.000|9.000", offset_s, "p")
    if suffix == ".xlsx":
        write_workbook(folder / "coding.xlsx", o=first, p=second)
    else:
        write_rows(folder / "coding.tsv", first + second)
    assert segments_in(folder) == BOTH


def test_older_boris_exports_have_the_offset_and_the_videos_above_the_header(folder):
    above = ("Observation id|o", "Player #1|a.mp4", "Player #1|b.mp4", "Time offset (s)|10")
    rows = ("13|b.mp4|4|stir|START", "14|b.mp4|4|stir|STOP")
    write(folder / "coding.tsv", *tabbed(*above, "Time|Media file path|Total length|Behavior|Status", *rows))
    assert segments_in(folder) == BOTH | {"a": ()}
    write(folder / "coding.tsv", *tabbed("Time|Media file path|Total length|Behavior|Status", *rows))
    with pytest.raises(GazecastError, match="across several videos"):
        read_all(folder)
