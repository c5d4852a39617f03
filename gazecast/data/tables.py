"""Reading tables as people and spreadsheets save them."""

import codecs
import csv
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gazecast.core.csv_files import FORMULA_START
from gazecast.core.errors import GazecastError
from gazecast.data import workbooks
from gazecast.data.files import cached_until_changed

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *workbooks.SUFFIXES)
SHEET_COLUMN = "(sheet)"  # in a table from a workbook, the name of each row's sheet
_DELIMITERS = ",;\t|"
_MAX_PREAMBLE_LINES = 100
_MAX_PREAMBLE_CHARACTERS = 1 << 16
_MISSING = ("", "-", "nan", "na", "n/a", "#n/a", "null", "none")
_NOT_UTF8 = "not UTF-8 text; save it as CSV UTF-8"
_GROUPED = r"^-?[1-9]\d{{0,2}}[{}]\d{{3}}$"
_MANY_CELLS = 50
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]?\d)(?:[.,](\d+)|:(\d{3}))?")

HeaderTest = Callable[[Set[str]], bool]
Header = tuple[int, str, list[str]]  # its line, its delimiter, and the column keys


def column_key(name: str) -> str:
    """A header as readers ask for it: `Time (ms)`, `time [ms]` and `time_ms` are one column."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def spelt_twice(names: Iterable[str]) -> tuple[str, str] | None:
    """Two spellings of what must be one name, if there are any."""
    seen: dict[str, str] = {}
    for name in sorted(set(names)):
        other = seen.setdefault(" ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split()), name)
        if other != name:
            return other, name
    return None


@dataclass(frozen=True)
class TextTable:
    path: Path
    columns: dict[str, pa.ChunkedArray]
    delimiter: str = ","
    ignored: tuple[str, ...] = ()  # the file's other columns

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def text(self, column: str) -> list[str]:
        distinct, codes = self.codes(column)
        return list(np.array(distinct, object)[codes])

    def codes(self, column: str) -> tuple[list[str], np.ndarray]:
        """A column's distinct texts, and which of them each row has."""
        cells = self.columns[column].combine_chunks().dictionary_encode()
        code_of: dict[str, int] = {}
        codes = [code_of.setdefault(plain_text(cell), len(code_of)) for cell in cells.dictionary.to_pylist()]
        return list(code_of), np.array(codes, np.int64)[cells.indices.to_numpy()]

    def names(self, column: str) -> list[str]:
        """Text that identifies people. Two spellings of one name would count as two of them, and are refused."""
        self.require_one_spelling(column)
        return self.text(column)

    def require_one_spelling(self, column: str) -> None:
        if twice := spelt_twice(self.codes(column)[0]):
            raise GazecastError(
                f"{self.path}: column {column} has {twice[0]!r} and {twice[1]!r}; spell each name one way"
            )

    def holds(self, column: str, *values: str) -> np.ndarray:
        """Whether each cell is one of the lower-case `values`."""
        return np.asarray(pc.is_in(pc.utf8_lower(self.columns[column]), pa.array(values)).to_numpy())

    def filled(self, column: str) -> np.ndarray:
        return ~self.holds(column, *_MISSING)

    def where(self, keep: np.ndarray) -> "TextTable":
        return replace(self, columns={key: cells.filter(keep) for key, cells in self.columns.items()})

    def taken(self, rows: np.ndarray) -> "TextTable":
        return replace(self, columns={key: cells.take(rows) for key, cells in self.columns.items()})

    def rows(self, first: int, end: int) -> "TextTable":
        return replace(self, columns={key: cells[first:end] for key, cells in self.columns.items()})

    def repeats_header(self, column: str) -> np.ndarray:
        """Whether each row is the header again, as where files were joined."""
        cells = self.columns[column]
        words = pc.unique(cells.filter(pc.match_substring_regex(cells, r"^\pL"))).to_pylist()
        return self.holds(column, "\0", *(word.lower() for word in words if column_key(word) == column))

    def clock_times(self, column: str) -> np.ndarray:
        """`1:05.5`, `0:01:05,5` or `0:01:05:500` in seconds, with NaN where a cell is blank."""
        cells, codes = self.codes(column)
        seconds = np.full(len(cells), np.nan)
        for index, cell in enumerate(cells):
            if match := _CLOCK.fullmatch(cell):
                whole = 3600 * int(match[1] or 0) + 60 * int(match[2]) + int(match[3])
                seconds[index] = float(f"{whole}.{match[4] or match[5] or 0}")
            elif cell.lower() not in _MISSING:
                raise GazecastError(
                    f"{self.path}: column {column} holds {cell[:60]!r}, which is not H:MM:SS.sss or M:SS"
                )
        return seconds[codes]

    def numbers(self, column: str) -> np.ndarray:
        """A column as float64, with NaN where it is blank."""
        for mark in ",.":
            self._refuse_thousands(column, mark)
        return self._cast(column, pa.float64(), "a number", _as_decimals)

    def integers(self, column: str) -> np.ndarray:
        """A column as int64, for nanosecond stamps that float64 would round."""
        wanted = "a whole number; a spreadsheet may have rounded it, so use the file as it was exported"
        return self._cast(column, pa.int64(), wanted, lambda cells: cells)

    def _cast(self, column: str, kind: pa.DataType, wanted: str, respell: Callable[[pa.Array], pa.Array]) -> np.ndarray:
        """Convert a chunk at a time, which keeps the copies small."""
        values, row = np.empty(len(self), np.int64 if kind == pa.int64() else np.float64), 0
        for chunk in self.columns[column].chunks:
            cells = respell(chunk)
            try:
                values[row : row + len(cells)] = cells.cast(kind).to_numpy()
            except pa.ArrowInvalid as error:
                bad = next(index for index, cell in enumerate(cells) if not _converts(cell, kind))
                shown = f"{chunk[bad].as_py()[:60]!r} in data row {row + bad + 1}"
                raise GazecastError(f"{self.path}: column {column} holds {shown}, which is not {wanted}") from error
            row += len(cells)
        return values

    def _refuse_thousands(self, column: str, mark: str) -> None:
        """`1,234` or `1.234` is a decimal only where other cells say so, or else the delimiter."""
        other = "," if mark == "." else "."
        cells = self.columns[column]
        marked = cells.filter(pc.match_substring(cells, mark))
        if not len(marked) or not pc.all(pc.match_substring_regex(marked, _GROUPED.format(mark))).as_py():
            return
        is_usual = (mark == ",") == (self.delimiter == ";")
        is_mixed = pc.any(pc.match_substring(cells, other)).as_py()
        # Decimals that always have three digits would have them on 983 too.
        is_uneven = len(marked) >= _MANY_CELLS and pc.any(pc.match_substring_regex(cells, r"^-?[1-9]\d*$")).as_py()
        if is_mixed or is_uneven or not (self._has_decimals(mark) or (is_usual and not self._has_decimals(other))):
            raise GazecastError(
                f"{self.path}: in column {column}, {marked[0].as_py()!r} could be a decimal or have a thousands "
                "separator; save the numbers with decimal points, commas between cells and no thousands separators"
            )

    def _has_decimals(self, mark: str) -> bool:
        numbers = (
            cells.filter(pc.match_substring_regex(cells, rf"^-?\d*[{mark}]\d+$")) for cells in self.columns.values()
        )
        return any(pc.all(pc.match_substring_regex(cells, _GROUPED.format(mark))).as_py() is False for cells in numbers)


def read_columns(path: Path, required: Collection[str], optional: Collection[str] = (), aside: str = "") -> TextTable:
    """Read a table that has all the `required` columns."""
    return read_table(path, set(required).issubset, ", ".join(required), (*required, *optional), aside)


def read_table(path: Path, is_header: HeaderTest, expected: str, wanted: Collection[str], aside: str = "") -> TextTable:
    """Read the `wanted` columns below the first line whose column keys satisfy `is_header`, in any sheet of a workbook.

    Rows of another length than the header are an error, unless they are empty, a comment, or contain `aside`.
    """
    if not workbooks.is_workbook(path):
        found = _header_among(_headers(path), is_header)
        tables = [_read_below(path, path, found, wanted, aside)] if found else []
    else:
        tables = []
        for name, text in workbooks.whole_sheets_of(path).items():
            if found := _header_among(_possible_headers(text.split("\n", _MAX_PREAMBLE_LINES)[:-1]), is_header):
                table = _read_below(path, pa.BufferReader(text.encode()), found, wanted, aside)
                names = pa.chunked_array([pa.repeat(name, len(table))])
                tables.append(replace(table, columns=table.columns | {SHEET_COLUMN: names}))
    if not tables:
        cause = unreadable_as_text(path) or f"its first line is {_first_line(path)[:100]!r}"
        raise GazecastError(f"{path}: expected the columns {expected}, but {cause}")
    return _joined(tables)


def _joined(tables: list[TextTable]) -> TextTable:
    """The sheets of a workbook, one below the other."""
    joined = pa.concat_tables([pa.table(table.columns) for table in tables], promote_options="default")
    return replace(tables[0], columns={key: joined[key].fill_null("") for key in joined.column_names})


def _read_below(
    path: Path, content: Path | pa.BufferReader, found: Header, wanted: Collection[str], aside: str
) -> TextTable:
    skipped, delimiter, header = found
    kept = {key: str(place) for place, key in enumerate(header) if key in wanted}
    if repeated := [key for key in kept if header.count(key) > 1]:
        raise GazecastError(f"{path}: two columns are named {repeated[0]}")

    def on_uneven_row(row: pyarrow.csv.InvalidRow) -> str:
        text = row.text.strip(f" \t\x1a{delimiter}")
        return "skip" if not text or text.startswith("#") or (aside and aside in text) else "error"

    try:
        if content is path:
            _check_utf8(path, skipped)
        batches = pyarrow.csv.open_csv(
            content,
            pyarrow.csv.ReadOptions(skip_rows=skipped, column_names=[str(place) for place in range(len(header))]),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_uneven_row),
            pyarrow.csv.ConvertOptions(
                include_columns=list(kept.values()), column_types=dict.fromkeys(kept.values(), pa.string())
            ),
        )
        table = pa.Table.from_batches(map(_tidied, batches), batches.schema).slice(1)
    except UnicodeDecodeError as error:
        raise GazecastError(f"{path}: {_NOT_UTF8}") from error
    except (OSError, pa.ArrowInvalid) as error:
        raise GazecastError(f"{path}: {error}") from error
    ignored = tuple(key for key in header if key and key not in kept)
    return TextTable(path, {key: table[place] for key, place in kept.items()}, delimiter, ignored)


def _tidied(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Without the spaces around cells, and without empty rows."""
    columns = [pc.utf8_trim_whitespace(cells) for cells in batch.columns]
    filled = reduce(pc.or_, (pc.not_equal(cells, "") for cells in columns))
    return pa.record_batch(columns, schema=batch.schema).filter(filled)


def has_header(path: Path, is_header: HeaderTest, word: str = "") -> bool:
    """Whether a line near the top of any file is such a header. A `word` that it must contain speeds the search."""
    candidates = _possible_headers(first_lines(path), word) if word else _headers(path)
    return _header_among(candidates, is_header) is not None


def header_of(path: Path, is_header: HeaderTest) -> list[str] | None:
    """The column keys of such a header, in order."""
    found = _header_among(_headers(path), is_header)
    return found[2] if found else None


def column_names(path: Path, is_header: HeaderTest) -> dict[str, str]:
    """Each column of such a header as the file spells it, by its key."""
    number, delimiter, keys = _header_among(_headers(path), is_header) or (0, ",", [])
    names = next(csv.reader([first_lines(path)[number]], delimiter=delimiter))
    return {key: plain_text(name.strip()) for key, name in zip(keys, names, strict=False)}


@cached_until_changed(8)
def first_lines(path: Path) -> list[str]:
    """Of a text file, or of each sheet of a workbook. One that cannot be opened has none."""
    try:
        if workbooks.is_workbook(path):
            return "".join(workbooks.sheets_of(path, _MAX_PREAMBLE_LINES).values()).split("\n")
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_MAX_PREAMBLE_CHARACTERS).split("\n")[:_MAX_PREAMBLE_LINES]
    except (GazecastError, OSError):
        return []


def _check_utf8(path: Path, skipped_lines: int) -> None:
    """pyarrow would print a traceback for other bytes in an uneven row."""
    with path.open("rb") as file:
        deque(islice(file, skipped_lines), maxlen=0)
        deque(codecs.iterdecode(iter(lambda: file.read(1 << 20), b""), "utf-8"), maxlen=0)


def _as_decimals(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(_MISSING)), "nan", pc.replace_substring(cells, ",", "."))


def _converts(cell: pa.Scalar, kind: pa.DataType) -> bool:
    try:
        cell.cast(kind)
    except pa.ArrowInvalid:
        return False
    return True


def plain_text(cell: str) -> str:
    """A cell as it looks, without the apostrophe that keeps a spreadsheet from running it as a formula."""
    text = unicodedata.normalize("NFC", cell).replace("\xa0", " ").rstrip("\0")
    return re.sub(f"^'(?={FORMULA_START})", "", text)


def _header_among(candidates: Iterable[Header], is_header: HeaderTest) -> Header | None:
    return next((candidate for candidate in candidates if is_header(set(candidate[2]))), None)


@cached_until_changed(8)
def _headers(path: Path) -> list[Header]:
    return list(_possible_headers(first_lines(path)))


def _possible_headers(first: list[str], word: str = "") -> Iterator[Header]:
    """Every line that could be the header, with every delimiter."""
    lines = [(number, line) for number, line in enumerate(first) if word in line.lower()]
    lines = [(number, line[:_MAX_PREAMBLE_CHARACTERS]) for number, line in lines if re.search(r"[^\W\d]", line)]
    for number, line in lines:
        for delimiter in _DELIMITERS:
            if delimiter in line:
                yield number, delimiter, [column_key(name) for name in next(csv.reader([line], delimiter=delimiter))]
    for number, line in lines:  # a table of one column
        yield number, ",", [column_key(line)]


def unreadable_as_text(path: Path) -> str | None:
    """Why nothing can be seen in a file, if that is so."""
    line = _first_line(path)
    if not line:
        return "the file is empty" if first_lines(path) else "it is damaged, or cannot be opened"
    return f"it is {_NOT_UTF8}" if "\0" in line or "\ufffd" in line else None


def _first_line(path: Path) -> str:
    return next((line.strip() for line in first_lines(path) if line.strip()), "")
