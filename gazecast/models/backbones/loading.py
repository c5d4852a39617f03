"""The token encoder that a name or a folder stands for."""

from functools import lru_cache
from pathlib import Path

import torch

from gazecast.core.storage import key_of
from gazecast.models.backbones.image_tokens import TimmEncoder
from gazecast.models.backbones.tokens import TokenEncoder
from gazecast.models.backbones.video_tokens import KINETICS_CLIPS, HuggingFaceEncoder, KineticsEncoder


def encoder_named(name: str) -> TokenEncoder:
    """The latest is kept, until its folder changes."""
    files = sorted(Path(name).iterdir()) if Path(name).is_dir() else []
    return _encoder(name, key_of([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]))


@lru_cache(1)
def _encoder(name: str, _stamp: str) -> TokenEncoder:
    config = Path(name, "config.json")
    with torch.random.fork_rng(devices=[]):  # new layers draw their weights
        if config.is_file():
            return HuggingFaceEncoder(name) if b'"model_type"' in config.read_bytes() else TimmEncoder(name)
        if name in KINETICS_CLIPS:
            return KineticsEncoder(name)
        is_hub_address = name.count("/") == 1 and not name.startswith(("timm/", "hf-hub:", "/", "."))
        return HuggingFaceEncoder(name) if is_hub_address else TimmEncoder(name.removeprefix("timm/"))
