"""The test split's probabilities, which a run keeps for its users and so that its table needs no accelerator."""

import numpy as np
import torch

from gazecast.core.runs import Run
from gazecast.data.labels import Tier
from gazecast.data.store import Store
from gazecast.evaluation.activity import Recognition

PROBABILITIES = "probabilities.safetensors"


def save_probabilities(run: Run, key: str, recognitions: list[Recognition], tiers: list[Tier], store: Store) -> None:
    """`key` names all that they depend on."""
    positions = recognitions[0].positions
    recordings, numbers = np.unique(store.recording_at[positions], return_inverse=True)
    arrays = {"key": np.frombuffer(key.encode(), np.uint8), "positions": positions, "recording": numbers}
    arrays["time_s"] = (positions - store.starts[recordings][numbers]) / store.fps
    for number, recognition in enumerate(recognitions):
        arrays |= {f"steps/{number}": recognition.probabilities, f"timeline/{number}": recognition.timeline}
    for number, tier in enumerate(tiers):
        segments = tier.segments["test"]
        arrays[f"segments/{number}"] = recognitions[number].over(segments)
        arrays[f"segment_steps/{number}"] = positions.searchsorted(np.stack([segments.firsts, segments.lasts], 1))
        arrays[f"segment_classes/{number}"] = np.where(segments.classes < tier.trained, segments.classes, -1)
    run.save_tensors(PROBABILITIES, {name: torch.tensor(array) for name, array in arrays.items()})
    run.describe(tested=[store.shards[index].name for index in recordings])


def saved_recognitions(run: Run, key: str) -> list[Recognition] | None:
    if not run.folder.exists(PROBABILITIES):
        return None
    saved = {name: tensor.numpy() for name, tensor in run.load_tensors(PROBABILITIES).items()}
    if saved["key"].tobytes().decode() != key:
        return None
    numbers = range(len(run.description["classes"]))
    return [Recognition(saved["positions"], saved[f"steps/{each}"], saved[f"timeline/{each}"]) for each in numbers]
