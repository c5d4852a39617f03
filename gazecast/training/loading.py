"""Each iteration's batch, which follows from the seed and the iteration alone, and so can be gathered ahead."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from gazecast.core.devices import map_tensors, start_gathering_ahead
from gazecast.core.distributed import ProcessGroup
from gazecast.core.sections import TrainSettings
from gazecast.training.objective import Objective

_BATCHES_AHEAD = 4


def part_of(group: ProcessGroup, iteration: int) -> slice:
    """A batch is drawn in the store's order. The ranks take turns, so that each one's batch norm sees all the data."""
    return slice((group.rank + iteration) % group.size, None, group.size)


@dataclass
class _Batches(Dataset):
    objective: Objective
    settings: TrainSettings
    group: ProcessGroup

    def __getitem__(self, iteration: int) -> Any:
        random = np.random.default_rng([self.settings.seed, iteration])
        return self.objective.sample(random, self.settings.batch_size, part_of(self.group, iteration))


def batches_from(
    objective: Objective, settings: TrainSettings, group: ProcessGroup, first: int, ahead: bool
) -> Generator[Any]:
    """On the device. With `ahead`, threads fetch and gather the next few while the present one is trained on."""
    batches = _Batches(objective, settings, group)
    if settings.loader_workers:
        gathered = _in_processes(batches, first, settings.loader_workers)
    elif ahead:
        gathered = _in_threads(batches, first)
    else:
        gathered = map(batches.__getitem__, count(first))
    for batch in gathered:
        yield map_tensors(lambda tensor: tensor.to(group.device), batch)


def _in_processes(batches: _Batches, first: int, processes: int) -> Iterator[Any]:
    loader = DataLoader(
        batches, None, sampler=count(first), num_workers=processes, collate_fn=_unchanged, generator=torch.Generator()
    )
    return iter(loader)


def _in_threads(batches: _Batches, first: int) -> Iterator[Any]:
    pool = ThreadPoolExecutor(_BATCHES_AHEAD, initializer=start_gathering_ahead)
    try:
        coming = deque(pool.submit(batches.__getitem__, first + ahead) for ahead in range(_BATCHES_AHEAD))
        for iteration in count(first + _BATCHES_AHEAD):
            batch = coming.popleft().result()
            coming.append(pool.submit(batches.__getitem__, iteration))
            yield batch
    finally:
        pool.shutdown(cancel_futures=True)


def _unchanged(batch: Any) -> Any:
    return batch
