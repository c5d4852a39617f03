"""A classifier's pretrained backbone. Its runs name it and keep its digest, as all arms and folds share its weights."""

from functools import lru_cache
from pathlib import Path

from gazecast.core.errors import GazecastError
from gazecast.core.runs import Run
from gazecast.data.files import stamp
from gazecast.models.backbones.tokens import TokenEncoder


def encoder_named(name: str) -> TokenEncoder:
    return _encoder(name, tuple(stamp(Path(name))) if Path(name).is_dir() else ())


def encoder_of(run: Run, name: str) -> TokenEncoder:
    """The one that a run has learnt to read."""
    encoder = encoder_named(name)
    if encoder.digest != (run.description["backbone"] or {}).get("digest"):
        raise GazecastError(f"{run} was trained on another backbone than {name} now is")
    return encoder


@lru_cache(1)
def _encoder(name: str, _stamp: tuple) -> TokenEncoder:
    return TokenEncoder(name)
