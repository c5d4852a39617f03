"""What a run keeps to say how far its labels can be trusted: a calibration, and the looks that it knows."""

import numpy as np
import torch

from gazecast.core.runs import FAMILIAR, Run
from gazecast.data.splits import Split
from gazecast.evaluation.confidence import Calibration
from gazecast.evaluation.familiarity import Familiarity, looks_of_colours, looks_of_tokens
from tasks.activity.objectives import Source
from tasks.activity.sequences import SequenceSource

_KNOWN_LOOKS = {"train": 1536, "val": 512}
_BATCH = 128


def calibrations_of(run: Run) -> list[Calibration | None]:
    """For each head. That of a next action has none."""
    fitted, heads = run.description["calibrations"] or [], len(run.description["classes"])
    return [*fitted, *[None] * (heads - len(fitted))]


def save_familiarity(run: Run, source: Source) -> None:
    looks = (_looks(source, _spread(source.split, role, most)) for role, most in _KNOWN_LOOKS.items())
    known, limit = Familiarity.of(*looks)
    run.save_tensors(FAMILIAR, {"known": torch.from_numpy(known).half(), "limit": torch.tensor(limit)})


def unfamiliar_steps(run: Run, source: Source, positions: np.ndarray) -> np.ndarray | None:
    """At ascending positions, judged once a second. None for a run that cannot tell."""
    if not run.folder.exists(FAMILIAR):
        return None
    saved, stride = run.load_tensors(FAMILIAR), _steps_a_second(source.split)
    familiarity = Familiarity(saved["known"].float().numpy(), float(saved["limit"]))
    middles = (np.arange(0, len(positions), stride) + stride // 2).clip(max=len(positions) - 1)
    return familiarity.is_unfamiliar(_looks(source, positions[middles])).repeat(stride)[: len(positions)]


def _steps_a_second(split: Split) -> int:
    return max(1, round(split.store.fps))


def _spread(split: Split, role: str, most: int) -> np.ndarray:
    """Evenly over a role's stretches, and at most one a second."""
    steps = split.stretches(role)
    return steps[np.arange(0, len(steps), max(_steps_a_second(split), -(-len(steps) // most)))]


def _looks(source: Source, positions: np.ndarray) -> np.ndarray:
    store, looks = source.split.store, []
    for part in np.split(positions, range(_BATCH, len(positions), _BATCH)):
        if isinstance(source, SequenceSource):
            recordings = store.recording_at[part]
            firsts = store.starts[recordings]
            tokens = source.at(part[:, None], firsts, firsts + store.lengths[recordings]).tokens
            looks.append(looks_of_tokens(tokens[:, 0, 0].float().cpu().numpy()))
        else:
            looks.append(looks_of_colours(store.frames().take(part)))
    return np.concatenate(looks)
