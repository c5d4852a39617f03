"""Search spaces, read from YAML and checked before anything starts."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from gazecast.core.errors import GazecastError
from gazecast.core.sections import RunSettings
from gazecast.core.settings import flatten, read_yaml, updated

FUSION = "model.fusion"
_BUILT_IN = Path(__file__).parent / "spaces"
_SECTIONS = {"task": ("gaze", "activity"), "search": ("optuna", "grid")}
_FIXED = (
    "data.",
    "evaluation.",
    "activity.ahead_s",
    "activity.background",
    "model.horizon",
    "model.inputs",
    "train.steps",
    "train.minutes",
    "train.valid",
    "train.workers",
    "train.device",
    "train.callbacks",
    "train.init",
    "sweep.",
)
_MAX_GRID = 10_000

Point = dict[str, Any]


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool
    whole: bool


@dataclass(frozen=True)
class Space:
    task: str
    search: str
    dimensions: dict[str, list | Range]
    fusion_rules: list[str]  # all scored from each trained model, so not a dimension
    document: dict[str, Any]  # as it was read

    def grid(self) -> list[Point]:
        choices = [values for values in self.dimensions.values() if isinstance(values, list)]
        return [dict(zip(self.dimensions, values, strict=True)) for values in product(*choices)]

    def default_point(self, settings: RunSettings) -> Point:
        return {key: flatten(settings)[key] for key in self.dimensions}


def built_in_spaces() -> dict[str, Path]:
    return {path.stem: path for path in _BUILT_IN.glob("*.yaml")}


def read_space_file(name: str) -> dict[str, Any]:
    """`name` is a file, or one of the built-in spaces."""
    built_in = built_in_spaces()
    path = built_in.get(name, Path(name))
    if not path.is_file():
        raise GazecastError(f"{name}: no such file; the built-in spaces are {', '.join(sorted(built_in))}")
    document = read_yaml(path.read_bytes(), name)
    if unknown := document.keys() - {*_SECTIONS, "set", "space"}:
        raise GazecastError(f"{name}: unknown section {unknown.pop()}; a space file has task, search, set and space")
    for section, choices in _SECTIONS.items():
        if document.setdefault(section, choices[0]) not in choices:
            raise GazecastError(f"{name}: {section} must be {' or '.join(choices)}")
    searched, fixed = document.get("space"), document.setdefault("set", {})
    if not (searched and isinstance(searched, dict) and isinstance(fixed, dict)):
        raise GazecastError(f"{name}: space, and set if it is there, must map settings to values")
    return document


def parse_space(document: dict[str, Any], settings: RunSettings) -> Space:
    """Every listed value and both ends of every range must make valid settings."""
    dimensions = {str(key): _dimension(str(key), values, settings) for key, values in document["space"].items()}
    rules = dimensions.pop(FUSION, [])
    assert isinstance(rules, list)
    size = 1
    for key, values in dimensions.items() if document["search"] == "grid" else ():
        if isinstance(values, Range):
            raise GazecastError(f"a grid needs a list of values for {key}, not a range")
        if (size := size * len(values)) > _MAX_GRID:
            raise GazecastError(f"the grid has more than {_MAX_GRID:,} points")
    return Space(document["task"], document["search"], dimensions, rules, document)


def _dimension(key: str, values: Any, settings: RunSettings) -> list | Range:
    def checked(value: Any) -> Any:
        if isinstance(value, dict | list):
            raise GazecastError(f"{key}: a list holds single values, not {value}")
        return flatten(updated(settings, {key: value}))[key]

    if key.startswith(_FIXED):
        raise GazecastError(f"{key} cannot be searched, as trials must be scored alike; fix it with --set")
    if isinstance(values, list) and values:
        return list(dict.fromkeys(map(checked, values)))
    match values:
        case {"log": [low, high], **rest} | {"range": [low, high], **rest} if not rest:
            low, high, log = checked(low), checked(high), "log" in values
            if type(low) in (int, float) and type(high) is type(low) and low < high and (low > 0 or not log):
                return Range(low, high, log, isinstance(low, int))
            raise GazecastError(f"{key}: a range needs two rising numbers, above 0 for a log scale")
    raise GazecastError(f"{key}: give a list of values, {{range: [low, high]}} or {{log: [low, high]}}")
