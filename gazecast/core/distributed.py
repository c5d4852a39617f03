"""The processes that share a job. Whatever takes a `ProcessGroup` must be called on all its ranks."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

TIMEOUT_S = 12 * 3600  # a rank may fill a cache while the others wait; Ray ends them all if one fails


@dataclass(frozen=True)
class ProcessGroup:
    """By default, this process alone."""

    device: torch.device
    size: int = 1
    rank: int = 0
    hosts: Any = None  # decisions travel over gloo, so that they never wait for a GPU

    @classmethod
    def joined(cls, device: torch.device) -> "ProcessGroup":
        """The ranks of torch's default group."""
        if not distributed.is_initialized() or distributed.get_world_size() == 1:
            return cls(device)
        hosts = distributed.new_group(backend="gloo", timeout=timedelta(seconds=TIMEOUT_S))
        return cls(device, distributed.get_world_size(), distributed.get_rank(), hosts)

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def broadcast(self, *values: float) -> list[float]:
        """The leader's values, on every rank."""
        if self.size == 1:
            return list(values)
        message = torch.tensor(values, dtype=torch.float64)
        distributed.broadcast(message, 0, self.hosts)
        return message.tolist()

    def barrier(self) -> None:
        if self.size > 1:
            distributed.barrier(self.hosts)

    def all_mean(self, tensors: Sequence[Tensor]) -> None:
        self.all_sum(tensors, divisor=self.size)

    def all_sum(self, tensors: Sequence[Tensor], divisor: int = 1) -> None:
        """Replace each tensor with its sum over the ranks."""
        if self.size > 1 and tensors:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(part.view_as(tensor) / divisor)

    def gathered(self, length: int, width: int, own: list[tuple[slice, np.ndarray]]) -> np.ndarray:
        """`[length, width]`, from the rows that each rank has made. It passes through no GPU's memory."""
        whole = np.zeros((length, width), np.float32)
        for rows, values in own:
            whole[rows] = values
        if self.size > 1:
            distributed.all_reduce(torch.from_numpy(whole), group=self.hosts)
        return whole

    def concatenated(self, own: Tensor) -> Tensor:
        """The rows of all ranks, on the CPU."""
        parts = [own.cpu()] * self.size
        if self.size > 1:
            distributed.all_gather_object(parts, own.cpu(), self.hosts)
        return torch.cat(parts)

    def own_batches(self, count: int, size: int) -> list[slice]:
        """This rank's share of `count` items, in batches. Each item goes to exactly one rank."""
        first, end = count * self.rank // self.size, count * (self.rank + 1) // self.size
        return [slice(start, min(start + size, end)) for start in range(first, end, size)]
