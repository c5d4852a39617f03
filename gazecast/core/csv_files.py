"""Writing CSV files in which a spreadsheet takes no text for a formula."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from gazecast.core.storage import replacing

# Text that starts like a formula is written behind an apostrophe. So is such text that already has some in front,
# which lets a reader take exactly one off again.
FORMULA_START = r"'*\s*[=+\-@]"
_needs_apostrophe = re.compile(FORMULA_START).match


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Stream `rows` to a file that appears once it is whole. None and NaN become empty cells."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if _needs_apostrophe(value) else value
    return None if isinstance(value, float | np.floating) and math.isnan(value) else value
