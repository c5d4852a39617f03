import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gazecast.core.errors import GazecastError
from gazecast.data.formats import read_gaze_for, survey
from gazecast.data.recording import Event
from tests.data import exported
from tests.data.exported import GAZE_WRITERS, SEEN, tabbed, write_eyelink, write_pro_lab, write_workbook
from tests.data.generated import assert_gaze, grey_frames, prepared, read_all, read_one, write, write_plain, write_video


@pytest.mark.parametrize("write_export", GAZE_WRITERS)
def test_an_export_is_tied_to_the_video_that_it_names(tmp_path, write_export):
    video, export = write_video(tmp_path / "films" / "stim.mp4"), write_export(tmp_path)
    for recording in (read_one(tmp_path), read_gaze_for(video, export)):
        assert_gaze(recording, *SEEN)
        assert (recording.video, recording.subject) == (video, "Ann")


@pytest.mark.parametrize(("unit", "per_ms"), [(" [μs]", 1000), (" [µs]", 1000), ("", 1000), ("", 1)])
def test_pro_labs_unit_is_in_the_header_or_shown_by_the_rate(tmp_path, unit, per_ms):
    write_video(tmp_path / "stim.mp4")
    write_pro_lab(tmp_path, unit, per_ms)
    recording = read_one(tmp_path)
    assert_gaze(recording, *SEEN)
    assert recording.gaze.event.tolist() == [Event.FIXATION, Event.SACCADE] and recording.gaze.dropped == {"lost": 1}


def test_each_persons_trial_is_a_recording_also_in_a_workbook(tmp_path):
    write_video(tmp_path / "stim.mp4")
    export = write_pro_lab(tmp_path, people=("Bo", "../Ann"))
    write_workbook(export.with_suffix(".xlsx"), Data=[line.split("\t") for line in export.read_text().splitlines()])
    export.unlink()
    write(tmp_path / "stim.labels.csv", "start_s,end_s,label", "0,1,pour")
    shards = prepared(tmp_path).shards
    assert [shard.name for shard in shards] == ["Study Data export/Bo-Rec Bo", "Study Data export/_Ann-Rec .._Ann"]
    assert all(shard.has_labels and shard.facts["samples"] == 2 for shard in shards)


def test_without_its_video_a_trial_is_gaze_on_the_screen_until_the_sheet_ties_them(tmp_path):
    export, video = write_pro_lab(tmp_path), write_video(tmp_path / "films" / "other.mp4")
    recording = read_one(tmp_path)
    assert_gaze(recording, SEEN[0], [[700 / 1920, 800 / 1080], [0.5, 0.5]])
    assert recording.video is None and recording.aspect == 16 / 9 and "video_file" in recording.remarks[0]
    write(tmp_path / "recordings.csv", "name,video_file,time_offset_s", rf"{export.stem},films\other.mp4,0.5")
    recording = read_one(tmp_path)
    assert_gaze(recording, [0.6, 0.7], SEEN[1])
    assert recording.video == video


def test_a_screen_recording_keeps_the_whole_recording_on_its_clock(tmp_path):
    write_pro_lab(tmp_path)
    write_video(tmp_path / "Rec Ann.mp4", 20)
    recording = read_one(tmp_path)
    assert_gaze(recording, [0.9, 1.1, 1.2], np.array([[10, 20], [700, 800], [960, 540]]) / (1920, 1080))
    assert "taken to start with it" in recording.remarks[0]


def test_one_scene_video_is_not_given_to_two_wearers(tmp_path):
    write_video(tmp_path / "videos" / "scenevideo.mp4")
    header = "Recording timestamp|Gaze point X|Gaze point Y|Recording media name"
    write(tmp_path / "ann.tsv", *tabbed(header, "100|16|36|scenevideo.mp4", "200|32|24|scenevideo.mp4"))
    assert_gaze(read_one(tmp_path), *SEEN)
    write(tmp_path / "bo.tsv", *tabbed(header, "100|9|8|scenevideo.mp4"))
    with pytest.raises(GazecastError, match="could be the video of bo or ann"):
        read_all(tmp_path)


def test_a_stimulus_is_fitted_to_the_screen_unless_the_sheet_places_it(tmp_path):
    export = exported.write_imotions_7(tmp_path)
    write_video(tmp_path / "stim.mp4", grey_frames(10, (48, 48)))
    recording = read_one(tmp_path)
    assert_gaze(recording, SEEN[0], [[120 / 720, 0.75], [0.5, 0.5]])
    assert "fitted" in recording.notes[0]
    write(tmp_path / "recordings.csv", "name,left_px,top_px,width_px,height_px", f"{export.stem},80,140,400,400")
    assert_gaze(read_one(tmp_path), SEEN[0], [[0.4, 1], [1, 0.55]])


def test_pixels_without_any_size_ask_for_one(tmp_path):
    exported.write_imotions_9(tmp_path)
    with pytest.raises(GazecastError, match=r"001_Ann\.csv: iMotions.* export.*gaze_size="):
        read_one(tmp_path)
    assert_gaze(read_one(tmp_path, gaze_size="64x48"), *SEEN)


def test_smis_clock_is_held_to_the_times_of_the_frames(tmp_path):
    header = (
        "RecordingTime [ms]|Point of Regard Binocular X [px]|Point of Regard Binocular Y [px]|Video Time [h:m:s:ms]"
    )
    rows = (f"{20 * row}|9|8|00:01:{row // 50:02}:{row % 50 * 20:03}" for row in range(200))
    write(tmp_path / "late.txt", *tabbed(header, *rows))
    np.testing.assert_allclose(read_one(tmp_path, gaze_size="64x48").gaze.time_s, 60 + np.arange(200) / 50)


def test_an_export_that_was_converted_is_not_read_again(tmp_path):
    export = write_pro_lab(tmp_path)
    write_plain(tmp_path, "stim")
    assert list(read_all(tmp_path)) == ["stim"] and "from another file" in survey(tmp_path, {}).unused[export.name]


def test_a_damaged_export_can_be_skipped_and_is_then_named(tmp_path):
    write_plain(tmp_path)
    write(tmp_path / "g.tsv", *tabbed("Recording timestamp|Fixation point X|Fixation point Y", "1|2"))
    with pytest.raises(GazecastError, match="Tobii Pro Lab export that lacks the gaze point columns"):
        prepared(tmp_path)
    assert "1 file of the data (g.tsv)" in prepared(tmp_path, skip_bad=True).remarks[0]


def test_eyelinks_blocks_are_trials_without_a_video(tmp_path):
    write_eyelink(tmp_path, messages=False, blocks=2)
    recordings = read_all(tmp_path)
    assert list(recordings) == ["Ann/trial1", "Ann/trial2"]
    assert_gaze(recordings["Ann/trial2"], [0.6, 0.7], [[48 / 128, 60 / 96], [0.5, 0.5]])


OWN = ("who;clip;t;gx;gy;ok", "Ann;stim;100;-16;-12;1", "Ann;stim;150;5;5;0", "Ann;stim;200;0;0;1")
KEYS = {"time": "t", "time_unit": "ms", "x": "gx", "y": "gy", "origin": "center", "valid": "ok=1"}
KEYS |= {"subject": "who", "stimulus": "clip"}


@pytest.mark.parametrize("as_yaml", [False, True])
def test_users_describe_their_own_table(tmp_path, as_yaml):
    write(tmp_path / "looks.csv", *OWN)
    write_video(tmp_path / "stim.mp4")
    if as_yaml:
        write(tmp_path / "columns.yaml", "gaze:", *(f"  {key}: {value}" for key, value in KEYS.items()))
    recording = read_one(tmp_path, **{f"gaze_{key}": value for key, value in KEYS.items() if not as_yaml})
    assert_gaze(recording, *SEEN)
    assert recording.subject == "Ann"


def test_a_table_of_several_viewers_may_be_named_after_their_video(tmp_path):
    write(tmp_path / "stim.csv", *OWN, "Bo;stim;100;5;5;1")
    video = write_video(tmp_path / "stim.mp4")
    recordings = read_all(tmp_path, **{f"gaze_{key}": value for key, value in KEYS.items() if key != "stimulus"})
    assert {name: recording.video for name, recording in recordings.items()} == {"stim/Ann": video, "stim/Bo": video}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": "gaze x"}, "no table fits"),
        ({"valid": "good=1"}, "lacks the column for gaze valid"),
        ({"valid": "ok"}, "a rule is COLUMN=VALUE"),
        ({"time_unit": "none"}, "does not name its unit"),
        ({"origin": "middle"}, "choose from top-left"),
        ({"size": "large"}, "lacks the column for gaze size"),
        ({"orign": "center"}, "did you mean gaze_origin"),
    ],
)
def test_a_wrong_description_is_refused(tmp_path, change, cause):
    write(tmp_path / "looks.csv", *OWN)
    write_video(tmp_path / "stim.mp4")
    with pytest.raises(GazecastError, match=cause):
        read_one(tmp_path, **{f"gaze_{key}": value for key, value in (KEYS | change).items()})


@given(st.permutations([(trial, step) for trial in "ab" for step in range(4)]))
def test_trials_start_at_their_first_sample_in_any_order_of_rows(tmp_path_factory, rows):
    lines = (f"{trial},{ord(trial) + step / 4},0.{step + 1},0.25" for trial, step in rows)
    folder = write(tmp_path_factory.mktemp("trials") / "t.csv", "trial,t_s,u,v", *lines).parent
    keys = {"time": "t_s", "x": "u", "y": "v", "unit": "norm", "trial": "trial", "time_from": "first-row"}
    recordings = read_all(folder, **{f"gaze_{key}": value for key, value in keys.items()}, gaze_origin="bottom-left")
    assert list(recordings) == ["t/a", "t/b"]
    assert_gaze(recordings["t/b"], np.arange(4) / 4, [[(step + 1) / 10, 0.75] for step in range(4)])
