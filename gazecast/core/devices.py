"""Choosing a device, moving data to it, and mixed precision."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import starmap
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from gazecast.core.errors import GazecastError

Value = TypeVar("Value")
CPU = torch.device("cpu")
_MAX_THREADS = 4  # more would wait for Python's lock
_this_thread = threading.local()


def pick_device(choice: str | torch.device = "auto") -> torch.device:
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if choice == "auto":
        choice = next(kind for kind, count in counts.items() if count)
    kind, _, index = str(choice).partition(":")
    if kind not in counts or not (index or "0").isdecimal():
        raise GazecastError(f"unknown device {choice!r}; choose from auto, cpu, cuda, cuda:N, mps")
    if int(index or 0) >= counts[kind]:
        raise GazecastError(f"the device is set to {choice}, which this machine does not have")
    if kind == "cuda":
        return torch.device(kind, int(index) if index else torch.cuda.current_device())
    return torch.device(kind)


@contextmanager
def naming_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
            raise
        cause = ". ".join(str(error).split(". ")[:2])
        raise GazecastError(f"out of memory; lower train.batch_size, or add GPUs. {cause}") from error


def start_gathering_ahead() -> None:
    _this_thread.gathers_ahead = True


def gathers_ahead() -> bool:
    """Whether this thread or process makes batches before they are due. It may not touch a GPU."""
    return get_worker_info() is not None or hasattr(_this_thread, "gathers_ahead")


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    if gathers_ahead():
        return tensor
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def map_tensors(function: Callable[[Tensor], Tensor], nested: Any) -> Any:
    """Nested tuples, named or not, with a function applied to each tensor in them."""
    if isinstance(nested, tuple):
        parts = [map_tensors(function, part) for part in nested]
        return getattr(nested, "_make", tuple)(parts)
    return function(nested) if isinstance(nested, Tensor) else nested


def tensors_in(nested: Any) -> Iterator[Tensor]:
    if isinstance(nested, tuple):
        for part in nested:
            yield from tensors_in(part)
    elif isinstance(nested, Tensor):
        yield nested


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def autocast(device: torch.device, precision: str = "auto") -> torch.autocast:
    """bfloat16 where it is asked for or, under `auto`, where a GPU has it in hardware."""
    enabled = precision == "bf16" or (precision == "auto" and has_bfloat16(device))
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)


def map_in_threads(function: Callable[..., Value], calls: Iterable[tuple], device: torch.device) -> Iterator[Value]:
    """Each call's result, in order and without gradients. Cores share batches better than they share small kernels.

    Only a few calls are taken ahead of the results that have been used.
    """
    cores, without_gradients = torch.get_num_threads(), torch.no_grad()(function)
    threads = min(cores, _MAX_THREADS) if device.type == "cpu" else 1
    if threads == 1:
        yield from starmap(without_gradients, calls)
        return
    waiting: deque[Future[Value]] = deque()
    torch.set_num_threads(cores // threads)
    pool = ThreadPoolExecutor(threads)
    try:
        for call in calls:
            waiting.append(pool.submit(without_gradients, *call))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
