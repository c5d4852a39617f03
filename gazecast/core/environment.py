"""Environment variables. They hold what belongs to a machine or a cluster, and not to a run."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from gazecast.core.errors import GazecastError


def number_from(name: str, default: float) -> float:
    text = os.environ.get(name)
    if not text:
        return default
    with suppress(ValueError):
        if 0 < float(text) < 1e9:
            return float(text)
    raise GazecastError(f"{name} cannot be {text!r}; give a number above 0")


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(earlier)
