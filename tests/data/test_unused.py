import pytest

import gazecast
from gazecast.core.errors import GazecastError
from gazecast.data.formats import survey
from gazecast.report.inspection import inspect_store
from tests.data.generated import prepared, write, write_plain, write_video
from tests.data.test_trackers import write_cloud_export

PASSED_OVER = {
    "b.labels.csv": ("start_s,end_s,label", "name no recording"),
    "old/a.csv": ("start_s,end_s,label", "has its labels from a.labels.csv"),
    "b_gaze.csv": ("time_s,x,y", "name it NAME.gaze.csv"),
    "looks.tsv": ("t\tu\tv", "columns.yaml"),
    "wide.csv": ("\0t\0,\0u", "not UTF-8"),
    "study.boris": ("{}", "it lacks 'observations'"),
    "coding.xls": ("", "save it as .xlsx"),
    "cut.xlsx": ("PK", "damaged"),
    "cut.eaf": ("<ANNOTATION", "cannot be read as an ELAN file"),
    "b.edf": ("", "edf2asc"),
    "a.MTS": ("", "a video of the same name is used"),
    "walk/eyes/eye0.mp4": ("", "list it in recordings.csv"),
}


def test_every_file_that_is_not_used_is_named_with_the_reason(tmp_path):
    write_plain(tmp_path)
    write_cloud_export(tmp_path / "walk")
    write(tmp_path / "a.labels.csv", "start_s,end_s,label", "0,1,pour")
    for name in ("README.txt", "walk/imu.csv", "analysis.py", "run/run.json", "run/config.yaml", "run/report.csv"):
        write(tmp_path / name, "no,data")
    for name, (line, _) in PASSED_OVER.items():
        write(tmp_path / name, line)
    unused = survey(tmp_path, {}).unused
    assert unused.keys() == PASSED_OVER.keys()
    assert [name for name, (_, reason) in PASSED_OVER.items() if reason not in unused[name]] == []

    prepared(tmp_path)
    store = gazecast.prepare(tmp_path / "store")
    assert len(store.remarks) == 1 and "12 files" in store.remarks[0]
    result = inspect_store(store)
    assert result.facts["unused"] == unused and all(name in " ".join(result.notes) for name in unused)


def test_a_broken_link_is_named_until_it_has_gone(tmp_path):
    write_plain(tmp_path)
    (tmp_path / "b.mp4").symlink_to(tmp_path / "nowhere")
    assert "b.mp4" in prepared(tmp_path).remarks[0]
    (tmp_path / "b.mp4").unlink()
    assert not prepared(tmp_path).remarks and not inspect_store(prepared(tmp_path)).notes


def test_a_folder_without_recordings_says_what_its_files_lack(tmp_path):
    write(tmp_path / "b.edf")
    with pytest.raises(GazecastError, match=r"b\.edf: .*edf2asc"):
        survey(tmp_path, {})


def test_inspection_counts_the_classes_and_the_coded_time(tmp_path):
    for name in "ab":
        write_video(tmp_path / f"{name}.mp4", 20)
    write(tmp_path / "a.labels.csv", "start_s,end_s,label", "0,0.5,pour", "0.7,0.8,cut", "1,1.2,pour")
    result = inspect_store(prepared(tmp_path))
    (tier,) = result.facts["tiers"]
    assert (tier["labelled_share"], tier["coded_share"]) == (0.2, 0.3)
    assert [tuple(row.values()) for row in result.more_tables[0].rows] == [
        ("pour", 2, 1, pytest.approx(0.7)),
        ("cut", 1, 1, pytest.approx(0.1)),
    ]
