import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gazecast.core.errors import GazecastError
from gazecast.data.formats import read_gaze_for, survey
from gazecast.data.formats.lens import field_of_view
from gazecast.data.recording import Event, Span
from tests.data.generated import assert_gaze, index_of, prepared, read_all, read_one, write, write_video

PINHOLE = [[320, 0, 320], [0, 240, 240], [0, 0, 1]]  # 90 degrees each way at 640x480


def ns(*times_ms):
    return [1_685_088_812_484_000_001 + time * 1_000_000 for time in times_ms]


def write_cloud_export(folder, frames_ms=(0, 50, 400, 500)):
    times, header = ns(100, 200, 300, 400), "timestamp [ns],gaze x [px],gaze y [px],worn,fixation id,blink id"
    rows = ["400,900,1.0,1,", "400,900,1.0,,3", "400,900,0,,", "800,600,1,,"]
    write(folder / "gaze.csv", header, *(f"{time},{row}" for time, row in zip(times, rows, strict=True)))
    write(folder / "world_timestamps.csv", "section id,timestamp [ns]", *(f"s,{time}" for time in ns(*frames_ms)))
    names = ["recording.begin", "pour.begin", "clap", "pour.end", "recording.end"]
    events = (f"{time},{name}" for time, name in zip(ns(0, 100, 200, 300, 500), names, strict=True))
    write(folder / "events.csv", "timestamp [ns],name", *events)
    write(folder / "info.json", {"module_serial_number": "1", "wearer_name": "Ann"})


def write_neon_recording(folder):
    for part, start in ((1, 0), (2, 9000)):
        write(folder / "event.txt", "start walk", "end walk")
        np.array(ns(100, 9100)).tofile(folder / "event.time")
        np.array(ns(start, start + 100, start + 200)).tofile(folder / f"Neon Scene Camera v1 ps{part}.time")
        np.array(ns(start, start + 50, start + 100)).tofile(folder / f"gaze ps{part}.time")
        np.array([[400 * part, 900]] * 3, "<f4").tofile(folder / f"gaze ps{part}.raw")
        np.array([255, 0, 255], "u1").tofile(folder / f"worn ps{part}.raw")
    np.array([(4, *ns(90, 150))], "<i4,<i8,<i8").tofile(folder / "blinks ps1.raw")
    write(folder / "wearer.json", {"name": "Ann"})


def write_core_recording(folder):
    write(folder / "user_info.csv", "key,value", "name,Ann")
    np.save(folder / "world_timestamps.npy", [-5, -4.9, -4.8, -4.7])
    samples = [(-4.8, [0.5, 0.5], 1), (-4.9, [0.25, 0.25], 0.9), (-4.85, [0.5, 0.5], 0.2)]
    payloads = (dict(zip(("timestamp", "norm_pos", "confidence"), sample, strict=True)) for sample in samples)
    (folder / "gaze.pldata").write_bytes(b"".join(msgpack.packb(("gaze", msgpack.packb(data))) for data in payloads))
    camera = {"camera_matrix": PINHOLE, "dist_coefs": [[0] * 5], "resolution": [640, 480], "cam_type": "radial"}
    (folder / "world.intrinsics").write_bytes(msgpack.packb({"version": 1, "(640, 480)": camera}))


def write_post_hoc_recording(folder, active=(1, 0, 1)):
    """The first mapper moves the gaze right, the second left, and the third was never calculated."""
    write_core_recording(folder)
    mappings = write(folder / "offline_data" / "gaze-mappings" / "Default_Gaze_Mapper-id2.pldata").parent
    for number, x in enumerate((0.75, 0.125)):
        sample = msgpack.packb({"timestamp": -4.9, "norm_pos": [x, 0.25], "confidence": 1})
        (mappings / f"Mapper-id{number}.pldata").write_bytes(msgpack.packb(("gaze", sample)))
    mappers = [[f"id{n}", "Mapper", "c", [0, 3], [0, 3], 5.0, 0.0, 0.0, on, "", "", ""] for n, on in enumerate(active)]
    (mappings.parent / "gaze_mappers.msgpack").write_bytes(msgpack.packb({"version": 1, "data": mappers}))


def write_invisible_recording(folder):
    write(folder / "wearer.json", {"name": "Ann"})
    np.array(ns(0, 100, 200), "<u8").tofile(folder / "PI world v1 ps1.time")
    np.array(ns(50, 100), "<u8").tofile(folder / "gaze ps1.time")
    np.array([[272, 810]] * 2, "<f4").tofile(folder / "gaze ps1.raw")
    np.array([255, 0], "u1").tofile(folder / "worn ps1.raw")


def write_glasses_2_recording(folder):
    lines = [
        {"ts": 5_500_000, "s": 0, "gp": [0.25, 0.75]},
        {"ts": 4_200_000, "s": 0, "gp": [0.5, 0.5]},
        {"ts": 5_600_000, "s": 1, "gp": [0, 0]},
        {"ts": 5_100_000, "s": 0, "evts": 0, "pd": 3.1},
        {"ts": 5_640_000, "s": 0, "vts": 640_000},
    ]
    for segment in "12":
        write(folder / "segments" / segment / "livedata.json.gz", *lines)
    write(folder / "participant.json", {"pa_info": {"Name": "Ann"}})


def write_glasses_3_recording(folder):
    samples = [{"gaze2d": [0.25, 0.75], "eyeleft": {}}, {}, {"gaze2d": [-0.4, 0.5]}]
    write(folder / "gazedata.gz", *({"type": "gaze", "timestamp": 0.5, "data": data} for data in samples))
    write(folder / "meta" / "participant", {"name": "Ann"})
    write(folder / "recording.g3", {"scenecamera": {"gaze-overlay": True}})


def write_glasses_tools_recording(folder):
    header = "timestamp\ttimestamp_VOR\tframe_idx\tgaze_pos_vid_x\tgaze_pos_vid_y"
    write(folder / "gazeData.tsv", header, "-900\t-880\t0\t9\t9", "80\t100\t1\t160\t360", "90\t110\t1\tnan\tnan")
    write(folder / "frameTimestamps.tsv", "frame_idx\ttimestamp", "0\t0", "1\t100", "2\t200")
    source = {"pathlib.Path": r"D:\card\raw"}
    write(
        folder / "recording_info.json", {"participant": "Ann", "scene_video_file": "v.mp4", "source_directory": source}
    )
    arrays = {"resolution": [640, 480], "cameraMatrix": np.ravel(PINHOLE), "distCoeff": [0] * 5}
    nodes = (f"<{key}><data>{' '.join(map(str, values))}</data></{key}>" for key, values in arrays.items())
    write(folder / "calibration.xml", "<opencv_storage>", *nodes, "</opencv_storage>")


WRITERS = [
    write_cloud_export,
    write_neon_recording,
    write_core_recording,
    write_glasses_2_recording,
    write_glasses_3_recording,
    write_glasses_tools_recording,
    write_post_hoc_recording,
    write_invisible_recording,
]


def test_the_wearer_is_the_subject_on_every_tracker(tmp_path):
    for number, write_recording in enumerate(WRITERS):
        write_recording(tmp_path / str(number))
    recordings = read_all(tmp_path)
    assert list(recordings) == ["0", "1-part1", "1-part2", "2", "3", "3-part2", "4", "5", "6", "7"]
    assert {recording.subject for recording in recordings.values()} == {"Ann"}


@pytest.mark.parametrize("write_recording", WRITERS)
def test_a_damaged_file_gives_valid_gaze_or_one_error(tmp_path, write_recording):
    write_recording(tmp_path)
    files = sorted(path for path in tmp_path.rglob("*") if path.is_file())

    @given(st.sampled_from(files), st.floats(0, 1), st.binary(max_size=4), st.booleans())
    def check(path, place, noise, cut):
        whole = path.read_bytes()
        at = int(place * len(whole))
        path.write_bytes(whole[:at] + noise + (b"" if cut else whole[at + len(noise) :]))
        try:
            for recording in read_all(tmp_path).values():
                assert ((recording.gaze.xy >= 0) & (recording.gaze.xy <= 1)).all()
        except GazecastError as error:
            assert str(tmp_path) in str(error)
        finally:
            path.write_bytes(whole)

    check()


def test_a_cloud_export_drops_blinks_and_pairs_its_events(tmp_path):
    write_cloud_export(tmp_path)
    recording = read_one(tmp_path)
    assert_gaze(recording, [0.1, 0.4], [[0.25, 0.75], [0.5, 0.5]])
    assert recording.gaze.dropped == {"not worn": 1, "blink": 1}
    assert recording.gaze.event.tolist() == [Event.FIXATION, Event.UNKNOWN]
    assert recording.segments == (Span(0.1, 0.3, "pour"),) and "clap" in recording.remarks[0]


def test_the_trackers_frame_stamps_replace_the_videos_and_their_gaps_are_holes(tmp_path):
    write_cloud_export(tmp_path, frames_ms=(0, 100, 200, 1200, 1300, 1400))
    write_video(tmp_path / "section_0.0-1.5.mp4", 5, 30)
    store = prepared(tmp_path)
    assert [index_of(frame) for frame in store.frames().take(np.array([1, 11, 12, 13]))] == [1, 2, 3, 4]
    assert store.shards[0].holes[0][:2] == pytest.approx((0.3, 1.2))
    assert "the video has 5 frames, but 6 frame stamps" in store.shards[0].facts["remarks"]


def test_nanoseconds_that_a_spreadsheet_rounded_are_refused(tmp_path):
    write_cloud_export(tmp_path)
    write(tmp_path / "gaze.csv", "timestamp [ns],gaze x [px],gaze y [px]", "1.68509E+18,400,900")
    with pytest.raises(GazecastError, match="a spreadsheet may have rounded it"):
        read_one(tmp_path)


def test_each_part_of_a_native_neon_recording_stands_alone(tmp_path):
    write_neon_recording(tmp_path)
    first, second = read_all(tmp_path).values()
    assert_gaze(first, [0], [[0.25, 0.75]])
    assert_gaze(second, [0, 0.1], [[0.5, 0.75]] * 2)
    assert first.gaze.dropped == {"not worn": 1, "blink": 1}
    assert second.segments == (Span(0, 0.1, "walk"),)
    videos = [write_video(tmp_path / f"Neon Scene Camera v1 ps{part}.mp4", 3) for part in (1, 2)]
    assert read_gaze_for(videos[1], tmp_path / "gaze ps2.raw").name == second.name


def test_neon_prefers_the_200_hz_stream(tmp_path):
    write_neon_recording(tmp_path)
    np.array(ns(5)).tofile(tmp_path / "gaze_200hz.time")
    np.array([1200, 300], "<f4").tofile(tmp_path / "gaze_200hz.raw")
    assert_gaze(next(iter(read_all(tmp_path).values())), [0.005], [[0.75, 0.25]])


def test_pupil_core_has_y_up_and_rows_out_of_order(tmp_path):
    write_core_recording(tmp_path)
    recording = read_one(tmp_path)
    assert_gaze(recording, [0.1, 0.2], [[0.25, 0.75], [0.5, 0.5]])
    assert recording.gaze.dropped == {"low confidence": 1}
    assert recording.fov_deg == pytest.approx((90, 90), abs=0.2)


@pytest.mark.parametrize("clock", ["gaze_timestamp,world_index", "timestamp,index"])
def test_a_core_export_supplies_the_gaze_but_never_the_video(tmp_path, clock):
    write_core_recording(tmp_path / "r")
    export = tmp_path / "r" / "exports" / "000"
    write(export / "gaze_positions.csv", f"{clock},confidence,norm_pos_x,norm_pos_y", "-4.7,99,1,0.75,0.75")
    write(export / "annotations.csv", "index,timestamp,label,duration", "0,-5,pour,0.25")
    write(export / "world_timestamps.csv", "# timestamps [seconds],pts", "-4.8,0", "-4.7,1")
    write(export / "export_info.csv", "key,value")
    write_video(export / "world.mp4", 2)
    video = write_video(tmp_path / "r" / "world.mp4", 4)
    recording = read_one(tmp_path)
    assert_gaze(recording, [0.3], [[0.75, 0.25]])
    assert (recording.video, recording.segments) == (video, (Span(0, 0.25, "pour"),))
    alone = read_one(export.rename(tmp_path / "alone"))
    assert alone.video is None and "gaze drawn on it" in alone.remarks[0]


def test_glasses_2_are_synced_by_vts_and_not_by_their_first_sample(tmp_path):
    write_glasses_2_recording(tmp_path)
    recording = read_one(tmp_path / "segments" / "1")
    assert_gaze(recording, [-0.8, 0.5], [[0.5, 0.5], [0.25, 0.75]])
    assert (recording.gaze.dropped, recording.subject) == ({"lost": 1}, "Ann")


def test_glasses_3_lose_samples_as_empty_objects(tmp_path):
    write_glasses_3_recording(tmp_path)
    recording = read_one(tmp_path)
    assert_gaze(recording, [0.5], [[0.25, 0.75]])
    assert recording.gaze.dropped == {"lost": 1, "off the frame": 1} and "gaze drawn on them" in recording.notes[0]


def test_glasses_tools_gaze_follows_the_corrected_clock(tmp_path):
    write_glasses_tools_recording(tmp_path)
    assert "video was not copied" in read_one(tmp_path).remarks[0]
    video = write_video(tmp_path / "raw" / "v.mp4", 3)
    recording = read_one(tmp_path)
    assert_gaze(recording, [-0.88, 0.1], [[9 / 640, 9 / 480], [0.25, 0.75]])
    assert recording.video == video and recording.fov_deg == pytest.approx((90, 90), abs=0.2)


def test_a_neon_players_video_is_used_only_without_the_gaze_drawn_on_it(tmp_path):
    write_cloud_export(tmp_path)
    write_video(tmp_path / "world.mp4", 4)
    write(tmp_path / "world.labels.csv", "start_s,end_s,label", "0,1,pour")
    assert read_one(tmp_path).video is None and "gaze drawn on it" in survey(tmp_path, {}).unused["world.mp4"]
    scene = write_video(tmp_path / "scene.mp4", 2)
    write(tmp_path / "scene_timestamps.csv", "timestamp [ns]", *map(str, ns(100, 400)))
    recording = read_one(tmp_path)
    assert recording.video == scene and recording.gaze.time_s.tolist() == [0, 0.3]


def test_a_players_copy_and_its_export_are_no_further_recordings(tmp_path):
    write_invisible_recording(tmp_path / "walk")
    write_core_recording(tmp_path / "walk" / "neon_player")
    write_cloud_export(tmp_path / "export")
    write(tmp_path / "export" / "export_info.csv", "key,value")
    for folder in ("walk", "export"):
        write(tmp_path / folder / "info.json", {"recording_id": "r"})
    assert list(read_all(tmp_path)) == ["walk"]
    assert {"export/gaze.csv", "walk/neon_player/gaze.pldata"} <= survey(tmp_path, {}).unused.keys()


def test_invisibles_phone_recordings_have_its_own_camera(tmp_path):
    write_invisible_recording(tmp_path)
    video = write_video(tmp_path / "PI world v1 ps1.mp4", 3)
    recording = read_one(tmp_path)
    assert_gaze(recording, [0.05], [[0.25, 0.75]])
    assert (recording.video, recording.fov_deg) == (video, (82, 82))


def test_active_post_hoc_gaze_replaces_the_recorded(tmp_path):
    write_post_hoc_recording(tmp_path)
    for path in (tmp_path, tmp_path / "gaze.pldata"):
        assert_gaze(read_one(path), [0.1], [[0.75, 0.75]])
    write_post_hoc_recording(tmp_path, active=(0, 0, 1))
    assert_gaze(read_one(tmp_path), [0.1, 0.2], [[0.25, 0.75], [0.5, 0.5]])


@pytest.mark.parametrize(
    ("gaze", "video"),
    [("gazedata2.gz", "scenevideo2.mp4"), ("gaze/gazedata2.gz", "video/scenevideo2.mp4"), ("ann.gz", "ann.mp4")],
)
def test_renamed_tobii_files_are_known_by_their_content(tmp_path, gaze, video):
    write(tmp_path / gaze, {"type": "gaze", "timestamp": 0.5, "data": {"gaze2d": [0.25, 0.75]}})
    write(tmp_path / "livedata-bo.json.gz", {"ts": 9, "s": 0, "vts": 0}, {"ts": 9, "s": 0, "gp": [0.5, 0.5]})
    videos = {write_video(tmp_path / video), write_video(tmp_path / "fullstream-bo.mp4")}
    assert {recording.video for recording in read_all(tmp_path).values() if len(recording.gaze.xy)} == videos


def test_a_fisheye_sees_one_radian_for_each_focal_length():
    assert field_of_view(PINHOLE, [0] * 4, (640, 480), fisheye=True) == pytest.approx([np.degrees(2)] * 2, abs=0.2)
