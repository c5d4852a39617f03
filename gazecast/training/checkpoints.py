"""Checkpoints: one safetensors file each, written whole or not at all."""

import json
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from gazecast.core.errors import GazecastError
from gazecast.core.format_1 import upgraded_checkpoint_key
from gazecast.core.runs import Run, serialised
from gazecast.training.history import copy_history

CHECKPOINTS = "checkpoints"
_KEPT = 2
_CHECKPOINT = re.compile(r"step-\d{9,}\.safetensors")
_TORN = re.compile(r"\.partial-[0-9a-f]{8}\.safetensors")
_NAMES_IN_FORMAT_1 = {"step": "iteration", "best_step": "best_iteration"}

log = logging.getLogger(__name__)
Parts = Mapping[str, Mapping[str, Tensor]]


@dataclass
class Progress:
    iteration: int = 0
    seconds: float = 0
    stage: int = 0
    best_iteration: int = 0
    best_score: float | None = None
    stale_validations: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)  # a record an iteration, from the last checkpoint's on
    interrupted: bool = False


def save_checkpoint(run: Run, progress: Progress, parts: Parts) -> None:
    tensors = {f"{part}/{key}": tensor for part, state in parts.items() for key, tensor in state.items()}
    facts = vars(progress) | {"history": progress.history[-1:]}
    tensors["progress"] = torch.frombuffer(bytearray(json.dumps(facts).encode()), dtype=torch.uint8)
    newest = f"step-{progress.iteration:09}.safetensors"
    try:
        run.folder.write(f"{CHECKPOINTS}/{newest}", serialised(tensors))
    except OSError as error:
        raise GazecastError(f"cannot write {run}/{CHECKPOINTS}/{newest}: {error.strerror or error}") from error
    kept = [name for name in _checkpoint_names(run) if name <= newest][-_KEPT:]
    for name in run.folder.names(CHECKPOINTS):
        if name not in kept and (_CHECKPOINT.fullmatch(name) or _TORN.fullmatch(name)):
            run.folder.delete(f"{CHECKPOINTS}/{name}")


def load_checkpoint(run: Run) -> tuple[Progress, dict[str, dict[str, Tensor]]] | None:
    """The latest checkpoint that loads, or None if none was written."""
    names = _checkpoint_names(run)
    for name in reversed(names):
        try:
            tensors = run.load_tensors(f"{CHECKPOINTS}/{name}")
        except GazecastError as error:
            if name == names[0]:
                raise
            log.warning("%s; going back to the checkpoint before it", error)
            continue
        saved = json.loads(tensors.pop("progress").numpy().tobytes())
        progress = Progress(**{_NAMES_IN_FORMAT_1.get(key, key): value for key, value in saved.items()})
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            part, _, inner = (upgraded_checkpoint_key(key) if "step" in saved else key).partition("/")
            parts.setdefault(part, {})[inner] = tensor
        return progress, parts
    return None


def copy_checkpoint(source: Run, target: Run) -> None:
    """Let `target` go on from where `source` stands."""
    name = f"{CHECKPOINTS}/{_checkpoint_names(source)[-1]}"
    target.folder.write(name, source.folder.read(name))
    copy_history(source, target)


def latest_checkpoint(run: Run) -> str | None:
    return max(_checkpoint_names(run), default=None)


def delete_checkpoints(run: Run) -> None:
    for name in _checkpoint_names(run):
        run.folder.delete(f"{CHECKPOINTS}/{name}")


def _checkpoint_names(run: Run) -> list[str]:
    return [name for name in run.folder.names(CHECKPOINTS) if _CHECKPOINT.fullmatch(name)]
