"""Running predictors over windows and summing their scores, across all ranks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from gazecast.core import maps
from gazecast.core.batch import Batch, Targets
from gazecast.core.console import with_progress
from gazecast.core.density import Density
from gazecast.core.devices import map_in_threads, to_device
from gazecast.core.distributed import ProcessGroup
from gazecast.data.batches import SplitReader
from gazecast.data.recording import SPLITS, Event
from gazecast.data.splits import Split
from gazecast.data.windows import Windows, blocks_at
from gazecast.evaluation import points
from gazecast.evaluation.metrics import Truth
from gazecast.evaluation.protocols import PROTOCOLS, Protocol
from gazecast.models.predictor import Predictor


def gaze_counts(split: Split, role: str) -> Tensor:
    """How many of a role's gaze samples fall in each cell."""
    counts = torch.zeros(maps.CELLS)
    for steps in split.gaze_steps(role):
        gaze = torch.from_numpy(split.store.crowd_in(steps).copy())
        counts += maps.flat_cell_of(gaze[maps.is_valid(gaze)]).bincount(minlength=maps.CELLS)
    return counts.view(maps.SIZE, maps.SIZE)


class GazeScores:
    """Sums of a protocol's scores by block and step. The last score is the number of samples."""

    def __init__(self, protocol: Protocol, blocks: int, steps: int, group: ProcessGroup) -> None:
        self.protocol, self._group = protocol, group
        one, flat = torch.ones(1, 1, 2), torch.zeros(maps.SIZE, maps.SIZE)
        truth = Truth(one, one[None], one, one[..., 0], one[..., 0], flat, flat)
        self.keys = list(self._scores(flat[None, None], truth))
        self.sums = torch.zeros(blocks, steps, len(self.keys) + 1, device=group.device)
        self.error_counts = torch.zeros(steps, len(points.UNITS), points.BINS, device=group.device)

    def of_samples(self, prediction: Tensor | Density, truth: Truth) -> Tensor:
        """Of a density, of log densities, or of places, which have errors and no other score."""
        valid, scores = maps.is_valid(truth.gaze), self._scores(prediction, truth)
        unknown = torch.full_like(truth.gaze[..., 0], torch.nan)
        stacked = torch.stack([*(scores.get(key, unknown).expand_as(valid) for key in self.keys), valid.float()], -1)
        return torch.where(valid[..., None], stacked, 0)

    def update(self, sample_scores: Tensor, blocks: Tensor) -> None:
        self.sums.index_add_(0, blocks, sample_scores)
        if self.protocol.scores_points:
            by_step = sample_scores.permute(1, 2, 0)
            bins = points.bin_of(by_step[:, [self.keys.index(key) for key in points.UNITS]].contiguous())
            self.error_counts.scatter_add_(2, bins, by_step[:, -1:].expand_as(bins))

    def compute(self) -> tuple[Tensor, Tensor]:
        """Once, on all ranks."""
        self._group.all_sum([self.sums, self.error_counts])
        return self.sums.cpu().double(), self.error_counts.cpu().double()

    def _scores(self, prediction: Tensor | Density, truth: Truth) -> dict[str, Tensor]:
        steps = truth.gaze.shape[1]
        if isinstance(prediction, Tensor):
            if prediction.ndim == truth.gaze.ndim:
                return points.scores_of_places(prediction[:, :steps], truth)
            prediction = Density(prediction.exp())
        density = prediction.each(lambda part: part[:, :steps])
        scores = self.protocol.score_samples(density.grid(), truth)
        return scores | points.scores_of_density(density, truth) if self.protocol.scores_points else scores


@dataclass(frozen=True)
class Scores:
    protocol: Protocol
    keys: list[str]
    sums: dict[str, np.ndarray]  # by prediction: [blocks, steps, keys + 1]
    block_kind: str
    windows: int
    error_counts: dict[str, np.ndarray] = field(default_factory=dict)  # by prediction, if it has points

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        """Several folds as one."""
        names = [name for name in parts[0].sums if all(name in part.sums for part in parts)]
        sums = {name: np.concatenate([part.sums[name] for part in parts]) for name in names}
        kinds = " and ".join(sorted({part.block_kind for part in parts}))
        counted = [name for name in names if name in parts[0].error_counts]
        counts = {name: np.sum([part.error_counts[name] for part in parts], 0) for name in counted}
        return cls(parts[0].protocol, parts[0].keys, sums, kinds, sum(part.windows for part in parts), counts)


def batches_of(
    reader: SplitReader, windows: Windows, steps: int, group: ProcessGroup, doing: str = "Scoring"
) -> Iterator[tuple[slice, Batch, Targets]]:
    """This rank's share of the windows, in batches that suit the device: small ones stay in a CPU's cache."""
    size = 64 if group.device.type == "cuda" else max(16, 64 // steps)
    parts = group.own_batches(len(windows), size)
    for part in with_progress(parts, len(parts), doing):
        yield part, reader.batch(windows[part]), reader.targets(windows[part], steps)


@torch.no_grad()
def score(
    predictor: Predictor,
    reader: SplitReader,
    windows: Windows,
    log_prior: Tensor,
    steps: int,
    group: ProcessGroup,
    protocol: Protocol = PROTOCOLS["default"],
    blocks: np.ndarray | None = None,
) -> Scores:
    """`blocks` numbers the groups of windows to sum by; by default they are the bootstrap's units."""
    split, store, device = reader.split, reader.store, group.device
    blocks, block_kind = blocks_at(split, windows.position) if blocks is None else (blocks, "groups")
    counts = gaze_counts(split, SPLITS[split.role_at[windows.position[0]]]).to(device)
    cameras = np.array([(*(shard.fov_deg or (np.nan, np.nan)), shard.aspect) for shard in store.shards], np.float32)
    block_count = int(blocks.max()) + 1
    totals = {name: GazeScores(protocol, block_count, steps, group) for name in predictor.names}

    def score_batch(part: slice, batch: Batch, targets: Targets) -> tuple[slice, dict[str, Tensor]]:
        camera = to_device(cameras[store.recording_at[windows.position[part]], None], device)
        gaze = _fixations(reader, windows[part], targets.gaze) if protocol.fixations_only else targets.gaze
        in_saccade = points.in_saccade(batch.past_gaze, camera[..., :2], store.fps)
        truth = Truth(gaze, targets.crowd, camera[..., :2], camera[..., 2], in_saccade, counts, log_prior)
        return part, {name: totals[name].of_samples(each, truth) for name, each in predictor(batch)}

    for part, scores in map_in_threads(score_batch, batches_of(reader, windows, steps, group), device):
        for name, total in totals.items():
            total.update(scores[name], to_device(blocks[part], device))
    computed = {name: total.compute() for name, total in totals.items()}
    sums = {name: own.numpy() for name, (own, _) in computed.items()}
    error_counts = {name: own.numpy() for name, (_, own) in computed.items() if protocol.scores_points}
    return Scores(protocol, next(iter(totals.values())).keys, sums, block_kind, len(windows), error_counts)


def _fixations(reader: SplitReader, windows: Windows, gaze: Tensor) -> Tensor:
    """Gaze that the tracker called a fixation. Where a recording has no event types, all of it counts."""
    store = reader.store
    positions, _ = reader.ahead(windows, gaze.shape[1])
    events = store.events_at(positions, windows.observer[:, None])
    other = (events != Event.FIXATION) & store.has_events[store.recording_at[positions]]
    return gaze.masked_fill(to_device(other, gaze.device)[..., None], torch.nan)
