"""Users' own models and tasks, named by an import path such as `my_lab.models:Tiny`."""

import inspect
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, TypeVar, get_type_hints

from pydantic import ConfigDict, ValidationError, create_model

from gazecast.core.errors import GazecastError
from gazecast.core.settings import describe_invalid

Made = TypeVar("Made")


def is_import_path(name: str) -> bool:
    module, _, attribute = name.partition(":")
    return attribute.isidentifier() and all(part.isidentifier() for part in module.split("."))


def path_of(factory: Any) -> Any:
    """The import path of a class or a function. Anything else is left as it is."""
    return f"{factory.__module__}:{factory.__qualname__}" if callable(factory) else factory


def product_of(path: str) -> type | None:
    """The class that the path names, or that the function it names says it returns."""
    factory = imported(path)
    if inspect.isclass(factory):
        return factory
    product = get_type_hints(factory).get("return") if inspect.isfunction(factory) else None
    return product if inspect.isclass(product) else None


def factory_at(path: str, interface: type[Made]) -> Callable[..., Made]:
    """The path may come from a stranger's run, so nothing is called that does not declare the interface."""
    product = product_of(path)
    if product is None or not issubclass(product, interface):
        name = interface.__name__
        raise GazecastError(f"{path} must be a subclass of {name}, or a function annotated with -> {name}")
    return imported(path)  # type: ignore[no-any-return]


def build(path: str, interface: type[Made], spec: object, options: Mapping[str, Any], section: str) -> Made:
    """Call `factory(spec, **options)`. The options are converted to the types of its further parameters."""
    factory = factory_at(path, interface)
    fields: dict[str, Any] = {}
    for parameter in list(inspect.signature(factory, eval_str=True).parameters.values())[1:]:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        default = ... if parameter.default is parameter.empty else parameter.default
        hint = parameter.annotation
        if hint is parameter.empty:
            hint = Any if default in (None, ...) else type(default)
        fields[parameter.name] = (hint, default)
    parameters = create_model("Options", __config__=ConfigDict(extra="forbid", arbitrary_types_allowed=True), **fields)
    try:
        values = dict(parameters.model_validate(options))
    except ValidationError as error:
        cause = describe_invalid(error, options, f"{section}.")
        raise GazecastError(f"{cause}. {path} takes {', '.join(fields) or 'no options'}") from error
    return factory(spec, **values)


def instances(paths: str | None, interface: type[Made]) -> list[Made]:
    """One for each of the paths, which commas part."""
    return [factory_at(path.strip(), interface)() for path in paths.split(",")] if paths else []


def imported(path: str) -> Any:
    module, _, attribute = path.partition(":")
    if module.endswith(".__main__"):
        raise GazecastError(f"{module} is a program, and is not imported")
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise GazecastError(f"cannot import {path}: {error}") from error
