import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from gazecast.core.errors import GazecastError
from gazecast.data.formats import egtea, read_gaze_for
from gazecast.data.recording import Event, Span
from tests.data.generated import assert_gaze, grey_frames, read_all, read_one, write, write_images, write_video

SESSION = "OP01-R01-PastaSalad"
TRAINING_CLIP, TEST_CLIP = f"{SESSION}-250-750-F000000-F000023", f"{SESSION}-625-1375-F000012-F000035"


def write_begaze(path, rows, eye="L"):
    """Rows of x, y, frame and event."""
    columns = ["Time", "Type", f"{eye} POR X [px]", f"{eye} POR Y [px]", "Frame", "Aux1", f"{eye} Event Info"]
    samples = [f"7\tSMP\t{x}\t{y}\t{frame}\t\t{event}\r" for x, y, frame, event in rows]
    header = ["## [BeGaze]", "## Calibration Area:\t1280\t960", "\t".join(columns), "7\tMSG\t# Message: start"]
    return write(path, *header, *samples)


@pytest.fixture
def egtea_folder(tmp_path):
    write_begaze(tmp_path / "gaze_data" / f"{SESSION}.txt", [(10 + frame, 480, frame, "-") for frame in range(48)])
    labels = tmp_path / "action_annotation"
    write(labels / "action_idx.txt", "Inspect/Read recipe 1", "Take cup,bowl 2")
    write(labels / "train_split1.txt", f"{TRAINING_CLIP} 1 1 1")
    write(labels / "test_split1.txt", f'"{TEST_CLIP} 2 3 4 5"')
    write(labels / "train_split2.txt", f"{TEST_CLIP} 2 3 4 5")
    return tmp_path


def test_begaze_is_timed_by_its_frame_counter_and_cleaned(tmp_path):
    rows = [
        (320, 240, 0, "Fixation"),
        ("0.00", "0.00", 1, "-"),
        (640, 480, 2, "Blink"),
        (2e6, 480, 3, "Fixation"),
        (640, 480, 106, "-"),
        (960, 720, 6, "Saccade"),
    ]
    recording = read_one(write_begaze(tmp_path / f"{SESSION}.txt", rows))
    assert_gaze(recording, [0, 0.25], [[0.25, 0.25], [0.75, 0.75]])
    assert recording.gaze.event.tolist() == [Event.FIXATION, Event.SACCADE]
    assert recording.gaze.dropped == {"blink": 1, "frame counter jumps": 1, "lost": 1, "off the frame": 1}
    assert (recording.subject, recording.task, recording.duration_s) == ("OP01", "PastaSalad", 7 / 24)


def test_the_newer_begaze_layout_counts_frames_as_a_timecode(tmp_path):
    rows = [("NaN", "NaN", "00:00:00:00", "-"), (320, 240, "00:01:02:12", "Fixation")]
    recording = read_one(write_begaze(tmp_path / "P16-r03-BaconAndEggs-GazeData.txt", rows, "B"))
    assert_gaze(recording, [62.5], [[0.25, 0.25]])
    assert recording.name == "P16-r03-BaconAndEggs"


@pytest.mark.parametrize("video_fps", [None, 30, 15])
@pytest.mark.parametrize("is_timecode", [False, True])
def test_other_begaze_exports_count_at_their_cameras_rate(tmp_path, is_timecode, video_fps):
    frames = [f"00:00:{frame // 30:02}:{frame % 30:02}" if is_timecode else frame for frame in range(90)]
    rows = (f"{7 + round(number / 30e-6)}\tSMP\t240\t540\t{frame}" for number, frame in enumerate(frames))
    above = ("## [BeGaze]", "## Subject:\tAnn", "## Calibration Area:\t960\t720")
    write(tmp_path / "walk Samples.txt", *above, "Time\tType\tB POR X [px]\tB POR Y [px]\tFrame", *rows)
    video = write_video(tmp_path / "walk.avi", 3 * video_fps, video_fps, codec="mpeg4") if video_fps else None
    recording = read_one(tmp_path)
    assert_gaze(recording, np.arange(90) / 30, [[0.25, 0.75]] * 90)
    assert (recording.video, recording.subject, recording.fov_deg, recording.notes) == (video, "Ann", None, ())


def test_an_egtea_session_brings_its_actions_and_the_chosen_split(egtea_folder):
    recording = read_one(egtea_folder)
    assert recording.segments == (
        Span(0.25, 0.75, "Inspect/Read recipe", split="train"),
        Span(0.625, 1.375, "Take cup,bowl", split="test"),
    )
    assert recording.split_spans == (Span(0, 1, "train"), Span(0.5, 1.5, "test"))
    assert "same recordings in training and test" in recording.notes[0]
    assert read_one(egtea_folder, split="2").split_spans == (Span(0.5, 1.5, "train"),)
    with pytest.raises(GazecastError, match="choose from 1, 2, 3"):
        read_one(egtea_folder, split="4")
    with pytest.raises(GazecastError, match=r"train_split3\.txt"):
        read_one(egtea_folder, split="3")


def test_egteas_verbs_and_first_nouns_are_further_tiers(egtea_folder):
    write(egtea_folder / "verb_idx.txt", "Inspect/Read 1", "Take 3")
    write(egtea_folder / "noun_idx.txt", "recipe 1", "cup 4", "bowl 5")
    tested = {span.tier: span[:3] for span in read_one(egtea_folder).segments if span.split == "test"}
    assert tested == {
        "": (0.625, 1.375, "Take cup,bowl"),
        "verb": (0.625, 1.375, "Take"),
        "noun": (0.625, 1.375, "cup"),
    }
    write(egtea_folder / "noun_idx.txt", "recipe 1")
    with pytest.raises(GazecastError, match=r"noun 4 of .* is not in noun_idx\.txt"):
        read_one(egtea_folder)


def test_cropped_clips_are_placed_by_their_frames_and_yield_shared_ones_to_the_test(egtea_folder):
    for clip in (TRAINING_CLIP, TEST_CLIP):
        video = write_video(egtea_folder / "cropped_clips" / SESSION / f"{clip}.mp4", 24, 24)
    training, test = read_all(egtea_folder).values()
    assert (training.split_spans, test.split_spans) == ((Span(0, 0.5, "train"),), (Span(0, 1, "test"),))
    assert test.segments == (Span(0.125, 0.875, "Take cup,bowl", split="test"),)
    for recording in (test, read_gaze_for(video, egtea_folder / "gaze_data" / f"{SESSION}.txt")):
        assert_gaze(recording, np.arange(24) / 24, [[(22 + frame) / 1280, 0.5] for frame in range(24)])


frame_ranges = st.tuples(st.integers(0, 40), st.integers(1, 20)).map(lambda pair: range(pair[0], sum(pair)))


@given(frame_ranges, st.lists(frame_ranges, max_size=4))
def test_a_training_clip_keeps_exactly_the_frames_of_no_test_clip(frames, tested):
    spans = egtea._own_spans(egtea._Clip((), frames, "train"), tested)
    kept = [frames.start + frame for span in spans for frame in range(round(span.start_s * 24), round(span.end_s * 24))]
    assert spans and kept == sorted(set(frames).difference(*tested))


def test_gtea_gaze_plus_has_text_labels_and_may_have_more_gaze_than_video(tmp_path):
    write_begaze(tmp_path / "gaze" / "Ann_Pizza_gaze.txt", [(320, 240, 6, "-"), (320, 240, 30, "-")])
    write_video(tmp_path / "videos" / "Ann_Pizza.avi", 24, 24, codec="mpeg4")
    write(tmp_path / "labels" / "Ann_Pizza.txt", "<take><cup,milk> (7-12) [0]", "", "<cup> (1-20)")
    recording = read_one(tmp_path)
    assert_gaze(recording, [0.25], [[0.25, 0.25]])
    assert (recording.subject, recording.task, recording.gaze.dropped) == ("Ann", "Pizza", {"outside the video": 1})
    assert recording.segments == (Span(0.25, 0.5, "take cup,milk"),)


def test_gtea_gaze_corrects_sequence_8_and_counts_frames_at_15_fps(tmp_path):
    for name in ("002", "008"):
        write(
            tmp_path / "Gaze" / f"{name}-Glasses-Data.tsv", *["1\t2\t3"] * 22, "0\t\t\t", "33\t0\t0\t", "67\t360\t172\t"
        )
    write_images(tmp_path / "png" / "008", grey_frames(3))
    write(tmp_path / "labels" / "008.txt", "<pour><milk> (1-3)")
    second, eighth = read_all(tmp_path).values()
    assert_gaze(second, [0.067], [[360 / 640, 172 / 480]])
    assert_gaze(eighth, [0.067], [[0.5, 0.5]])
    assert (second.split, eighth.split, eighth.segments) == ("test", "train", (Span(0, 0.2, "pour milk"),))
    np.testing.assert_allclose(eighth.frame_times_s * 15, [0, 1, 2])


@pytest.fixture
def ost_folder(tmp_path):
    cells = np.empty((1, 20), object)
    cells[0] = [np.empty((0, 0))] * 20
    cells[0, 2], cells[0, 5] = np.array([[1], [240]], np.uint8), np.array([[-5], [9]], np.int16)
    (tmp_path / "VXY").mkdir()
    for number in (1, 7, 9):
        savemat(tmp_path / "VXY" / f"gaze_{number}.mat", {"vxy": cells})
    savemat(tmp_path / "OStable.mat", {"OStable": np.array([[9, 1, 10], [9, 16, 12]], np.uint16)})
    return tmp_path


def test_ost_counts_from_one_and_keeps_duplicates_in_one_subject(ost_folder):
    _, seventh, ninth = read_all(ost_folder).values()
    assert_gaze(ninth, [0.2], [[0.5 / 640, 239.5 / 480]])
    assert (seventh.split, ninth.split, seventh.subject) == ("test", "train", ninth.subject)
    assert ninth.segments == (Span(0, 1),) and "frame 16 back to 12" in ninth.remarks[0]
    assert ninth.gaze.fixation_centres and "probably duplicates" in ninth.notes[0]


def test_an_ost_video_must_have_the_frames_that_its_gaze_counts(ost_folder):
    video = write_video(ost_folder / "videos" / "A01" / "scene.avi", 20, codec="mpeg4")
    assert read_all(ost_folder)["video01"].video == video
    write_video(video, 48, 24, codec="mpeg4")
    with pytest.raises(GazecastError, match=r"has 48 frames, but gaze_1\.mat counts 20"):
        read_all(ost_folder)


def test_hollywood2_takes_the_letterbox_off_and_keeps_observers_apart(tmp_path):
    clip = "actioncliptest00001"
    write(tmp_path / "samples" / f"001_{clip}.avi.txt", "time a b x y event", "0 1 1 320 352 F", "2000 1 1 320 352 B")
    write(tmp_path / "samples" / f"012_{clip}.avi.txt", "4000\t1\t1\t640\t512\tS", "6000\t1\t1\t640\t100\tF")
    write(tmp_path / "geometry.txt", "0.6 0.475 0.295 1280 1024")
    write(tmp_path / "resolution.txt", f"{clip}.avi 640 320 25.0")
    write(tmp_path / "ClipSets" / "Eat_test.txt", f"{clip}  1")
    write(tmp_path / "ClipSets" / "Run_test.txt", f"{clip} -1")
    recording = read_one(tmp_path)
    assert_gaze(recording, [0, 0.004], [[0.25, 0.25], [0.5, 0.5]])
    assert (recording.gaze.observers, recording.gaze.dropped) == (("001", "012"), {"blink": 1, "off the frame": 1})
    assert (recording.split, [span.label for span in recording.segments]) == ("test", ["Eat"])


def fixation_maps():
    maps = np.zeros((3, 48, 64), np.uint8)
    maps[1, 11, 15] = maps[1, 35, 47] = 255
    return maps


def test_fixation_maps_become_points_in_a_later_shot_too(tmp_path):
    shot = tmp_path / "actioncliptrain00001_2"
    write_images(shot / "images", grey_frames(3), 41, "actioncliptrain00001_")
    write_images(shot / "fixation", fixation_maps(), 41, "actioncliptrain00001_")
    recording = read_one(tmp_path)
    assert_gaze(recording, [1 / 24] * 2, [[15.5 / 64, 11.5 / 48], [47.5 / 64, 35.5 / 48]])
    assert (recording.subject, recording.split, len(recording.gaze.observers)) == ("actioncliptrain00001", "train", 2)


@pytest.mark.parametrize(("clip", "fps"), [("Golf-Swing-Back-005", 24), ("my-clip", 30)])
def test_ucf_sports_maps_are_24_fps_and_an_unknown_rate_is_noted(tmp_path, clip, fps):
    write_images(tmp_path / clip / "fixation", fixation_maps())
    recording = read_one(tmp_path)
    assert recording.duration_s == 3 / fps and any("30 fps" in note for note in recording.notes) == (fps == 30)


def test_dhf1k_pairs_maps_with_videos_and_refuses_blurred_ones(tmp_path):
    write_images(tmp_path / "annotation" / "0601" / "fixation", fixation_maps())
    video = write_video(tmp_path / "video" / "601.AVI", 3, codec="mpeg4")
    recording = read_one(tmp_path)
    assert (recording.video, recording.split, recording.gaze.time_s.tolist()) == (video, "test", [0.1, 0.1])
    write_images(tmp_path / "annotation" / "0601" / "fixation", grey_frames(3))
    with pytest.raises(GazecastError, match="unblurred"):
        read_one(tmp_path)


@pytest.mark.parametrize("suffix", ["csv", "mp4"])
def test_ego4d_has_y_up_and_its_own_clock(tmp_path, suffix):
    header = "component_timestamp_s,canonical_timestamp_s,world_index,confidence,norm_pos_x,norm_pos_y"
    write(
        tmp_path / "gaze" / f"u-1.{suffix}",
        header,
        "9,0.5,10583.0,1.0,0.25,0.25",
        "9,1,0,0,0.5,0.5",
        "9,61,0,1,0.5,0.5",
    )
    write(tmp_path / "gaze" / "manifest.csv", "video_uid,s3_path")
    video = write_video(tmp_path / "full_scale" / "u-1.mp4")
    write_video(tmp_path / "burned_in_gaze" / "u-1.mp4")
    write(tmp_path / "ego4d.json", {"videos": [{"video_uid": "u-1", "fb_participant_id": 0}]})
    write(tmp_path / "test_ego4d_gaze.csv", "u-1/u-1_t0_t5.mp4")
    write(tmp_path / "ego4d_gaze_untracked.csv", "u-1,00:01:00,00:01:05,2")
    recording = read_one(tmp_path)
    assert_gaze(recording, [0.5], [[0.25, 0.75]])
    assert (recording.video, recording.subject, recording.split_spans) == (video, "0", (Span(0, 5, "test"),))
    assert recording.gaze.dropped == {"low confidence": 1, "listed as untracked": 1}


def test_ego_exo4d_counts_samples_at_10_hz_in_the_full_size_picture(tmp_path):
    take = tmp_path / "takes" / "soup_1"
    write(take / "eye_gaze" / "general_eye_gaze_2d.csv", "frame_num,x,y", "0,9,9")
    write(take / "eye_gaze" / "personalized_eye_gaze_2d.csv", "frame_num,x,y", "0,,", "3,352,704")
    write_video(take / "frame_aligned_videos" / "aria01_214-1.mp4")
    small = write_video(take / "frame_aligned_videos" / "downscaled" / "448" / "aria01_214-1.mp4")
    write(tmp_path / "takes.json", [{"take_name": "soup_1", "take_uid": "u", "participant_uid": 5}])
    write(tmp_path / "annotations" / "splits.json", {"take_uid_to_split": {"u": "val"}})
    recording = read_one(tmp_path)
    assert_gaze(recording, [0.3], [[0.25, 0.5]])
    assert (recording.video, recording.subject, recording.split) == (small, "5", "val")
