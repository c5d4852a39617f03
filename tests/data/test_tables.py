import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gazecast.core.csv_files import write_csv
from gazecast.core.errors import GazecastError
from gazecast.data.formats.plain import LABEL_COLUMNS, read_gaze, read_labels
from gazecast.data.formats.sheet import SheetRow
from gazecast.data.tables import read_columns

SAVED_AS = {
    "plain": "time_s,x,y\n0.5,10.5,20\n1,,\n1.5,30,40\n",
    "byte-order mark": "\ufefftime_s,x,y\n0.5,10.5,20\n1,,\n1.5,30,40\n",
    "CRLF": "time_s,x,y\r\n0.5,10.5,20\r\n1,,\r\n1.5,30,40",
    "semicolons and decimal commas": "time_s;x;y\n0,5;10,5;20\n1;;\n1,5;30;40\n",
    "quoted decimal commas": 'time_s,x,y\n"0,5","10,5",20\n1,,\n"1,5",30,40\n',
    "tabs": "time_s\tx\ty\n0.5\t10.5\t20\n1\t\t\n1.5\t30\t40\n",
    "case and spaces": "Time (s), X , Y\n0.5, 10.5, 20\n1, , \n1.5, 30, 40\n",
    "extra columns": ",y,note,x,time_s\n0,20,a,10.5,0.5\n1,,b,,1\n2,40,c,30,1.5\n",
    "title and empty rows": "My study\n\ntime_s,x,y\n0.5,10.5,20\n\n,,\n1,,\n1.5,30,40\n\n",
    "unsorted": "time_s,x,y\n1.5,30,40\n1,,\n0.5,10.5,20\n",
    "NaN and NA": "time_s,x,y\n0.5,10.5,20\n1,NaN,NA\n1.5,30,40\n",
    "zeros": "time_s,x,y\n0.5,10.5,20\n1,0,0\n1.5,30,40\n",
    "milliseconds": "time_ms,x,y\n500,10.5,20\n1000,,\n1500,30,40\n",
}
REFUSED = {
    "time_s,x,y\n0,0.5,0.5\n": "name them x_norm and y_norm",
    'time_ms,x,y\n"1,250",10,20\n': "thousands",
    "time_ms;x;y\n1.250;10,5;20\n": "thousands",
    "time_ms\tx\ty\n1.250\t10,5\t20\n": "thousands",
    "time_ms\tx\ty\n" + "".join(f"{time_ms:,}\t10,5\t20\n" for time_ms in range(983, 2000, 17)): "thousands",
    "time_s,x,y\n0,10,20\n1,left,20\n": "'left' in data row 2",
    "time_s,x,x,y\n0,10,11,20\n": "two columns are named x",
    "time,x,y\n0,10,20\n": "expected the columns",
    "time_s,x,y\n0,10,5,20\n": "Expected 3 columns",
    "frame,x,y\n0.5,10,20\n": "must be whole",
    "frame,x,y\n0,10,20\n": "need the video",
    "time_s,x,y,confidence\n0,10,20,95\n": "from 0 to 1",
    "time_s,x,y,observer\n0,10,20,Bob\n0,10,20,bob\n": "spell each name one way",
    "": "the file is empty",
}


def gaze_in(folder, content):
    path = folder / "a.gaze.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_gaze(path, None, SheetRow(width_px=100, height_px=50))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    gaze = gaze_in(tmp_path, SAVED_AS[form])
    assert gaze.time_s.tolist() == [0.5, 1.5]
    np.testing.assert_allclose(gaze.xy, [[0.105, 0.4], [0.3, 0.8]])
    assert gaze.dropped == {"lost": 1}


@pytest.mark.parametrize("content", REFUSED)
def test_what_is_ambiguous_is_refused_with_the_cause(tmp_path, content):
    with pytest.raises(GazecastError, match=rf"a\.gaze\.csv.*{REFUSED[content]}"):
        gaze_in(tmp_path, content)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_named(tmp_path, encoding):
    with pytest.raises(GazecastError, match="save it as CSV UTF-8"):
        gaze_in(tmp_path, "time_s,x,y,observer\n0,10,20,Zoë\n".encode(encoding))


def test_accents_in_either_unicode_form_are_one_observer(tmp_path):
    assert gaze_in(tmp_path, "time_s,x,y,observer\n0,9,9,Zo\u00eb\n1,9,9,Zoe\u0308\n").observers == ("Zoë",)


@given(st.lists(st.floats(-1e9, 1e9), min_size=1), st.sampled_from([(",", "."), (";", ","), ("\t", ".")]))
def test_numbers_survive_each_dialect(scratch, values, dialect):
    delimiter, mark = dialect
    rows = [f"{value!r}".replace(".", mark) + f"{delimiter}x" for value in values]
    (scratch / "t.csv").write_text("\n".join([f"a{delimiter}b", *rows]))
    assert read_columns(scratch / "t.csv", ("a", "b")).numbers("a").tolist() == values


@given(st.binary(max_size=60) | st.text('0123456789,.;"\n\r-e \0', max_size=60).map(str.encode))
def test_any_bytes_give_valid_gaze_or_one_error(scratch, body):
    try:
        gaze = gaze_in(scratch, b"time_s,x,y\n" + body)
    except GazecastError as error:
        assert "a.gaze.csv" in str(error)
    else:
        assert ((gaze.xy >= 0) & (gaze.xy <= 1)).all() and np.isfinite(gaze.time_s).all()


@given(st.lists(st.text("=+-@'\",;\n\t aé1#").map(str.strip) | st.sampled_from(["NA", "007", "1e5"]), min_size=1))
def test_written_labels_stay_text_and_read_back(scratch, labels):
    path = scratch / "a.labels.csv"
    write_csv(path, LABEL_COLUMNS, ((index, index + 0.5, label) for index, label in enumerate(labels)))
    assert [span.label for span in read_labels(path)] == labels
    with path.open(newline="", encoding="utf-8") as file:
        assert not any(row[2].startswith(tuple("=+-@")) for row in csv.reader(file))


def test_numbers_are_written_as_numbers_and_missing_ones_as_blanks(tmp_path):
    write_csv(tmp_path / "a.csv", "abcd", [(-1, np.float32(0.5), float("nan"), None)])
    assert (tmp_path / "a.csv").read_text().splitlines() == ["a,b,c,d", "-1,0.5,,"]
