import numpy as np
import pytest

from gazecast.core.errors import GazecastError
from gazecast.data import formats
from gazecast.data.formats import Format, Source, read_gaze_for, register, tree
from gazecast.data.recording import Gaze, Recording
from tests.data.generated import read_all, read_one, write, write_plain, write_video

GAZE = ("time_s,x_norm,y_norm", "0.5,0.25,0.75")
TOBII_LINE = {"type": "gaze", "timestamp": 0.5, "data": {"gaze2d": [0.25, 0.75]}}


def test_recordings_of_several_formats_are_found_at_any_depth(tmp_path):
    for path in ("a.gaze.csv", "day 2/a.GAZE.CSV", ".trash/a.gaze.csv", "._a.gaze.csv"):
        write(tmp_path / path, *GAZE)
    write(tmp_path / "day 2" / "walk" / "gazedata.gz", TOBII_LINE)
    (tmp_path / "loop").symlink_to(tmp_path)
    assert list(read_all(tmp_path)) == ["a", "day 2/a", "day 2/walk"]
    assert list(read_all(tmp_path, format="tobii-g3")) == ["day 2/walk"]


@pytest.mark.parametrize("name", ["a.mp4", "a.gaze.csv"])
def test_a_single_file_stands_for_its_recording(tmp_path, name):
    write_plain(tmp_path, "a")
    write_plain(tmp_path, "b")
    write(tmp_path / "recordings.csv", "name,subject", "a,Ann", "b,Bo")
    recording = read_one(tmp_path / name)
    assert (recording.video, recording.subject) == (tmp_path / "a.mp4", "Ann")


def test_the_sheet_describes_recordings_of_any_format(tmp_path):
    write(tmp_path / "site" / "Caf\u00e9" / "gazedata.gz", TOBII_LINE)
    header = "Name;Subject;Task;Split;fov_x_deg;fov_y_deg;time_offset_s"
    write(tmp_path / "site" / "Recordings.csv", header, "cafe\u0301;007;tea;Validation;90;60,5;-0,25")
    recording = read_one(tmp_path)
    assert (recording.subject, recording.task, recording.split, recording.fov_deg) == ("007", "tea", "val", (90, 60.5))
    assert recording.gaze.time_s.tolist() == [0.25]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["name,split", "walkk,test"], "no recording named 'walkk'; did you mean 'walk'"),
        (["name,split", "walk,test", "walk,train"], "listed twice"),
        (["name,split", "walk,holdout"], "use train, val or test"),
        (["name,fov_x_deg", "walk,60"], "needs both"),
        (["name,fps", "walk,-1"], "must be positive"),
    ],
)
def test_a_wrong_sheet_is_refused(tmp_path, lines, cause):
    write(tmp_path / "walk.gaze.csv", *GAZE)
    write(tmp_path / "recordings.csv", *lines)
    with pytest.raises(GazecastError, match=cause):
        read_all(tmp_path)


def test_two_recordings_never_share_a_name(tmp_path):
    write(tmp_path / "walk.gaze.csv", *GAZE)
    write(tmp_path / "walk" / "gazedata.gz", TOBII_LINE)
    with pytest.raises(GazecastError, match="two recordings would be named walk"):
        read_all(tmp_path)


def test_two_videos_for_one_recording_are_refused(tmp_path):
    write_plain(tmp_path)
    write_video(tmp_path / "a.mkv")
    with pytest.raises(GazecastError, match="could both be meant"):
        read_all(tmp_path)


def test_an_option_of_no_format_here_is_refused(tmp_path):
    write(tmp_path / "a.gaze.csv", *GAZE)
    with pytest.raises(GazecastError, match=r"unknown setting data\.options\.split"):
        read_all(tmp_path, split="2")


def test_a_folder_without_recordings_or_with_too_many_folders_is_refused(tmp_path, monkeypatch):
    write(tmp_path / "notes" / "todo.txt", "nothing")
    with pytest.raises(GazecastError, match="no recordings found"):
        read_all(tmp_path)
    monkeypatch.setattr(tree, "MAX_FOLDERS", 1)
    with pytest.raises(GazecastError, match="holds over 1 folders"):
        read_all(tmp_path)


@pytest.mark.parametrize("name", ["gaze.csv", "a.gaze.csv"])
@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ("timestamp [ns],gaze position on surface x [normalized]", "lies on a surface"),
        ("tracking_timestamp_us,left_yaw_rads_cpf,pitch_rads_cpf", "calibration"),
        ("timestamp\tframe_idx\tconfidence\tnorm_pos_x\tnorm_pos_y", "mobileGazeMapping"),
        ("Recording timestamp [ms]\tGaze point X [MCS px]", "Pro Lab"),
    ],
)
def test_look_alikes_are_refused_with_the_reason(tmp_path, name, header, reason):
    with pytest.raises(GazecastError, match=reason):
        read_all(write(tmp_path / name, header).parent)


def read_npy(name, path):
    return Recording(name, Gaze.from_samples(*np.load(path).T))


def find_npy(files, options):
    return [Source.calling(read_npy, match[1], path) for path, match in files.matching(r"(.+)\.npy")]


NPY = Format("npy", find_npy, options=("eye",))


@pytest.mark.parametrize("installed", [False, True])
def test_users_add_their_own_format(tmp_path, monkeypatch, installed):
    monkeypatch.setattr(formats, "_registered", {})
    if installed:
        write(tmp_path / "lab-1.dist-info" / "METADATA", "Name: lab")
        write(tmp_path / "lab-1.dist-info" / "entry_points.txt", "[gazecast.formats]", f"npy = {__name__}:NPY")
        monkeypatch.syspath_prepend(tmp_path)
    else:
        register(NPY)
    np.save(tmp_path / "a.npy", [[1, 0.25, 0.5]])
    assert read_one(tmp_path, eye="left").gaze.xy.tolist() == [[0.25, 0.5]]


@pytest.mark.parametrize(
    ("name", "lines"), [("looks.csv", ["frame,x,y", "5,16,36"]), ("a.gaze.csv", GAZE), ("gazedata.gz", [TOBII_LINE])]
)
def test_a_gaze_file_is_read_against_a_video_elsewhere(tmp_path, name, lines):
    video = write_video(tmp_path / "videos" / "walk.mp4")
    recording = read_gaze_for(video, write(tmp_path / "gaze" / name, *lines))
    assert recording.video == video
    assert (recording.gaze.time_s.tolist(), recording.gaze.xy.tolist()) == ([0.5], [[0.25, 0.75]])


def test_a_gaze_file_that_misses_the_given_video_is_refused(tmp_path):
    with pytest.raises(GazecastError, match=r"g\.csv: gaze runs from 60 s"):
        read_gaze_for(write_video(tmp_path / "a.mp4"), write(tmp_path / "g.csv", "time_s,x,y", "60,9,9"))
