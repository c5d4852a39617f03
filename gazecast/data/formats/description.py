"""Descriptions of tables: which columns hold what. Those of known exports are in `descriptions.yaml`."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import BeforeValidator, ValidationError

from gazecast.core.errors import GazecastError
from gazecast.core.settings import Settings, describe_invalid, read_yaml
from gazecast.data.formats.source import Options
from gazecast.data.formats.tree import Tree
from gazecast.data.tables import TextTable, column_key

OWN_FILE = "columns.yaml"
PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
SIZE = re.compile(r"([1-9]\d{0,5})(?:[.,]0*)?\s*[xX×]\s*([1-9]\d{0,5})(?:[.,]0*)?")
_UNIT_BY_ENDING = {
    "s": r"s|secs?|seconds|ss_msec",
    "ms": r"ms|msec|milliseconds",
    "us": r"us|[µμ]s|microseconds",
    "ns": r"ns",
    "frame": r"frames?",
}


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


# Alternatives, of which the first that a table has counts. `A + B` needs both, and `A*` is any that starts with A.
Columns = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Rules = Columns  # each is `COLUMN=VALUE|VALUE`, or the opposite with `!=`
TimeUnit = Literal["s", "ms", "us", "ns", "frame"]


class Place(Settings):
    """One way in which a table says where the gaze is."""

    x: Columns  # `LEFT + RIGHT` is the mean of the eyes that were seen
    y: Columns
    unit: Literal["px", "norm"] = "px"
    origin: Literal["top-left", "bottom-left", "center"] = "top-left"  # from the last two, y points up
    size: Columns = ()  # `1920x1080`, a column that holds such, or `WIDTH + HEIGHT`
    within: Literal["screen", "stimulus"] = "screen"  # a scene camera counts as a screen
    fixations: bool = False


class GazeTable(Settings):
    name: str = "a tracker"
    time: Columns
    time_unit: TimeUnit | Literal["ms-or-us"] | None = None  # a unit that ends the column's name comes first
    time_from: Literal["video", "recording", "first-row"] = "video"
    video_time: Columns = ()  # the coarse time of each sample's frame, which the clock is held to
    places: tuple[Place, ...]
    keep: Rules = ()
    valid: Rules = ()
    event: Columns = ()
    subject: Columns = ()
    trial: Columns = ()
    stimulus: Columns = ()
    begins: Rules = ()  # the row at which a stimulus starts
    scene: Columns = ()  # names the recording's own video
    size_above: str = ""  # patterns for the lines above the header
    subject_above: str = ""
    subject_in_name: str = ""  # a pattern for the file's name
    aside: str = ""  # is in rows of another length, which are no samples
    other_files: str = ""  # the ending of files with the same columns and other content


class LabelTable(Settings):
    start: Columns
    end: Columns
    duration: Columns
    time_unit: TimeUnit | None = None
    first_frame: int = 0
    label: Columns  # `A + B` joins two cells with a space
    tier: Columns  # names each row's tier
    tiers: Columns = ()  # each is a further tier
    recording: Columns
    subject: Columns  # stands in for `recording` in a table of many
    keep: Rules = ()


Described = TypeVar("Described", GazeTable, LabelTable)
_NOT_FOR_USERS = ("name", "places", "size_above", "subject_above", "subject_in_name", "aside", "other_files")
OPTIONS = (
    *(f"gaze_{key}" for key in (*GazeTable.model_fields, *Place.model_fields) if key not in _NOT_FOR_USERS),
    *(f"labels_{key}" for key in LabelTable.model_fields),
)


def gaze_tables(tree: Tree, options: Options) -> list[GazeTable]:
    """The user's description and the known ones. Keys that name no `x` amend the known ones instead."""
    own = own_keys(tree, options, "gaze")
    place = {key: own.pop(key) for key in Place.model_fields if key in own}
    if "x" in place:
        return [_checked(GazeTable, own | {"places": [place]}, tree), *map(GazeTable.model_validate, _known()["gaze"])]
    amended = []
    for known in _known()["gaze"]:
        places = [each if each.get("within") == "stimulus" else each | place for each in known["places"]]
        amended.append(_checked(GazeTable, known | own | {"places": places}, tree))
    return amended


def label_table(tree: Tree | None = None, options: Options | None = None) -> LabelTable:
    """The usual names of columns, with the user's in their place."""
    if tree is None:
        return LabelTable.model_validate(_known()["labels"])
    return _checked(LabelTable, _known()["labels"] | own_keys(tree, options or {}, "labels"), tree)


def own_keys(tree: Tree, options: Options, kind: str) -> dict[str, Any]:
    """What `columns.yaml` says of gaze or of labels, and then the options."""
    sections = read_yaml(path.read_bytes(), path) if (path := tree.one(OWN_FILE)) else {}
    if any(name not in ("gaze", "labels") or not isinstance(keys, dict) for name, keys in sections.items()):
        raise GazecastError(f"{path}: has the sections gaze and labels, each of KEY: VALUE lines")
    keys = sections.get(kind, {})
    if unknown := [key for key in keys if f"{kind}_{key}" not in OPTIONS]:
        known = ", ".join(option.removeprefix(f"{kind}_") for option in OPTIONS if option.startswith(kind))
        raise GazecastError(f"{path}: {kind} has no key {unknown[0]!r}; it takes {known}")
    given = {key: value for key, value in options.items() if key in OPTIONS and key.startswith(kind)}
    return keys | {key.removeprefix(f"{kind}_"): value for key, value in given.items()}


def found_in(header: Iterable[str], columns: Columns) -> tuple[str, ...]:
    """The keys of the first alternative that the header has all of."""
    keys = {_squeezed(key): key for key in header if key}
    for alternative in columns:
        found = [_key_of(name, keys) for name in alternative.split(" + ")]
        if all(found):
            return tuple(found)
    return ()


def ruled_by(header: Iterable[str], rules: Rules) -> list[str]:
    """For each rule, the key of its column, or nothing."""
    return [next(iter(found_in(header, (re.split("!?=", rule)[0],))), "") for rule in rules]


def rows_meeting(table: TextTable, rules: Rules) -> np.ndarray:
    """Whether each row meets all those rules whose column the table has."""
    meets = np.ones(len(table), bool)
    for rule, column in zip(rules, ruled_by(table.columns, rules), strict=True):
        if column:
            name, _, values = rule.partition("=")
            wanted = {_as_compared(value) for value in values.split("|")}
            cells, codes = table.codes(column)
            # A cell may list several values, as when sensors share a row.
            holds = np.array([not wanted.isdisjoint(map(_as_compared, cell.split("|"))) for cell in cells], bool)
            meets &= holds[codes] != name.endswith("!")
    return meets


def unit_named_by(column: str) -> str | None:
    return next((unit for unit, end in _UNIT_BY_ENDING.items() if re.fullmatch(rf"(.*_)?({end})", column)), None)


def require_columns(path: Path, header: list[str], kind: str, own: Mapping[str, Any]) -> None:
    """The columns that the user has named must be there, while a known export's depend on what was ticked."""
    for key, value in own.items():
        names = tuple(_as_list(value))
        if key in ("keep", "valid", "begins"):
            is_there = all(ruled_by(header, names))
        elif key == "tiers":
            is_there = all(found_in(header, (name,)) for name in names)
        elif key == "size":
            is_there = any(map(SIZE.fullmatch, names)) or bool(found_in(header, names))
        elif key in ("event", "subject", "trial", "stimulus", "scene", "video_time", "tier", "recording"):
            is_there = bool(found_in(header, names))
        else:
            continue
        if not is_there and any(names):
            raise GazecastError(f"{path}: lacks the column for {kind} {key}, {' or '.join(names)}")


@cache
def _known() -> dict[str, Any]:
    path = Path(__file__).with_name("descriptions.yaml")
    return read_yaml(path.read_bytes(), path)


def _checked(kind: type[Described], keys: dict[str, Any], tree: Tree) -> Described:
    section = "gaze" if kind is GazeTable else "labels"
    where = f"the description of {section} in {tree.one(OWN_FILE) or 'data.options'}"
    try:
        description = kind.model_validate(keys)
    except ValidationError as error:
        raise GazecastError(f"{where}: {describe_invalid(error, {}).removeprefix('places.0.')}") from error
    for rule in (rule for key in ("keep", "valid", "begins") for rule in getattr(description, key, ())):
        if "=" not in rule:
            raise GazecastError(f"{where}: a rule is COLUMN=VALUE or COLUMN!=VALUE, not {rule!r}")
    return description


def _key_of(name: str, keys: dict[str, str]) -> str:
    if name.endswith("*"):
        return next((key for key in keys.values() if key.startswith(f"{column_key(name)}_")), "")
    return keys.get(_squeezed_name(name), "")


@cache
def _squeezed_name(name: str) -> str:
    return _squeezed(column_key(name))


def _squeezed(key: str) -> str:
    """Tobii's `[MCS norm]` is its `(MCSnorm)`, and the two signs for micro are one."""
    return unicodedata.normalize("NFKC", key).replace("cs_norm", "csnorm").replace("cs_px", "cspx")


def _as_compared(value: str) -> str:
    """A spreadsheet may have made `1.0` of 1."""
    return re.sub(r"(?<=\d)[.,]0+$", "", value.strip().casefold())
