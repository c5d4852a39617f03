"""Dropout that does not depend on how many ranks share a batch."""

from typing import Any

from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class WholeBatchDropout(TorchFunctionMode):
    """Every rank draws the masks of the whole batch, and uses those of its own part."""

    def __init__(self, batch_size: int, part: slice) -> None:
        super().__init__()
        self._batch_size, self._part = batch_size, part

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        if function not in (functional.dropout, functional.dropout2d) or not keywords["training"]:
            return function(*arguments, **keywords)
        values: Tensor = arguments[0]
        examples = len(range(self._batch_size)[self._part])
        if len(values) != examples:
            return function(*arguments, **keywords)
        if function is functional.dropout2d:
            return (
                values * function(values.new_ones(self._batch_size, values.shape[1], 1, 1), keywords["p"])[self._part]
            )
        # The order in which a mask is drawn follows the layout in memory.
        by_stride = sorted(range(1, values.ndim), key=values.stride().__getitem__, reverse=True)
        ones = values.new_ones(self._batch_size, *(values.shape[axis] for axis in by_stride))
        masks = function(ones, keywords["p"]).movedim(list(range(1, values.ndim)), by_stride)
        return values * masks[self._part]
