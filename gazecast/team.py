"""The processes that share a job: one, or the ranks of a torch process group."""

import ctypes
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import joblib
import torch
from torch import Tensor, distributed

from gazecast.errors import GazecastError

Value = TypeVar("Value")
_MAX_THREADS = 4  # more would wait for Python's lock


def pick_device(choice: str = "auto") -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if choice == "auto":
        choice = next(kind for kind, present in available.items() if present)
    if not available[choice]:
        raise GazecastError(f"train.device is {choice}, which this machine does not have")
    _keep_freed_memory()
    return torch.device(choice, torch.cuda.current_device()) if choice == "cuda" else torch.device(choice)


def _keep_freed_memory() -> None:
    """By default glibc hands large blocks back to the kernel, and each step then pays to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, gibibyte = -1, -3, 1 << 30
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, gibibyte)


class Team:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.size = distributed.get_world_size() if distributed.is_initialized() else 1
        self.rank = distributed.get_rank() if self.size > 1 else 0
        # Decisions travel between the hosts, so that they never wait for a GPU.
        self._hosts: Any = distributed.new_group(backend="gloo", timeout=timedelta(hours=12)) if self.size > 1 else None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def agree(self, *values: float) -> list[float]:
        """The leader's values, on every rank."""
        if self.size == 1:
            return list(values)
        message = torch.tensor(values, dtype=torch.float64)
        distributed.broadcast(message, 0, self._hosts)
        return message.tolist()

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier(self._hosts)

    def average(self, tensors: Sequence[Tensor]) -> None:
        self.add_up(tensors, divisor=self.size)

    def add_up(self, tensors: Sequence[Tensor], divisor: int = 1) -> None:
        """Replace each tensor with its sum over the ranks."""
        if self.size > 1 and tensors:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(part.view_as(tensor) / divisor)


def own_batches(count: int, size: int) -> list[slice]:
    """This rank's share of `count` items, in batches. Each item goes to exactly one rank."""
    rank, ranks = (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
    first, end = count * rank // ranks, count * (rank + 1) // ranks
    return [slice(start, min(start + size, end)) for start in range(first, end, size)]


def side_by_side(function: Callable[..., Value], calls: Iterable[tuple], device: torch.device) -> Iterator[Value]:
    """Each call's result, in order and without gradients. Cores share batches better than they share small kernels."""
    cores = torch.get_num_threads()
    threads = min(cores, _MAX_THREADS) if device.type == "cpu" else 1
    torch.set_num_threads(cores // threads)
    try:
        pool = joblib.Parallel(threads, backend="threading", batch_size=1, return_as="generator")
        yield from pool(joblib.delayed(torch.no_grad()(function))(*call) for call in calls)
    finally:
        torch.set_num_threads(cores)
