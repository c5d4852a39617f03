"""The readers on files from the real devices and data sets."""

import tarfile

import numpy as np
import pytest

from gazecast.core.errors import GazecastError
from gazecast.data.formats import read_gaze_for
from gazecast.data.formats.boris import read_boris
from gazecast.data.formats.elan import read_elan
from gazecast.data.recording import Span
from tests.data.generated import read_all, read_one, write


def test_egtea(real_data, tmp_path):
    with tarfile.open(real_data / "egtea.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    recordings = read_all(tmp_path)
    assert len(recordings) == 37 and len({recording.subject for recording in recordings.values()}) == 6
    assert "frame counter jumps" in recordings["OP03-R01-PastaSalad"].gaze.dropped
    late = {
        name[:8] for name, recording in recordings.items() if recording.segments[-1].end_s > recording.duration_s + 1
    }
    assert late == {"OP01-R06", "OP03-R01", "OP03-R07"}


def test_begaze_3_4(real_data):
    for recording in read_all(real_data / "formats/begaze-3.4").values():
        assert len(recording.gaze.time_s) + sum(recording.gaze.dropped.values()) == 2000
        assert recording.gaze.dropped["blink"] and recording.duration_s == pytest.approx(2000 / 30, abs=0.2)


def test_ost(real_data):
    recordings = read_all(real_data / "ost").values()
    assert len(recordings) == 56 and sum(len(recording.segments) for recording in recordings) == 452 - 3
    assert sum(len(recording.segments) for recording in recordings if recording.split == "test") == 43


@pytest.mark.parametrize(("folder", "count", "observers"), [("gtea-clips", 5, 1), ("hevc-eye/BQMall.mp4", 1, 32)])
def test_plain_folders(real_data, folder, count, observers):
    recordings = read_all(real_data / folder).values()
    assert [len(recording.gaze.observers) for recording in recordings] == [observers] * count
    assert all(recording.video and recording.split for recording in recordings)


def test_tobii_glasses_3(real_data):
    folder = real_data / "tobii-g3/office"
    gaze = read_gaze_for(folder / "scenevideo.mp4", folder / "gazedata.gz").gaze
    np.testing.assert_array_equal(gaze.xy, read_one(folder.parent).gaze.xy)
    assert np.median(np.diff(gaze.time_s)) == pytest.approx(1 / 50, abs=1e-3)


@pytest.mark.parametrize(("folder", "first_gaze_s"), [("tobii-g2", -0.96), ("pupil-cloud", 0.69)])
def test_gaze_does_not_start_with_the_video(real_data, folder, first_gaze_s):
    assert read_one(real_data / "formats" / folder).gaze.time_s[0] == pytest.approx(first_gaze_s, abs=0.01)


def test_neon_native(real_data):
    demo, *parts = read_all(real_data / "formats/neon-native").values()
    assert demo.gaze.dropped["blink"] and set(demo.gaze.event) >= {1, 2}
    assert [part.duration_s for part in parts] == pytest.approx([4.7, 8.1, 18.0], abs=0.1)
    assert parts[2].gaze.time_s[0] > 53.0 - 43.2


def test_pupil_core(real_data):
    folder = real_data / "formats/pupil-core/recording"
    exported, native = read_one(folder), read_one(folder / "gaze.pldata")
    np.testing.assert_allclose(native.gaze.xy[-len(exported.gaze.xy) :], exported.gaze.xy, atol=1e-6)
    assert exported.fov_deg == pytest.approx((103, 54), abs=4)


def test_ego4d(real_data):
    gaze = read_one(real_data / "formats/ego4d").gaze
    assert (len(gaze.time_s), gaze.time_s[0]) == (9, 0) and gaze.xy[0] == pytest.approx((0.4423, 0.5597), abs=1e-4)


def test_boris(real_data, tmp_path):
    path, video = real_data / "formats/boris/aggregated.tsv", tmp_path / "video_test_25fps_180s.mp4"
    with pytest.raises(GazecastError, match="across several videos"):
        read_boris(path, video, None, "No focal subject")
    first_video = write(tmp_path / "a.tsv", *(line for line in path.read_text().splitlines() if "360s" not in line))
    assert read_boris(first_video, video, None, "No focal subject").spans[0] == Span(1.8, 8.125, "s")


def test_elan(real_data):
    path = real_data / "formats/elan/sample_3.0.eaf"
    assert read_elan(path, "text").spans[0].label == "The quick brown fox 001"
    assert read_elan(path, "words-symsub").spans[0][:2] == read_elan(path, "text").spans[0][:2]


@pytest.mark.parametrize(
    ("name", "reason"), [("aria_mps_angles_only", "angles"), ("pupil_marker_mapper_gaze", "surface")]
)
def test_look_alikes(real_data, name, reason):
    with pytest.raises(GazecastError, match=f"holds .*{reason}"):
        read_one(real_data / f"formats/look-alikes/{name}.csv")
