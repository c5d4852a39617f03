"""Reading other people's files, so that a malformed one gives an error that names it."""

import errno
import json
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

from gazecast.core.errors import GazecastError

Content = TypeVar("Content")
MAX_UNPACKED_BYTES = 10**9

_MALFORMED = (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, SyntaxError)
_MALFORMED_BINARY = (zlib.error, struct.error, zipfile.BadZipFile, NotImplementedError, tokenize.TokenError)


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged or foreign file into one message."""
    try:
        yield
    except (*_MALFORMED, *_MALFORMED_BINARY) as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:  # no fault of the file
            raise
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise GazecastError(f"{path}: cannot be read as {kind} ({cause})") from error


def require_unpacks_within_limit(path: Path, unpacked_blocks: Iterable[bytes]) -> None:
    if any(size > MAX_UNPACKED_BYTES for size in accumulate(map(len, unpacked_blocks))):
        raise GazecastError(f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB")


def read_text(path: Path) -> str:
    with parsing(path, "UTF-8 text"):
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Path | None) -> Any:
    """A JSON file's content; an optional file that is not there holds nothing."""
    if path is None:
        return {}
    with parsing(path, "JSON"):
        return json.loads(path.read_bytes())


def stamp(path: Path) -> list[tuple[str, int, int, int]]:
    """What changes when a file does, or any file directly inside a folder."""
    statuses = ((file, file.stat()) for file in (sorted(path.iterdir()) if path.is_dir() else [path]))
    return [(str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns) for file, status in statuses]


def cached_until_changed(files: int) -> Callable[[Callable[[Path], Content]], Callable[[Path], Content]]:
    """Remember what a function made of the last few files."""

    def decorate(read: Callable[[Path], Content]) -> Callable[[Path], Content]:
        remembered = lru_cache(files)(lambda path, _stamp: read(path))
        return wraps(read)(lambda path: remembered(path, tuple(stamp(path))))

    return decorate
