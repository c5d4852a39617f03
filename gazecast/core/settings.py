"""Settings as pydantic models, changed by dotted names as in `--set key=value`."""

import difflib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from gazecast.core.errors import GazecastError

SPELLINGS_OF_NONE = ("none", "null", "~", "")
_MAX_ALIASES = 32  # each can double the size of a YAML document


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _as_people_write_it(cls, value: Any, info: ValidationInfo) -> Any:
        """Paths, `none`, choices in any letter case, and whole numbers such as `1e6`."""
        hint = cls.model_fields[str(info.field_name)].annotation
        options = (hint, *get_args(hint))
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if not isinstance(value, str | bool):
            return value
        text = str(value).lower()
        if any(get_origin(option) is Literal and text in get_args(option) for option in options):
            return text
        if NoneType in options and text in SPELLINGS_OF_NONE:
            return None
        if int in options and isinstance(value, str):
            with suppress(ValueError):
                return float(value)
        return value


AnySettings = TypeVar("AnySettings", bound=Settings)


def within(low: float, high: float, default: Any) -> Any:
    """A field whose value must lie in a closed range."""
    return Field(default, ge=low, le=high)


def flatten(settings: Settings | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Settings, or nested mappings, by dotted names."""
    nested = settings.model_dump() if isinstance(settings, Settings) else settings
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def updated(settings: AnySettings, changes: Mapping[str, Any]) -> AnySettings:
    """A copy with dotted or nested `changes`, each checked and converted."""
    flat = flatten(changes)
    try:
        return settings.model_validate(_assigned(settings, flat))
    except ValidationError as error:
        raise GazecastError(describe_invalid(error, flat)) from error


def check_each(settings: Settings, changes: Mapping[str, Any]) -> None:
    """Refuse unknown names and wrong values, but not values that only fail to fit the other settings."""
    nested = _assigned(settings, changes)
    try:
        with suppress(GazecastError):
            settings.model_validate(nested)
    except ValidationError as error:
        raise GazecastError(describe_invalid(error, changes)) from error


def describe_invalid(error: ValidationError, given: Mapping[str, Any], prefix: str = "") -> str:
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    key = next((key for key in given if f"{place}.".startswith(f"{key}.")), place)
    if first["type"] == "literal_error":
        cause = "choose from " + first["ctx"]["expected"].replace("'", "")
    else:
        cause = first["msg"][0].lower() + first["msg"][1:]
    if key not in given:
        return f"{prefix}{key}: {cause}"
    return f"{prefix}{key} cannot be {str(given[key])[:100]!r}; {cause}"


def _assigned(settings: Settings, changes: Mapping[str, Any]) -> dict[str, Any]:
    nested = settings.model_dump()
    for key, value in changes.items():
        _assign(settings, nested, key, value)
    return nested


def _assign(settings: Settings, nested: dict[str, Any], key: str, value: Any) -> None:
    section: Any = settings
    name, _, rest = key.partition(".")
    while rest and isinstance(section, Settings) and isinstance(nested.get(name), dict):
        section, nested = getattr(section, name), nested[name]
        name, _, rest = rest.partition(".")
    if isinstance(section, dict):  # free-form options
        nested[f"{name}.{rest}" if rest else name] = value
    elif name in nested and not rest:
        nested[name] = value
    else:
        known = list(flatten(settings))
        close = [other for other in known if other.endswith(f".{key}")] or difflib.get_close_matches(key, known, 1, 0.8)
        hint = f"; did you mean {close[0]}?" if close else " for this command"
        raise GazecastError(f"unknown setting {key}{hint}")


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """`key=value` texts as a mapping."""
    changes = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise GazecastError(f"--set takes key=value, not {assignment!r}")
        changes[key.strip()] = value.strip()
    return changes


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, for the setting to convert: `010` and `no` may well be people."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        mapping = super().construct_mapping(node, deep)
        merged = mapping.pop("<<", {})
        return merged | mapping if isinstance(merged, dict) else {"<<": merged} | mapping


def read_yaml(content: bytes, name: object) -> dict[str, Any]:
    try:
        if sum(isinstance(event, yaml.AliasEvent) for event in yaml.parse(content, _TextLoader)) > _MAX_ALIASES:
            raise GazecastError(f"{name} is past the limit of {_MAX_ALIASES} aliases")
        document = yaml.load(content, _TextLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise GazecastError(f"{name} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(document, dict):
        raise GazecastError(f"{name} must map names to values")
    return document


def to_yaml(settings: Settings) -> str:
    return yaml.safe_dump(settings.model_dump(), sort_keys=False, allow_unicode=True)
