"""Mixed precision and CUDA graphs."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

_WARM_UP_CALLS = 3


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def autocast(device: torch.device, precision: str = "auto") -> torch.autocast:
    """bfloat16 where it is asked for or, under `auto`, where a GPU has it in hardware."""
    enabled = precision == "bf16" or (precision == "auto" and has_bfloat16(device))
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)


class Graphed:
    """Replays a function of nested tuples of fixed-shape tensors as a CUDA graph. A call overwrites the last result."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function, self._calls = function, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, argument: Any) -> Any:
        self._calls += 1
        if self._calls <= _WARM_UP_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                result = self._function(argument)
            torch.cuda.synchronize()
            return result
        if self._calls == _WARM_UP_CALLS + 1:
            self._argument = _cloned(argument)
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._result = self._function(self._argument)
        for kept, new in zip(_tensors(self._argument), _tensors(argument), strict=True):
            kept.copy_(new, non_blocking=True)
        self._graph.replay()
        return self._result


def _cloned(nested: Any) -> Any:
    if isinstance(nested, tuple):
        parts = [_cloned(part) for part in nested]
        return getattr(nested, "_make", tuple)(parts)
    return nested.clone() if isinstance(nested, Tensor) else nested


def _tensors(nested: Any) -> Iterator[Tensor]:
    if isinstance(nested, tuple):
        for part in nested:
            yield from _tensors(part)
    elif isinstance(nested, Tensor):
        yield nested
