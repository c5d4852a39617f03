"""A result as files: one self-contained HTML page, and its tables as JSON, CSV and LaTeX."""

import re
from html import escape

from jinja2 import Environment, PackageLoader

from gazecast import __version__
from gazecast.core.csv_files import write_csv
from gazecast.core.outputs import Outputs
from gazecast.core.results import Result, Table, cell_text
from gazecast.report.figures import curve_address, line_colours, picture_address

_LATEX_WORDS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "°": r"$^\circ$"}
_LATEX_WORDS |= {"λ": r"$\lambda$", "±": r"$\pm$", "<": "$<$", ">": "$>$", "[": "{[}", "]": "{]}"}


class Report(Result):
    """A result that renders in a notebook."""

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{escape(html(self))}" sandbox style="width: 100%; height: 40rem; border: 0"></iframe>'


def report_files(outputs: Outputs, stem: str) -> list[str]:
    """Those that are there already."""
    own = re.compile(rf"{stem}(-\d+)?\.(csv|tex)|{stem}\.(json|html)")
    return list(filter(own.fullmatch, outputs.folder.names()))


def publish(result: Result, outputs: Outputs, stem: str = "report") -> str:
    """Write the files in place of an earlier report's, and return the page's address."""
    earlier = report_files(outputs, stem)
    outputs.check(*earlier)
    tables = {stem: result.table} | {f"{stem}-{number}": table for number, table in enumerate(result.more_tables, 2)}
    for name in earlier:
        if name.partition(".")[0] not in tables:
            outputs.delete(name)
    outputs.write(f"{stem}.json", result.to_json())
    for name, table in tables.items():
        with outputs.writing(f"{name}.csv") as path:
            write_csv(path, *_csv_cells(table))
        outputs.write(f"{name}.tex", latex(table))
    outputs.write(f"{stem}.html", html(result))
    return str(outputs.folder.child(f"{stem}.html"))


def html(result: Result) -> str:
    helpers = {"cell_text": cell_text, "curve_address": curve_address, "picture_address": picture_address}
    colours = line_colours((row["name"] for row in result.table.rows), result.curves)
    meanings = _meanings(result)
    return rendered("page.html", result=result, colours=colours, meanings=meanings, version=__version__, **helpers)


def _meanings(result: Result) -> list[dict[str, str]]:
    """For each table, those of its rows and columns that no table before it has explained."""
    known, explained, by_table = result.row_meanings, {""}, []
    for table in (result.table, *result.more_tables):
        names = (row["name"] if row["name"] in known else row["name"].partition("/")[0] for row in table.rows)
        terms = {name: known.get(name, "") for name in names if table.in_terminal}
        terms |= {column.heading: column.meaning for column in table.columns}
        by_table.append({term: meaning for term, meaning in terms.items() if meaning not in explained})
        explained.update(terms.values())
    return by_table


def rendered(template: str, **values: object) -> str:
    templates = Environment(
        loader=PackageLoader("gazecast.report", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template(template).render(values)


def latex(table: Table) -> str:
    def line(cells: list[str]) -> str:
        escaped = (
            re.sub(r"[\\~^°λ±<>\[\]&%$#_{}]", lambda found: _LATEX_WORDS.get(found[0], "\\" + found[0]), cell)
            for cell in cells
        )
        return " & ".join(escaped) + r" \\"

    header = line(["", *(column.heading for column in table.columns)])
    rows = [
        line([row["name"], *(cell_text(row, column, column.interval) for column in table.columns)])
        for row in table.rows
    ]
    begin = rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}"
    return "\n".join(
        [
            f"% {' '.join(table.title.split())}",
            begin,
            r"\hline",
            header,
            r"\hline",
            *rows,
            r"\hline",
            r"\end{tabular}",
            "",
        ]
    )


def _csv_cells(table: Table) -> tuple[list[str], list[list[object]]]:
    keys = ["name", *(column.key for column in table.columns)]
    ranged = [key for key in keys if any(key in row.get("intervals", {}) for row in table.rows)]
    header = keys + [f"{key}_{end}" for key in ranged for end in ("low", "high")]
    rows = [
        [row.get(key) for key in keys]
        + [end for key in ranged for end in row.get("intervals", {}).get(key, (None, None))]
        for row in table.rows
    ]
    return header, rows
