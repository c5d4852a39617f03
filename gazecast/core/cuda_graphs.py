"""CUDA graphs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gazecast.core.devices import map_tensors, tensors_in

_WARM_UP_CALLS = 3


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
            self._argument = map_tensors(Tensor.clone, argument)
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._result = self._function(self._argument)
        for kept, new in zip(tensors_in(self._argument), tensors_in(argument), strict=True):
            kept.copy_(new, non_blocking=True)
        self._graph.replay()
        return self._result
