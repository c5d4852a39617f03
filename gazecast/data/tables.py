"""Reading tables as people and spreadsheets save them."""

import codecs
import csv
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gazecast.core.csv_files import FORMULA_START
from gazecast.core.errors import GazecastError

_DELIMITERS = ",;\t|"
_MAX_PREAMBLE_LINES = 100
_MAX_PREAMBLE_CHARACTERS = 1 << 16
_MISSING = ("", "-", "nan", "na", "n/a", "#n/a", "null", "none")
_NOT_UTF8 = "not UTF-8 text; save it as CSV UTF-8"

HeaderTest = Callable[[Set[str]], bool]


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
        cells = self.columns[column].combine_chunks().dictionary_encode()
        distinct = np.array([_plain_text(cell) for cell in cells.dictionary.to_pylist()], object)
        return list(distinct[cells.indices.to_numpy()])

    def names(self, column: str) -> list[str]:
        """Text that identifies people. Two spellings of one name would count as two of them, and are refused."""
        cells = self.text(column)
        if twice := spelt_twice(cells):
            raise GazecastError(
                f"{self.path}: column {column} has {twice[0]!r} and {twice[1]!r}; spell each name one way"
            )
        return cells

    def holds(self, column: str, *values: str) -> np.ndarray:
        """Whether each cell is one of the lower-case `values`."""
        return np.asarray(pc.is_in(pc.utf8_lower(self.columns[column]), pa.array(values)).to_numpy())

    def filled(self, column: str) -> np.ndarray:
        return ~self.holds(column, *_MISSING)

    def where(self, keep: np.ndarray) -> "TextTable":
        return TextTable(self.path, {key: cells.filter(keep) for key, cells in self.columns.items()}, self.delimiter)

    def numbers(self, column: str) -> np.ndarray:
        """A column as float64, with NaN where it is blank."""
        self._refuse_thousands(column)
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

    def _refuse_thousands(self, column: str) -> None:
        """`1,234` is a decimal only where the delimiter or another cell says so; `1.234` between semicolons too."""
        mark = "." if self.delimiter == ";" else ","
        grouped = rf"^-?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"
        marked = self.columns[column].filter(pc.match_substring(self.columns[column], mark))
        if not len(marked) or not pc.all(pc.match_substring_regex(marked, grouped)).as_py():
            return
        numbers = (
            cells.filter(pc.match_substring_regex(cells, rf"^-?\d*[{mark}]\d+$")) for cells in self.columns.values()
        )
        seen_as_decimal = any(pc.all(pc.match_substring_regex(cells, grouped)).as_py() is False for cells in numbers)
        mixed = pc.any(pc.match_substring(self.columns[column], "," if mark == "." else ".")).as_py()
        if mixed or not seen_as_decimal:
            raise GazecastError(
                f"{self.path}: in column {column}, {marked[0].as_py()!r} could be a decimal or have a thousands "
                "separator; save the numbers with decimal points, commas between cells and no thousands separators"
            )


def read_columns(path: Path, required: Collection[str], optional: Collection[str] = (), aside: str = "") -> TextTable:
    """Read a table that has all the `required` columns."""
    return read_table(path, set(required).issubset, ", ".join(required), (*required, *optional), aside)


def read_table(path: Path, is_header: HeaderTest, expected: str, wanted: Collection[str], aside: str = "") -> TextTable:
    """Read the `wanted` columns below the first line whose column keys satisfy `is_header`.

    Rows of another length than the header are an error, unless they are empty, a comment, or contain `aside`.
    """
    found = next((candidate for candidate in _headers(path) if is_header(set(candidate[2]))), None)
    if found is None:
        raise GazecastError(f"{path}: expected the columns {expected}, but {_describe_start(path)}")
    skipped, delimiter, header = found
    kept = {key: str(place) for place, key in enumerate(header) if key in wanted}
    if repeated := [key for key in kept if header.count(key) > 1]:
        raise GazecastError(f"{path}: two columns are named {repeated[0]}")

    def on_uneven_row(row: pyarrow.csv.InvalidRow) -> str:
        text = row.text.strip(f" \t\x1a{delimiter}")
        return "skip" if not text or text.startswith("#") or (aside and aside in text) else "error"

    try:
        _check_utf8(path, skipped)
        batches = pyarrow.csv.open_csv(
            path,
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
    return any(is_header(set(keys)) for _, _, keys in _headers(path, word))


def first_lines(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_MAX_PREAMBLE_CHARACTERS).split("\n")[:_MAX_PREAMBLE_LINES]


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


def _plain_text(cell: str) -> str:
    """A cell as it looks, without the apostrophe that keeps a spreadsheet from running it as a formula."""
    text = unicodedata.normalize("NFC", cell).replace("\xa0", " ").rstrip("\0")
    return re.sub(f"^'(?={FORMULA_START})", "", text)


def _headers(path: Path, word: str = "") -> Iterator[tuple[int, str, list[str]]]:
    """Every line that could be the header: its number, a delimiter, and the column keys that gives."""
    lines = [(number, line) for number, line in enumerate(first_lines(path)) if word in line.lower()]
    for number, line in lines:
        for delimiter in _DELIMITERS:
            if delimiter in line:
                yield number, delimiter, [column_key(name) for name in next(csv.reader([line], delimiter=delimiter))]
    for number, line in lines:  # a table of one column
        yield number, ",", [column_key(line)]


def _describe_start(path: Path) -> str:
    line = next((line.strip() for line in first_lines(path) if line.strip()), None)
    if line is None:
        return "the file is empty"
    return f"it is {_NOT_UTF8}" if "\0" in line or "\ufffd" in line else f"its first line is {line[:100]!r}"
