import base64
import re
from types import SimpleNamespace

import numpy as np
import pytest

import gazecast
from gazecast.core.results import Column, Curve, Result, Table, verdict_on
from gazecast.evaluation.protocols import PROTOCOLS
from gazecast.evaluation.scoring import Scores
from gazecast.evaluation.verdicts import add_verdict
from gazecast.report import terminal
from gazecast.report.figures import line_colours
from gazecast.report.files import html, latex
from tasks.activity.class_tables import add_classes


def result_named(name):
    return Result(Table(name, [Column("score", name, ".1f")], [{"name": name, "score": 1.0}]), [name])


def test_text_stays_text_in_pages_and_latex():
    name = "<script>x</script> & 100%_$\\frac$"
    result = result_named(name)
    result.data_name, result.summary, result.advice, result.row_meanings = name, [name], name, {name: name}
    result.curves.append(Curve(name, name, name, {name: ([0, 1], [0, 1]), "other": ([0], [0])}))
    assert "<script>" not in html(result)
    assert r"\& 100\%\_\$\textbackslash{}frac\$" in latex(result.table)


def test_text_cannot_steer_a_terminal():
    with terminal.console.capture() as capture:
        terminal.show(result_named("\x1b[2J[red]a\r"))
    assert capture.get().count(r"\x1b[2J[red]a\r") == 4


def test_a_row_has_one_colour_in_all_curves():
    line, result = ([0, 1], [0, 1]), result_named("b")
    result.curves += [Curve("", "", "", {"a": line, "b": line}), Curve("", "", "", {"b": line})]
    colours, page = line_colours(["b"], result.curves), html(result)
    first, second = (base64.b64decode(svg).decode() for svg in re.findall(r"svg\+xml;base64,([^\"]+)", page))
    assert all(colours["b"] in each for each in (page, first, second))
    assert (colours["a"] in first, colours["a"] in second) == (True, False)


@pytest.mark.parametrize(
    ("gain", "interval", "words"),
    [(1, [0.5, 2], "clearly better"), (1, [-1, 2], "not clearly"), (-1, [-2, -0.5], "worse"), (1, None, "perhaps")],
)
def test_a_verdict_says_no_more_than_its_interval(gain, interval, words):
    assert verdict_on(gain, interval).startswith(words)


def test_a_report_opens_with_its_data_and_the_gain_over_no_model(trained, scene):
    result = gazecast.evaluate(trained)
    opening = html(result).partition("<table>")[0]
    assert f"Results on {scene.name}" in opening
    without_past_gaze = max("prior", "center", key=lambda name: result.row(name)["info_gain_bits"])
    for name, baseline in (("model/video", without_past_gaze), ("model/video+gaze", "last-gaze")):
        gain = result.row(name)["info_gain_bits"] - result.row(baseline)["info_gain_bits"]
        assert f"({baseline}): {gain:+z.2f} bits" in opening
    with terminal.console.capture() as capture:
        terminal.show(result)
    assert (capture.get().count("velocity"), "shuffled AUC" in capture.get()) == (1, False)
    assert "shuffled AUC\N{NO-BREAK SPACE}↑" in html(result)


def test_a_verdict_is_against_the_strongest_baseline():
    bits_and_errors = {"prior": (0, 12), "center": (1, 10), "last-gaze": (1.5, 8), "hold": (np.nan, 16)}
    bits_and_errors |= {"velocity": (np.nan, 20), "model/video": (0.5, 11), "model/gaze": (2, 9)}
    sums = {name: np.tile([*own, 1.0], (4, 2, 1)) for name, own in bits_and_errors.items()}
    scores = Scores(PROTOCOLS["dfg"], ["info_gain_bits", "aae_deg"], sums, "recordings", 4)
    rows = [{"name": name, "info_gain_bits": bits, "aae_deg": error} for name, (bits, error) in bits_and_errors.items()]
    add_verdict(result := Result(Table("", [], rows)), scores)
    from_video, from_gaze, point = result.summary
    assert "worse than a bell on the centre (center): -0.50 bits" in from_video
    assert "(last-gaze): +0.50 bits" in from_gaze and "against 8.00° for a map around the latest gaze" in point


def test_of_many_classes_the_commonest_confusions_are_listed():
    segments, result = np.diag(np.arange(1, 101)), result_named("")
    segments[3, 70] = 12
    add_classes(result, {"none": [SimpleNamespace(segments=segments)]}, [f"c{number}" for number in range(100)], "")
    by_class, confusions = result.more_tables
    assert (len(by_class.rows), by_class.rows[0]["name"]) == (100, "c99")
    assert confusions.rows == [{"name": "c3 taken for c70", "segments": 12, "share": 0.75}]
