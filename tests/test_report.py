from gazecast.core.results import Column, Curve, Result, Table
from gazecast.report import terminal
from gazecast.report.files import html, latex


def result_named(name):
    return Result(Table(name, [Column("score", name, ".1f")], [{"name": name, "score": 1.0}]), [name])


def test_text_stays_text_in_pages_and_latex():
    name = "<script>x</script> & 100%_$\\frac$"
    result = result_named(name)
    result.curves.append(Curve(name, name, name, {name: ([0, 1], [0, 1]), "other": ([0], [0])}))
    assert "<script>" not in html(result)
    assert r"\& 100\%\_\$\textbackslash{}frac\$" in latex(result.table)


def test_text_cannot_steer_a_terminal():
    with terminal.console.capture() as capture:
        terminal.show(result_named("\x1b[2J[red]a\r"))
    assert capture.get().count(r"\x1b[2J[red]a\r") == 4
