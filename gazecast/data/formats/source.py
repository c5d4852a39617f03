"""What a format is made of. A reader lists the recordings in a folder cheaply, and reads one when asked."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gazecast.core.errors import GazecastError
from gazecast.data.formats.tree import Tree
from gazecast.data.recording import Recording

Options = Mapping[str, str]


@dataclass(frozen=True)
class Source:
    """A recording that has been found. It is read again whenever one of its `files` changes."""

    name: str
    files: tuple[Path, ...]  # the gaze file first
    read: Callable[[], Recording]  # sent to worker processes
    facts: object = None  # JSON-like; anything besides `files` that the recording depends on

    @classmethod
    def calling(cls, read: Callable[..., Recording], name: str, *arguments: Any) -> "Source":
        """The recording that `read(name, *arguments)` returns; it depends on the paths among the arguments."""
        return cls(name, tuple(_paths_in(arguments)), partial(read, name, *arguments), arguments)


Finder = Callable[[Tree, Options], Iterable[Source]]


@dataclass(frozen=True)
class Format:
    name: str
    find: Finder
    options: tuple[str, ...] = ()  # the keys of `data.options` that it takes
    takes_the_rest: bool = False  # it looks at the files that all other formats have left


def failing(name: str, path: Path, message: str) -> Source:
    """A file that could not even be listed. It fails when it is read, so that it can be skipped like others."""
    return Source.calling(_fail, name, path, message)


def _fail(name: str, path: Path, message: str) -> Recording:
    raise GazecastError(message)


def choice(options: Options, key: str, choices: Sequence[str]) -> str:
    """An option's value; the first choice is the default."""
    value = options.get(key, choices[0])
    if value not in choices:
        raise GazecastError(f"data.options.{key} cannot be {value!r}; choose from {', '.join(choices)}")
    return value


def _paths_in(values: Iterable[Any]) -> Iterable[Path]:
    for value in values:
        if isinstance(value, Path):
            yield value
        elif isinstance(value, list | tuple | dict):
            yield from _paths_in(value.values() if isinstance(value, dict) else value)
