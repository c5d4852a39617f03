"""A cut or garbled file gives a store, or an error that names it, and never anything else."""

import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gazecast.core.errors import GazecastError
from gazecast.data.formats import survey
from gazecast.data.timing import timing_of
from gazecast.data.video.reader import decode, probe
from tests.data.exported import GAZE_WRITERS, boris_rows, tabbed, write_rows, write_workbook
from tests.data.generated import noise_frames, write, write_video
from tests.data.test_data_sets import write_begaze
from tests.data.test_labels import ELAN

EVENTS = boris_rows([("pour", 0.2, 0.5), ("stir", 1, 1.5)], "player #1:stim.mp4;b.mp4", "1.0;2.0")
OTHER_WRITERS = {
    "BeGaze": lambda folder: write_begaze(folder / "stim.txt", [(9, 8, f"00:00:00:0{n}", "-") for n in range(9)]),
    "BORIS": lambda folder: write_rows(folder / "c.tsv", EVENTS),
    "workbook": lambda folder: write_workbook(folder / "c.xlsx", o=EVENTS),
    "table": lambda folder: write(folder / "c.csv", "video,start,end_frame,verb,noun", "stim,0:00.2,5,cut,leek"),
    "ELAN": lambda folder: write(folder / "c.eaf", ELAN.replace("MIME_TYPE", 'MEDIA_URL="stim.mp4" MIME_TYPE')),
    "ELAN text": lambda folder: write(folder / "stim.txt", *tabbed("a||0.2|0.5|0.3|cut", "b||0.2|0.5|0.3|leek")),
    "frames": lambda folder: write(folder / "stim.txt", *["cut"] * 10),
    "description": lambda folder: write(
        write(folder / "stim.csv", "t,u,v", "0.1,9,8").with_name("columns.yaml"),
        "gaze: {time: t, time_unit: s, x: u, y: [v], keep: u!=0, size: 64x48}",
    ),
}
WRITERS = {writer.__name__: writer for writer in GAZE_WRITERS} | OTHER_WRITERS
noises = st.binary(max_size=4) | st.sampled_from([b"\t", b"\n", b'"', b"-", b"1e999", b"9" * 20, b"nan", b":", b"\r"])
damages = st.tuples(st.floats(0, 1), noises, st.sampled_from([0, 1, 8, 10**9]))


def damaged(whole, place, noise, lost):
    at = int(place * len(whole))
    return whole[:at] + noise + whole[at + lost :]


def read_or_refuse(folder):
    try:
        for source in survey(folder, {}).sources:
            recording = source.read()
            assert timing_of(recording).duration_s > 0
            assert ((recording.gaze.xy >= 0) & (recording.gaze.xy <= 1)).all()
            assert all(span.start_s <= span.end_s for span in recording.segments)
    except GazecastError as error:
        assert str(folder) in str(error)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_damaged_table(tmp_path, kind):
    write_video(tmp_path / "stim.mp4")
    path = WRITERS[kind](tmp_path)
    whole = path.read_bytes()

    @given(damages)
    def check(damage):
        path.write_bytes(damaged(whole, *damage))
        read_or_refuse(tmp_path)

    check()


def test_a_workbook_that_is_damaged_inside(tmp_path):
    write_video(tmp_path / "stim.mp4")
    with zipfile.ZipFile(OTHER_WRITERS["workbook"](tmp_path)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}

    @given(st.sampled_from(sorted(parts)), damages)
    def check(part, damage):
        with zipfile.ZipFile(tmp_path / "c.xlsx", "w") as archive:
            for name, content in parts.items():
                archive.writestr(name, damaged(content, *damage) if name == part else content)
        read_or_refuse(tmp_path)

    check()


@pytest.mark.parametrize(("name", "codec"), [("a.MTS", "libx264"), ("a.wmv", "wmv2")])
def test_a_damaged_video(tmp_path, capfd, name, codec):
    whole = write_video(tmp_path / name, noise_frames(5), 25, codec=codec)

    @settings(max_examples=8)
    @given(damages)
    def check(damage):
        path = shutil.copy(whole, whole.with_stem("b"))
        path.write_bytes(damaged(whole.read_bytes(), *damage))
        try:
            count = len(probe(path).frame_times_s)
            assert len(list(decode(path, np.arange(count)))) == count
        except GazecastError as error:
            assert str(path) in str(error)

    check()
    assert capfd.readouterr() == ("", "")
