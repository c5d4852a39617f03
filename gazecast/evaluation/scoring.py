"""Running anticipators over windows and summing their scores, across all ranks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from gazecast.data.batches import Batcher, Inputs, Targets, to_device
from gazecast.data.recording import SPLITS, Event
from gazecast.data.windows import Windows, blocks_at
from gazecast.evaluation.protocols import PROTOCOLS, Protocol, Truth
from gazecast.models import maps
from gazecast.models.baselines import gaze_counts
from gazecast.models.calibration import Anticipator
from gazecast.team import own_batches, side_by_side


class GazeScores(Metric):
    """Sums of a protocol's scores by block and step. The last score is the number of samples."""

    full_state_update = False
    sums: Tensor

    def __init__(self, protocol: Protocol, blocks: int, steps: int) -> None:
        super().__init__()
        self.protocol = protocol
        one = torch.ones(1, 1, 2)
        flat = torch.zeros(maps.SIZE, maps.SIZE)
        self.keys = list(protocol.score_samples(flat[None, None], Truth(one, one[None], one, one[..., 0], flat, flat)))
        self.add_state("sums", torch.zeros(blocks, steps, len(self.keys) + 1), dist_reduce_fx="sum")

    def of_samples(self, log_densities: Tensor, truth: Truth) -> Tensor:
        if log_densities.stride(0) == 0:  # one map for all windows
            log_densities = log_densities[:1]
        valid = maps.is_valid(truth.gaze)
        scores = self.protocol.score_samples(log_densities, truth).values()
        stacked = torch.stack([*(score.expand_as(valid) for score in scores), valid.float()], -1)
        return torch.where(valid[..., None], stacked, 0)

    def update(self, sample_scores: Tensor, blocks: Tensor) -> None:
        self.sums.index_add_(0, blocks, sample_scores)

    def compute(self) -> Tensor:
        return self.sums


@dataclass(frozen=True)
class Scores:
    protocol: Protocol
    keys: list[str]
    sums: dict[str, np.ndarray]  # by row: [blocks, steps, keys + 1]
    block_kind: str
    windows: int

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        """Several folds as one."""
        sums = {name: np.concatenate([part.sums[name] for part in parts]) for name in parts[0].sums}
        kinds = " and ".join(sorted({part.block_kind for part in parts}))
        return cls(parts[0].protocol, parts[0].keys, sums, kinds, sum(part.windows for part in parts))


def batches_of(batcher: Batcher, windows: Windows, steps: int) -> Iterator[tuple[slice, Inputs, Targets]]:
    """This rank's share of the windows, in batches that suit the device: small ones stay in a CPU's cache."""
    size = 64 if batcher.device.type == "cuda" else max(8, 64 // steps)
    for part in own_batches(len(windows), size):
        yield part, batcher.inputs(windows[part]), batcher.targets(windows[part], steps)


@torch.no_grad()
def score_rows(
    rows: Mapping[str, Anticipator],
    batcher: Batcher,
    windows: Windows,
    log_prior: Tensor,
    steps: int,
    protocol: Protocol = PROTOCOLS["default"],
    blocks: np.ndarray | None = None,
) -> Scores:
    """`blocks` numbers the groups of windows to sum by; by default they are the bootstrap's units."""
    splits, store, device = batcher.splits, batcher.splits.store, batcher.device
    blocks, block_kind = blocks_at(splits, windows.position) if blocks is None else (blocks, "groups")
    counts = gaze_counts(splits, SPLITS[splits.split_at[windows.position[0]]]).to(device)
    cameras = np.array([(*(shard.fov_deg or (np.nan, np.nan)), shard.aspect) for shard in store.shards], np.float32)
    totals = {name: GazeScores(protocol, int(blocks.max()) + 1, steps).to(device) for name in rows}

    def score_batch(part: slice, inputs: Inputs, targets: Targets) -> tuple[slice, dict[str, Tensor]]:
        camera = to_device(cameras[store.recording_at[windows.position[part]], None], device)
        gaze = _fixations(batcher, windows[part], targets.gaze) if protocol.fixations_only else targets.gaze
        truth = Truth(gaze, targets.crowd, camera[..., :2], camera[..., 2], counts, log_prior)
        return part, {name: totals[name].of_samples(row(inputs)[:, :steps], truth) for name, row in rows.items()}

    for part, scores in side_by_side(score_batch, batches_of(batcher, windows, steps), device):
        for name, total in totals.items():
            total.update(scores[name], to_device(blocks[part], device))
    sums = {name: total.compute().cpu().double().numpy() for name, total in totals.items()}
    return Scores(protocol, next(iter(totals.values())).keys, sums, block_kind, len(windows))


def _fixations(batcher: Batcher, windows: Windows, gaze: Tensor) -> Tensor:
    """Gaze that the tracker called a fixation. Where a recording has no event types, all of it counts."""
    store = batcher.splits.store
    positions, _ = batcher.ahead(windows, gaze.shape[1])
    events = store.events_at(positions, windows.observer[:, None])
    other = (events != Event.FIXATION) & store.has_events[store.recording_at[positions]]
    return gaze.masked_fill(to_device(other, gaze.device)[..., None], torch.nan)
