"""Excel workbooks, as the CSV text that their sheets would be saved as."""

import csv
import datetime
import io
import warnings
import zipfile
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from gazecast.data.files import MAX_UNPACKED_BYTES, cached_until_changed, parsing

SUFFIXES = (".xlsx", ".xlsm")


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


@cached_until_changed(1)  # one workbook may label many recordings
def whole_sheets_of(path: Path) -> dict[str, str]:
    return sheets_of(path, None)


def sheets_of(path: Path, rows: int | None) -> dict[str, str]:
    """Each sheet by its name, or its first `rows`."""
    import openpyxl

    with parsing(path, "an Excel workbook"), warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB")
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
            return {sheet.title: _as_csv(sheet, rows) for sheet in workbook.worksheets}


def _as_csv(sheet: Any, rows: int | None) -> str:
    sheet.reset_dimensions()  # some programs state them wrongly
    cells = [[_as_text(cell) for cell in row] for row in islice(sheet.iter_rows(), rows)]
    width, text = max(map(len, cells), default=0), io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row + [""] * (width - len(row)) if row else row for row in cells)
    return text.getvalue()


def _as_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if not isinstance(value, datetime.timedelta):
        return "" if value is None else " ".join(str(value).splitlines())
    minutes, seconds = divmod(value.total_seconds(), 60)
    shown = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
    # Excel takes a typed 1:05 for hours and minutes. It is read as it looks.
    return f"{shown}:{seconds:06.3f}" if "s" in cell.number_format.lower() else shown
